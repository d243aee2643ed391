//! `reach init`, `reach check`, `reach policy` and `reach tools import`.

mod airline;
mod commands;
mod recorded;
mod service;

pub(crate) use service::Service;

use crate::support::Sandbox;

/// A sandbox with the files of `reach init`.
pub(crate) fn initialised() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.reach(&["init"]).exits(0);
    sandbox
}

/// Replaces text in one of a sandbox's files.
pub(crate) fn edit(sandbox: &Sandbox, file: &str, from: &str, to: &str) {
    let text = std::fs::read_to_string(sandbox.path().join(file)).unwrap();
    assert!(text.contains(from), "{file} has no {from}");
    sandbox.write(file, text.replace(from, to));
}
