//! `zz context`.

use super::*;

fn shop() -> World {
    World::with_files(&[
        ("AGENTS.md", "Use tabs.\n"),
        ("shop/cart.py", "import os\nfrom . import tax\nfrom shop.stock import count\n\ndef total():\n    return 1\n"),
        ("shop/tax.py", "def lookup_vat_rate(country):\n    return 20\n"),
        ("shop/stock.py", "def count():\n    return 0\n"),
        ("shop/mail.py", "def send():\n    return 0\n"),
    ])
}

fn prompt(world: &World, options: &[&str]) -> String {
    world.zz(&[&["context", "-i", "Fix the VAT rate"], options].concat()).ok().stdout
}

#[test]
fn it_is_exactly_what_the_model_gets_linked_or_not() {
    let world = shop();
    world.sh("echo '# staged' >>shop/cart.py; git add -A; echo '# unstaged' >>shop/cart.py");
    for is_linked in [false, true] {
        let (focus, model) =
            (if is_linked { ["-f", "shop/cart.py"] } else { ["-s", "picked text"] }, world.model(obedient));
        let printed = prompt(&world, &focus);
        assert_eq!((model.requests().len(), world.sh("git for-each-ref refs/notes").is_empty()), (0, !is_linked));
        world.zz(&[&["run", "-i", "Fix the VAT rate"], &focus[..]].concat()).ok();
        assert_eq!(printed, format!("{}\n\n{}\n", model.conversation().system(), model.conversation().opening()));
        for part in [
            "Use tabs.",
            if is_linked { "about shop/cart.py:\n```\nimport os" } else { "picked text" },
            "def lookup_vat_rate(country)",
            "+# staged",
            "+# unstaged",
        ] {
            assert_has(&printed, part);
        }
        world.zz(&["repo", "add"]).ok();
    }
}

#[test]
fn the_scope_decides_whose_diffs_are_shown() {
    let world = shop();
    world.sh("for name in cart tax stock mail; do echo \"# in $name\" >>shop/$name.py; done");
    let shown = |options: &[&str]| {
        let printed = prompt(&world, options);
        ["cart", "tax", "stock", "mail"].map(|name| printed.contains(&format!("+# in {name}")))
    };
    assert_eq!(shown(&[]), [true; 4]);
    assert_eq!(shown(&["-f", "shop/cart.py"]), [true, false, false, false]);
    assert_eq!(
        shown(&["-f", &format!("{}/shop/cart.py", world.clone.display()), "--diff-scope", "ast_related"]),
        [true, true, true, false]
    );
}

#[test]
fn imports_are_followed_in_each_language() {
    for (main, source, imported) in [
        ("src/main.rs", "mod util;", "src/util.rs"),
        ("src/a/b.rs", "use crate::store::{Index, open};", "src/store/mod.rs"),
        ("web/app.ts", "import { x } from '../lib/x.js';", "lib/x.ts"),
        ("app.js", "const x = require('./lib');", "lib/index.js"),
        ("cmd/main.go", "package main\nimport (\n\"fmt\"\n\"example.com/m/internal/db\"\n)", "internal/db/db.go"),
        ("src/a.c", "#include \"util.h\"", "include/util.h"),
        ("src/com/A.java", "import com.shop.Cart;", "src/com/shop/Cart.java"),
    ] {
        let world = World::with_files(&[(main, source), (imported, "\n"), ("other/x.ts", "\n")]);
        let printed = prompt(&world, &["-f", main, "--diff-scope", "ast_related"]);
        assert_eq!(printed.split_once("The files that it imports:\n").map(|it| it.1.trim()), Some(imported), "{main}");
    }
}

#[test]
fn the_whole_prompt_keeps_to_the_budget() {
    let world = shop();
    world.sh("seq 20000 | sed 's/^/# é /' | tee AGENTS.md big.py >>shop/tax.py");
    for budget in [1000, 2500, 30_000] {
        let printed = prompt(&world, &["-f", "big.py", "--budget-chars", &budget.to_string()]);
        assert!((budget / 2..=budget).contains(&printed.chars().count()), "{printed}");
        assert_has(&printed, "Task: Fix the VAT rate");
    }
    assert_eq!(world.json(&["context", "-i", "x"])["truncated"], true);
}

#[test]
fn it_follows_new_commits_and_names_what_is_wrong() {
    let world = World::empty();
    world.sh("git init -q; echo 'def vat_rate(): pass' >a.py");
    assert_has(&prompt(&world, &[]), "untracked files:\na.py");
    for name in ["vat_rate", "vat_rate_by_country"] {
        world.sh(&format!("echo 'def {name}(): pass' >a.py; git add -A; git commit -qm Next"));
        assert_has(&prompt(&world, &[]), &format!("def {name}()"));
    }
    world.zz(&["context", "-i", "x", "-f", "absent"]).fails("absent");
    world.zz(&["context", "-i", "x", "-f", "../home/.gitconfig"]).fails("outside the repo");
    for wrong in [["-fa.py", "-sx"], ["--budget-chars", "0"], ["--diff-scope", "all"]] {
        assert_eq!(world.zz(&[&["context", "-i", "x"], &wrong[..]].concat()).code, Some(2));
    }
}
