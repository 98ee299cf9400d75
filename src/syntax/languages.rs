//! Each language's grammar, and which of its nodes define something. A table rather than tree-sitter's queries,
//! which take longer to compile than a changed file takes to parse.

pub struct Language {
    extensions: &'static [&'static str],
    pub grammar: fn() -> tree_sitter::Language,
    /// What is inside these is not looked at.
    pub functions: &'static [&'static str],
    /// What is inside these is a member of them.
    pub types: &'static [&'static str],
    /// What a comment's lines start with.
    pub comment: &'static [&'static str],
}

const SLASHES: &[&str] = &["//", "/*", "*"];
const HASH: &[&str] = &["#"];

const JAVASCRIPT: Language = Language {
    extensions: &["js", "jsx", "mjs", "cjs"],
    grammar: || tree_sitter_javascript::LANGUAGE.into(),
    functions: &[
        "function_declaration",
        "generator_function_declaration",
        "method_definition",
        "function_signature",
        "method_signature",
        "abstract_method_signature",
        "arrow_function",
        "function_expression",
    ],
    types: &[
        "class_declaration",
        "abstract_class_declaration",
        "interface_declaration",
        "type_alias_declaration",
        "enum_declaration",
    ],
    comment: SLASHES,
};

const C: Language = Language {
    extensions: &["c", "h"],
    grammar: || tree_sitter_c::LANGUAGE.into(),
    functions: &["function_definition", "declaration", "field_declaration", "preproc_function_def"],
    types: &[
        "struct_specifier",
        "union_specifier",
        "enum_specifier",
        "class_specifier",
        "type_definition",
        "alias_declaration",
    ],
    comment: SLASHES,
};

static LANGUAGES: [Language; 12] = [
    Language {
        extensions: &["rs"],
        grammar: || tree_sitter_rust::LANGUAGE.into(),
        functions: &["function_item", "function_signature_item", "macro_definition"],
        types: &["struct_item", "enum_item", "union_item", "trait_item", "type_item", "impl_item"],
        comment: SLASHES,
    },
    Language {
        extensions: &["py", "pyi"],
        grammar: || tree_sitter_python::LANGUAGE.into(),
        functions: &["function_definition"],
        types: &["class_definition"],
        comment: HASH,
    },
    JAVASCRIPT,
    Language {
        extensions: &["ts", "mts", "cts"],
        grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
        ..JAVASCRIPT
    },
    Language { extensions: &["tsx"], grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(), ..JAVASCRIPT },
    Language {
        extensions: &["go"],
        grammar: || tree_sitter_go::LANGUAGE.into(),
        functions: &["function_declaration", "method_declaration", "method_elem"],
        types: &["type_spec", "type_alias"],
        comment: SLASHES,
    },
    Language {
        extensions: &["java"],
        grammar: || tree_sitter_java::LANGUAGE.into(),
        functions: &["method_declaration", "constructor_declaration"],
        types: &[
            "class_declaration",
            "interface_declaration",
            "enum_declaration",
            "record_declaration",
            "annotation_type_declaration",
        ],
        comment: SLASHES,
    },
    C,
    Language {
        extensions: &["cc", "cpp", "cxx", "hh", "hpp", "hxx"],
        grammar: || tree_sitter_cpp::LANGUAGE.into(),
        ..C
    },
    Language {
        extensions: &["cs"],
        grammar: || tree_sitter_c_sharp::LANGUAGE.into(),
        functions: &["method_declaration", "constructor_declaration", "local_function_statement"],
        types: &[
            "class_declaration",
            "struct_declaration",
            "interface_declaration",
            "enum_declaration",
            "record_declaration",
            "delegate_declaration",
        ],
        comment: SLASHES,
    },
    Language {
        extensions: &["rb", "rake", "ruby"],
        grammar: || tree_sitter_ruby::LANGUAGE.into(),
        functions: &["method", "singleton_method"],
        types: &["class", "module"],
        comment: HASH,
    },
    Language {
        extensions: &["sh", "bash"],
        grammar: || tree_sitter_bash::LANGUAGE.into(),
        functions: &["function_definition"],
        types: &[],
        comment: HASH,
    },
];

/// By the file's extension, or for a script without one, by its `#!` line.
pub fn of(extension: &str, source: &str) -> Option<&'static Language> {
    let program = source.lines().next().and_then(|line| line.strip_prefix("#!")?.rsplit(['/', ' ']).next());
    let extension = match (extension, program) {
        ("", Some("node")) => "js",
        ("", Some(program)) if program.starts_with("python") => "py",
        ("", Some(program)) => program,
        // The two languages share this extension.
        ("h", _) if ["\nclass ", "\nnamespace ", "\ntemplate"].iter().any(|word| source.contains(word)) => "hpp",
        _ => extension,
    };
    LANGUAGES.iter().find(|language| language.extensions.contains(&extension))
}
