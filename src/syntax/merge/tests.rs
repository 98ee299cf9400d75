use super::merge_additions;

/// Both sides' additions go where `base` has a `§`.
fn merged(path: &str, base: &str, ours: &str, theirs: &str) -> Option<String> {
    let [base, ours, theirs] = ["", ours, theirs].map(|added| base.replace('§', added));
    merge_additions(path, &base, &ours, &theirs)
}

#[test]
fn whole_distinct_items_are_both_kept() {
    let cases = [
        ("a.rs", "fn z() {\n}\n§", "\nfn a() {\n}\n", "\n/// B.\n#[inline]\nfn b() {\n}\n"),
        (
            "a.rs",
            "mod t {\n§    #[test]\n    fn z() {}\n}\n",
            "    #[test]\n    fn a() {}\n\n",
            "    #[test]\n    fn b() {}\n\n",
        ),
        (
            "a.rs",
            "fn f() {\n    match x {\n§        _ => 0,\n    }\n}\n",
            "        K::A(_) => 1,\n",
            "        K::B => {\n            2\n        }\n",
        ),
        ("a.rs", "enum K {\n    Z,\n§}\n", "    A,\n", "    B(u8), // Big.\n"),
        ("a.rs", "use std::{fmt§};\n", ", fs", ", io"),
        (
            "a.py",
            "def z():\r\n    pass\r\n§",
            "\r\n\r\ndef a():\r\n    pass\r\n",
            "\r\n\r\n@cache\r\ndef b():\r\n    pass\r\n",
        ),
        (
            "a.py",
            "class K:\n    def z(self):\n        pass§",
            "\n\n    def a(self):\n        pass",
            "\n\n    def b(self):\n        pass",
        ),
        ("a.py", "APPS = (\n    'z',\n§)\n", "    'a',\n", "    'b',\n"),
        ("a.py", "§", "import email.utils\n", "import xml.utils\n"),
        ("a.py", "Z = 0\n§", "A = 1\n", "B = 2\n"),
        ("a.py", "ALL = [\n    'z',\n§]\n", "    'é',\n", "    'è',\n"),
        ("a.go", "package p\n\nimport (\n\t\"fmt\"\n§)\n", "\t\"io\"\n", "\t\"os\"\n"),
        ("a.go", "package p\n§", "\nfunc (a A) Run() {\n}\n", "\nfunc (b *B) Run() {\n}\n"),
        ("a.ts", "describe('z', () => {\n§});\n", "  it('a', () => {\n  });\n", "  it('b', () => {\n  });\n"),
        ("a.js", "export const z = 0;\n§", "export function a() {}\n", "export const b = () => 1;\n"),
        ("a.c", "int f(int x) {\n  switch (x) {\n§  }\n}\n", "  case 1:\n    return 1;\n", "  case 2:\n    break;\n"),
        ("A.java", "class A {\n§}\n", "  void a() {}\n", "  int b;\n"),
        ("package.json", "{\n  \"deps\": {\n    \"z\": \"1\"§\n  }\n}\n", ",\n    \"a\": \"1\"", ",\n    \"b\": \"1\""),
        ("a.json", "[\n  {\n    \"n\": 0\n  }§\n]\n", ",\n  {\n    \"n\": 1\n  }", ",\n  {\n    \"n\": 2\n  }"),
        (
            "Cargo.toml",
            "\u{feff}[dependencies]\nz = \"1\"\n§\n[features]\n",
            "a = \"1\"\n",
            "b = { version = \"1\" }\n",
        ),
        ("pyproject.toml", "needs = [\"z\"§]\n", ", \"a>=1\"", ", \"b\""),
        ("CHANGELOG.md", "## Next\n\n- Z\n§\n## 1.0\n", "- A, which\n  goes on\n", "- B\n"),
        ("requirements.txt", "z==1\n§", "a==1\n", "b>=2\n"),
    ];
    for (path, base, ours, theirs) in cases {
        assert_eq!(
            merged(path, base, ours, theirs),
            Some(base.replace('§', &format!("{ours}{theirs}"))),
            "{path}: {ours}"
        );
    }
}

