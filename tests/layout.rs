//! Imports among a crate's top-level modules run one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const CRATES: [&str; 17] = [
    "collector",
    "gateway",
    "router",
    "schemas",
    "tui",
    "lib/analysis",
    "lib/client",
    "lib/connectors",
    "lib/embedding",
    "lib/http",
    "lib/intent",
    "lib/journal",
    "lib/keys",
    "lib/ledger",
    "lib/models",
    "lib/policy",
    "lib/query",
];

fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|ending| ending == "rs").then(|| path.into())),
    }
}

/// A file without its comments and its inline tests.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [" ", line]).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The names that follow `root` in a file's code: `a` of `root::a::b`, and `a` and `c` of `root::{a, c}`.
fn names_after<'a>(code: &'a str, root: &'a str) -> impl Iterator<Item = &'a str> {
    code.split(root).skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => words(list.split('}').next().unwrap()).collect::<Vec<_>>(),
        None => words(rest).take(1).collect(),
    })
}

/// For each top-level module, the others that it imports, by their own names or through the crate's re-exports.
fn imports(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let source = &Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join("src");
    let root = code_of(&source.join("lib.rs"));
    let re_exports =
        root.split(" use ").skip(1).map(|rest| words(rest.split(';').next().unwrap()).collect::<Vec<_>>());
    let homes: BTreeMap<&str, &str> =
        re_exports.flat_map(|path| path.iter().map(|name| (*name, path[0])).collect::<Vec<_>>()).collect();
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for file in files_under(source).iter().filter(|file| !file.ends_with("lib.rs")) {
        let below = file.strip_prefix(source).unwrap();
        let module = Path::new(below.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let code = code_of(file);
        let is_top = below.iter().count() == 1 || below == Path::new(module).join("mod.rs");
        let names = names_after(&code, "crate::").chain(names_after(&code, "super::").filter(|_| is_top));
        let others = names.map(|name| *homes.get(name).unwrap_or(&name)).filter(|other| *other != module);
        imports.entry(module.into()).or_default().extend(others.map(String::from));
    }
    imports
}

#[test]
fn no_import_cycle_among_a_crates_top_level_modules() {
    for folder in CRATES {
        let mut left = imports(folder);
        assert!(left.values().flatten().any(|name| left.contains_key(name)), "{folder}: no import was read");
        while let Some((leaf, _)) =
            left.iter().find(|(_, used)| !used.iter().any(|name| left.contains_key(name)))
        {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "{folder} has a cycle among: {left:#?}");
    }
}

#[test]
fn each_way_that_the_collector_imports_a_module_is_seen() {
    let imports = imports("collector");
    for (module, used, how) in [
        ("collector", "ingest", "by its name"),
        ("connect", "settings", "through a re-export"),
        ("log", "cpu", "through a private import of lib.rs"),
        ("search", "params", "from a nested module"),
    ] {
        assert!(imports[module].contains(used), "{module} imports {used} {how}");
    }
    let search = code_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("collector/src/search/mod.rs"));
    assert!(search.split_once("mod tests;").unwrap().1.contains("crate::"));
}
