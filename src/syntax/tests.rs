use super::outline;

const SAMPLES: [(&str, &str); 13] = [
    (
        "cart.rs",
        "//! Carts.\n\n/// What is bought.\n#[derive(Debug)]\npub struct Cart<T> {\n    items: Vec<T>,\n}\n\nimpl<T> Cart<T> {\n    /// Adds one.\n    ///\n    /// More.\n    pub fn add(\n        &mut self,\n        item: T,\n    ) {\n        fn inner() {}\n    }\n}\n",
    ),
    (
        "cart.py",
        "#!/usr/bin/env python\n\"\"\"Carts.\"\"\"\n\nclass Cart(Base):\n    \"\"\"What is bought.\n\n    More.\n    \"\"\"\n\n    # Adds one.\n    @cached\n    async def add(self,  # noqa\n        item) -> None:\n        pass\n",
    ),
    (
        "cart.js",
        "// Copyright someone\n\n/** Carts. */\n\n/**\n * What is bought.\n * @public\n */\nexport class Cart {\n  add(item) {}\n}\n// Sums.\nexport const total = (cart) => {\n  return cart.map((x) => x);\n};\nCart.prototype.clear = function () {};\n",
    ),
    (
        "cart.ts",
        "/** What is bought. */\nexport interface Cart {\n  add(item: Item): void;\n}\ntype Id = string;\nexport function total(cart: Cart): number {\n  return 0;\n}\n",
    ),
    (
        "cart.tsx",
        "export const View = ({ cart }: Props) => <div>{cart}</div>;\nconst Row = React.memo((p) => 1);\nexport default function () {}\n/** One line. */\ninterface I { m(): void }\n",
    ),
    (
        "cart.go",
        "//go:build linux\n\n// [![ci](ci.svg)](ci)\n//\n// Package cart has carts.\npackage cart\n\n// Cart is what is bought.\ntype Cart[T any] struct {\n\titems []T\n}\n\n// Add adds one.\nfunc (c *Cart[T]) Add(item T) error {\n\treturn nil\n}\n",
    ),
    (
        "Cart.java",
        "package shop;\n\n/** What is bought. */\npublic class Cart {\n    /** Adds one. */\n    @Override\n    public void add(Item item) {}\n}\n",
    ),
    (
        "cart.c",
        "#include <x.h>\nint count;\n/* What is bought. */\ntypedef struct cart {\n    int n;\n} cart_t;\nint total(struct cart *c);\n// Adds one.\nstatic char *add(cart_t *c)\n{\n    return 0;\n}\n",
    ),
    (
        "cart.h",
        "#pragma once\nnamespace shop {\n/// What is bought.\ntemplate <class T>\nclass Cart {\n    int n;\n    T &first();\n};\nvoid Cart::add(int n) {}\n}\n",
    ),
    (
        "Cart.cs",
        "namespace Shop;\n\n/// <summary>\n/// What is bought.\n/// </summary>\npublic class Cart\n{\n    /// <summary>Adds one.</summary>\n    public void Add(Item item) { }\n}\n",
    ),
    (
        "cart.rb",
        "# frozen_string_literal: true\n\nmodule Shop\n  # What is bought.\n  class Cart\n    # Adds one.\n    def add(item)\n      item\n    end\n  end\nend\n",
    ),
    ("cart", "#!/bin/bash\n# Carts.\n\n# Adds one.\nadd() {\n  echo \"$1\"\n}\n"),
    (
        "README.MD",
        "---\ntitle: x\n---\n# Shop\n\n![badge](b.svg)\n\nSells `things`\nonline.\n\n## Use\n\n```sh\n# not a heading\n```\n\nRun it.\n\nLicence\n=======\n",
    ),
];

#[test]
fn each_language_gives_its_definitions() {
    let mut shown = String::new();
    for (path, source) in SAMPLES {
        let found = outline(path, source);
        assert_eq!(found, outline(path, &source.replace('\n', "\r\n")), "{path}");
        shown += format!("{path}: {}", found.doc).trim_end();
        for part in found.parts {
            shown +=
                format!("\n  {:?} {} | {} | {}", part.lines, part.name, part.signature.unwrap_or_default(), part.doc)
                    .trim_end();
        }
        shown += "\n";
    }
    insta::assert_snapshot!(shown);
}

#[test]
fn damaged_source_gives_ranges_that_are_in_the_file() {
    let mut random = fastrand::Rng::with_seed(5);
    for (path, source) in SAMPLES.iter().cycle().take(SAMPLES.len() * 20) {
        let mut damaged = source.to_string();
        damaged.drain(random.usize(..source.len())..).for_each(drop);
        damaged.insert_str(random.usize(..=damaged.len()), ["é{", "\"🙂", "/*", "\r", "))"][random.usize(..5)]);
        for part in outline(path, &damaged).parts {
            assert!(part.lines[0] >= 1 && part.lines[1] <= damaged.split('\n').count(), "{damaged}");
        }
    }
    assert!(outline("deep.js", &"[".repeat(50_000)).parts.is_empty());
}

#[test]
fn each_language_is_coloured() {
    let mut shown = String::new();
    for (path, source) in SAMPLES {
        let tokens = super::highlight(path, source);
        assert!(tokens.is_sorted_by(|a, b| a.0.end <= b.0.start), "{path}");
        let named = tokens
            .iter()
            .map(|(range, token)| format!("{token:?}:{:.12}", source[range.clone()].trim().replace('\n', " ")));
        shown += &format!("{path}: {}\n", named.collect::<Vec<_>>().join(" | "));
    }
    insta::assert_snapshot!(shown);
}
