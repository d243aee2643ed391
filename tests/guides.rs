//! The commands of the README and the three guides, run by a shell as they are written.

use std::fs;
use std::path::Path;
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde_json::json;

use crate::policy::{Service, initialised};
use crate::support::{ADMIN_KEY, Run, Server};

/// In this order, since the first makes the trace that the others read.
const PAGES: [&str; 4] =
    ["docs/guide-developers.md", "docs/guide-engineers.md", "docs/guide-audit.md", "README.md"];

/// The test has a server of its own, and no terminal. Exit 1 is a true "no", and any higher code a failure.
const PRELUDE: &str = r#"
trap '[ $? = 1 ] || { echo "failed: $BASH_COMMAND" >&2; exit 2; }' ERR
cargo() { :; }
curl() { command curl --silent --show-error --fail-with-body "$@"; }
reach() {
  case "$*" in
    serve* | tui*) ;;
    "audit erase"*) "$BINARY" "$@" --yes ;;
    *) "$BINARY" "$@" ;;
  esac
}
"#;

fn script_of(page: &str) -> String {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let (mut script, mut is_shell) = (String::new(), false);
    for event in Parser::new(&text) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => is_shell = &*language == "sh",
            Event::Text(text) if is_shell => script.push_str(&text),
            _ => is_shell = false,
        }
    }
    script
}

#[test]
fn every_command_in_the_guides_runs() {
    let (sandbox, shop) = (initialised(), Service::start(|_, _| Some(json!({"refund_id": "R-9"}))));
    let tools = fs::read_to_string(sandbox.path().join("tools.yaml")).unwrap();
    sandbox.write("tools.yaml", tools.replace("http://127.0.0.1:9000", &shop.url));
    for file in ["run.json", "bug.json"] {
        sandbox.write(file, json!({"trace_id": "from_a_file", "tool": "order.get"}).to_string());
    }
    let server = Server::start_in(sandbox, &[], &[]);

    let mut printed = String::new();
    for page in PAGES {
        let script = script_of(page).replace("http://127.0.0.1:4318", &server.url);
        let (reach, mut shell) = (server.command(ADMIN_KEY), Command::new("bash"));
        for (name, value) in reach.get_envs() {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        shell.env("BINARY", reach.get_program()).current_dir(server.sandbox.path());
        printed += &Run::of(shell.args(["-c", &format!("{PRELUDE}{script}true")])).exits(0).stdout;
    }
    assert_eq!(shop.posts().len(), 1);
    for expected in ["R-9", "small_refunds", "from_a_file", "Verified", "Erased"] {
        assert!(printed.contains(expected), "no {expected} in\n{printed}");
    }
}
