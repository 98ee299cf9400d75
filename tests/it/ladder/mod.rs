//! The Ladder.

mod github;
mod history;
mod page;
mod search;
mod storage;
mod structure;
mod summaries;
mod writing;

use crate::support::*;

const CART: &str = "\"\"\"Shopping carts.\"\"\"\n\nclass Cart:\n    \"\"\"What is bought.\"\"\"\n\n    def add_item(self, \
                    item):\n        \"\"\"Puts one in.\"\"\"\n        self.items.append(item)\n";
const RATES: &str =
    "package tax\n\n// LookupRate finds the VAT.\nfunc LookupRate(country string) int {\n\treturn 20\n}\n";

fn shop() -> World {
    shop_in(World::empty())
}

/// For histories that are rewritten, or that no hub has been sent.
fn shop_here() -> World {
    let world = with_the_shop(World::empty());
    world.zz(&["repo", "add"]).ok();
    world
}

/// Makes the clone a small project, and links it.
fn shop_in(world: World) -> World {
    let world = with_the_shop(world);
    world.link(&[]);
    world
}

fn with_the_shop(world: World) -> World {
    world.write("README.md", "# Shop\n\nSells things.\n\n## Install\n\nCopy it.\n");
    world.write("shop/cart.py", CART);
    world.write("shop/tax/rates.go", RATES);
    world.write("notes.txt", "Remember the milk.\n");
    world.commit("git init -q");
    world
}

impl World {
    #[track_caller]
    fn rung(&self, path: &str) -> Value {
        self.json(&["ladder", "show", path])
    }

    /// The paths that a search finds, best first.
    #[track_caller]
    fn found(&self, query: &str) -> Vec<String> {
        all(&self.zz(&["ladder", "search", "--json", "--", query]).ok().json(), "path")
    }

    fn describe(&self, path: &str, kind: &str, summary: &str, options: &[&str]) -> Ran {
        self.zz(&[&["ladder", "edit", path, "--kind", kind, "--summary", summary], options].concat())
    }

    #[track_caller]
    fn commit(&self, script: &str) {
        self.sh(&format!("{script}\ngit add -A && git commit -qm 'A change'"));
    }
}

/// One field of each item in `list`.
#[track_caller]
fn all(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}

#[track_caller]
fn source(rung: &Value, kind: &str) -> Value {
    let found = rung["sources"].as_array().unwrap().iter().find(|source| source["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} in {rung}")).clone()
}
