//! File paths as the operating system will see them, so that a policy judges the file that a tool will touch.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

/// Makes a path absolute and follows its links, also where its last parts do not exist yet.
///
/// A path whose meaning depends on the tool comes back as text that no `paths_under` accepts: a relative one,
/// one that starts with `~`, a circle of links, or a `..` after a link, which some tools remove before they
/// follow the link.
pub fn resolve_path(path: &str) -> String {
    let given = Path::new(path);
    if !given.is_absolute() {
        return path.into();
    }
    let resolved = (path.len() <= MAX_PATH_BYTES && !path.contains('\0')).then(|| follow(given)).flatten();
    let is_unambiguous = |resolved: &PathBuf| {
        let tidied = without_parents(given);
        tidied == given || follow(&tidied).as_ref() == Some(resolved)
    };
    let text =
        resolved.filter(is_unambiguous).and_then(|resolved| resolved.into_os_string().into_string().ok());
    text.unwrap_or_else(|| format!("unresolved:{path}"))
}

fn follow(path: &Path) -> Option<PathBuf> {
    let (mut resolved, mut links) = (PathBuf::new(), 0);
    walk(&mut resolved, path, &mut links).then_some(resolved)
}

fn walk(resolved: &mut PathBuf, path: &Path, links: &mut usize) -> bool {
    path.components().all(|component| {
        step(resolved, component);
        let Ok(target) = fs::read_link(&resolved) else { return true };
        resolved.pop();
        *links += 1;
        *links <= MAX_LINKS && walk(resolved, &target, links)
    })
}

fn without_parents(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    path.components().for_each(|component| step(&mut tidied, component));
    tidied
}

fn step(path: &mut PathBuf, component: Component<'_>) {
    match component {
        Component::CurDir => {}
        Component::ParentDir => drop(path.pop()),
        other => path.push(other),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_even_to_files_that_do_not_exist() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("in/a/b")).unwrap();
        symlink("../out/new", root.join("in/dangling")).unwrap();
        symlink("a/b", root.join("in/deep")).unwrap();
        symlink("circle", root.join("in/circle")).unwrap();
        let root = root.to_str().unwrap();
        let resolve = |path: &str| resolve_path(&format!("{root}/{path}")).replace(root, "");

        assert_eq!(resolve("in/./missing/../x"), "/in/x");
        assert_eq!(resolve("in/missing/../dangling/x"), "/out/new/x");
        assert_eq!(resolve("in/deep/../../x"), "unresolved:/in/deep/../../x");
        assert_eq!(resolve("in/circle"), "unresolved:/in/circle");
        assert_eq!(resolve_path("~/x"), "~/x");
    }
}