#[test]
fn each_item_stays_in_its_own_place_and_imports_stay_in_order() {
    let (function, method) = ("\ndef a():\n    pass\n", "\n    def b(self):\n        pass\n");
    assert_eq!(
        merged("a.py", "class K:\n    z = 0\n§", function, method),
        Some(format!("class K:\n    z = 0\n{method}{function}"))
    );
    assert_eq!(merged("a.toml", "[z]\n§", "\n[a]\nk = 1\n", "b = 1\n").unwrap(), "[z]\nb = 1\n\n[a]\nk = 1\n");
    assert_eq!(
        merged("a.md", "## Install\n§", "\n## Licence\n", "\n### Windows\n").unwrap(),
        "## Install\n\n### Windows\n\n## Licence\n"
    );
    let fixed = merged("CHANGELOG.md", "## Next\n\n§## 1.0\n", "### Fixed\n\n- A\n\n", "### Fixed\n\n- B\n\n");
    assert_eq!(fixed.unwrap(), "## Next\n\n### Fixed\n\n- A\n- B\n\n## 1.0\n");
    let imports = merged("a.py", "import abc\n§\nx = 1\n", "import os\nimport sys\n", "import json\nimport os\n");
    assert_eq!(imports.unwrap(), "import abc\nimport json\nimport os\nimport sys\n\nx = 1\n");
}

#[test]
fn anything_that_takes_judgement_is_left() {
    let cases = [
        ("a.rs", "§", "fn a() -> u8 { 1 }\n", "fn a() -> u8 { 2 }\n"),
        ("a.rs", "§", "use a::Name;\n", "use b::Name;\n"),
        ("a.rs", "§", "fn a() {}\n", "fn b( {}\n"),
        ("a.rs", "§fn z() {}\n", "#[inline]\n", "fn b() {}\n"),
        ("a.rs", "fn f() {\n§}\n", "    lock();\n", "    let x = read();\n"),
        ("a.rs", "fn f() {\n    match x {\n§    }\n}\n", "        _ => 0,\n", "        K::B => 2,\n"),
        ("a.rs", "fn f() {\n    match x {\n§    }\n}\n", "        K::A(1) => 0,\n", "        K::A(n) => n,\n"),
        ("a.rs", "fn f() { g(z§); }\n", ", a", ", b"),
        ("a.rs", "const S: &str = \"\n§\";\n", "fn a() {}\n", "fn b() {}\n"),
        ("a.py", "def f():\n    x = 0\n§", "    x += 1\n", "    y = 2\n"),
        ("a.py", "x = 0\n§", "print(x)\n", "exit()\n"),
        ("a.py", "§", "from lib import parse\n", "@cache\ndef parse():\n    pass\n"),
        ("a.py", "LIMIT = 1§\n", "0", "5"),
        ("a.js", "§", "export const a = 1;\n", "export function a() {}\n"),
        ("a.c", "enum K {\n  Z,\n§};\n", "  A = 1,\n", "  B = 1,\n"),
        (
            "a.c",
            "int f(int x) {\n  switch (x) {\n§  case 0: break;\n  }\n}\n",
            "  case 1:\n",
            "  case 2:\n    break;\n",
        ),
        ("a.json", "{\n§  \"z\": 0\n}\n", "  \"a\": 1,\n", "  \"a\": 2,\n"),
        ("Cargo.toml", "[dependencies]\n§", "a = \"1\"\n", "a = \"2\"\n"),
        ("pyproject.toml", "needs = [\n§]\n", "  \"a==1\",\n", "  \"a==2\",\n"),
        ("requirements.txt", "§", "a==1\n", "A>=2\n"),
        ("CHANGELOG.md", "# Changes\n§", "\n## 1.1\n- A\n", "\n## 1.1\n- B\n"),
        ("NEWS.rst", "§- Z\n", "1.1\n---\n- A\n", "- B\n"),
        ("A.java", "class A {\n§}\n", "  static final int N = 30;\n", "  static final int N = 60;\n"),
        ("a.js", "§", "const { join } = require('p');\n", "const { join, to } = require('p');\n"),
        ("a.js", "§", "import * as api from './a';\n", "import * as api from './b';\n"),
        ("a.js", "§", "export default function a() {}\n", "export default function b() {}\n"),
        ("a.js", "switch (x) {\n§default:\n}\n", "case 3:\n  if (ok)\n    break;\n", "case 4:\n  break;\n"),
        ("a.rs", "§", "use std::io::{self, Read};\n", "use tokio::io;\n"),
        ("a.rs", "§", "impl std::fmt::Display for S {}\n", "impl fmt::Display for S {}\n"),
        ("a.rs", "fn f() {\n    match x {\n§    }\n}\n", "        1..=5 | 10 => 0,\n", "        3 => 2,\n"),
        ("a.go", "package p\n§", "var a, b = 1, 2\n", "var b = 3\n"),
        ("a.go", "package p\n§", "func (s *S[T]) Len() {}\n", "func (s *S[E]) Len() {}\n"),
        ("a.py", "§", "A, B = 1, 2\n", "B = 3\n"),
        ("a.py", "class E(Enum):\n    Z = 1\n§", "    A = 2\n", "    B = 2\n"),
        ("a.py", "class D:\n    z: int\n§", "    a: int = 0\n", "    b: int\n"),
        ("a.py", "L = [\n§]\n", "    'a',\n", "    \"a\",\n"),
        ("a.json", "[\n§  0\n]\n", "  {\"id\": 2, \"n\": 1},\n", "  {\"id\": 2, \"n\": 2},\n"),
        ("requirements.txt", "§", "a_b==1\n", "a-b==2\n"),
        ("CHANGELOG.md", "# Changes\n§", "\n## 1.1 - Monday\n- A\n", "\n## 1.1 - Tuesday\n- B\n"),
        ("a.md", "| K | V |\n| - | - |\n§", "| -v | verbose |\n", "| -v | version |\n"),
        ("README.md", "It is\n§", "fast.\n", "slow.\n"),
        ("notes.txt", "z\n§", "a\n", "b\n"),
    ];
    for (path, base, ours, theirs) in cases {
        assert_eq!(merged(path, base, ours, theirs), None, "{path}: {ours}");
    }
    let counted = |count, added| format!("const L: [u8; {count}] = [\n    0,\n{added}];\n");
    assert_eq!(merge_additions("a.rs", &counted(1, ""), &counted(2, "    7,\n"), &counted(2, "    8,\n")), None);
    let (base, ours) = ("fn y() {}\n\nfn z() {}\n", "fn a() {}\nfn y() {}\n\nfn z() {}\nfn b() {}\n");
    assert_eq!(merge_additions("a.rs", base, ours, "fn b() {}\nfn y() {}\n\nfn z() {}\n"), None, "twice, far apart");
    assert_eq!(merge_additions("a.rs", base, ours, "fn y() {}\n\nfn zed() {}\n"), None, "an edit beside an addition");
}

