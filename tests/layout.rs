//! Imports among a crate's top-level modules run one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const CRATES: [&str; 5] = ["router", "gateway", "lib/connectors", "lib/models", "lib/intent"];

fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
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
fn imports(source: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let re_exports =
        root.split(" use ").skip(1).map(|rest| words(rest.split(';').next().unwrap()).collect::<Vec<_>>());
    let homes: BTreeMap<&str, &str> =
        re_exports.flat_map(|path| path.iter().map(|name| (*name, path[0])).collect::<Vec<_>>()).collect();
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for file in files_under(source).iter().filter(|file| !file.ends_with("lib.rs")) {
        let below = file.strip_prefix(source).unwrap();
        let module = Path::new(below.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let text = fs::read_to_string(file).unwrap();
        let lines = text.lines().take_while(|line| !line.starts_with("mod tests"));
        let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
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
        let mut left = imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join("src"));
        assert!(left.values().flatten().any(|name| left.contains_key(name)), "{folder}: no import was read");
        while let Some((leaf, _)) =
            left.iter().find(|(_, used)| !used.iter().any(|name| left.contains_key(name)))
        {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "{folder} has a cycle among: {left:#?}");
    }
}