#[test]
fn any_additions_of_functions_that_look_alike_come_through_whole() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut resolved = 0;
    for _ in 0..300 {
        // Each belongs to the base, to ours or to theirs. Both add one at the end.
        let owners = Vec::from_iter((0..random.usize(..9)).map(|_| random.usize(..3)).chain([0, 1, 2]));
        let function = |at| format!("#[test]\nfn f{at}() {{\n{}}}\n\n", "    check();\n".repeat(random.usize(..3)));
        let functions = Vec::from_iter((0..owners.len()).map(function));
        let file = |side| {
            functions
                .iter()
                .zip(&owners)
                .filter(|(_, owner)| [0, side].contains(*owner))
                .map(|(text, _)| text.as_str())
                .collect::<String>()
        };
        if let Some(merged) = merge_additions("a.rs", &file(0), &file(1), &file(2)) {
            assert!(
                functions.iter().all(|it| merged.contains(it)) && merged.len() == functions.concat().len(),
                "{merged}"
            );
            resolved += 1;
        }
    }
    assert!(resolved > 285, "{resolved}");
}

#[test]
fn a_fuzzed_merge_is_refused_or_keeps_all_that_each_side_has() {
    let languages: [(&str, &[&str]); 4] = [
        (
            "a.rs",
            &["fn a() {}\n", "fn b() {\n}\n", "use x;\n", "use y::z;\n", "#[test]\n", "// c\n", "struct S;\n", "\n"],
        ),
        (
            "a.py",
            &[
                "def a():\n    pass\n",
                "def b():\n    pass\n",
                "import x\n",
                "from y import z\n",
                "@wrap\n",
                "# c\n",
                "k = 1\n",
            ],
        ),
        ("a.toml", &["k = 1\n", "l = 2\n", "[t]\n", "[[u]]\n", "m = [\n1,\n]\n", "# c\n", "\n"]),
        ("a.md", &["# T\n", "## U\n", "- i\n", "- j\n", "```\n", "Words\n", "\n"]),
    ];
    let holds =
        |whole: &str, side: &str| side.lines().all(|line| whole.contains(line.trim_start_matches('\u{feff}').trim()));
    let mut resolved = 0;
    for (path, words) in languages {
        // Most are whole items, as a file that does not parse is refused at once.
        let items = |soup: String| {
            String::from_iter(soup.split_inclusive('\n').filter(|line| !line.contains(['\0', '\\', '"', '👩'])).take(3))
        };
        for soup in Vec::from_iter(crate::text::soups(words).map(items)).chunks_exact(3) {
            let (base, ours, theirs) = (soup[0].clone(), soup[0].clone() + &soup[1], soup[0].clone() + &soup[2]);
            if let Some(merged) = merge_additions(path, &base, &ours, &theirs) {
                assert!(
                    holds(&merged, &ours) && holds(&merged, &theirs),
                    "{path} {base:?} {ours:?} {theirs:?} {merged:?}"
                );
                resolved += 1;
            }
        }
    }
    assert!(resolved > 10, "{resolved}");
}
