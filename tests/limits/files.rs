//! The limits on configuration, and on what is imported into it.

use std::fs::File;

use serde_json::{Value, json};

use super::{check, letters};
use crate::support::{Run, Sandbox};

fn refusal(run: Run) -> Result<(), String> {
    assert!((0..=2).contains(&run.code), "{run:?}");
    if run.code == 0 { Ok(()) } else { Err(run.stderr) }
}

fn load(tool: &str, when: &str) -> Result<(), String> {
    let sandbox = Sandbox::new();
    sandbox.write("tools.yaml", format!("tools: [{{name: get, risk: read}}, {tool}]"));
    let policy =
        json!({"name": "p", "effect": "allow", "tool": "get", "conditions": {"role": "r", "when": when}});
    sandbox.write("policies.yaml", json!({"policies": [policy]}).to_string());
    refusal(sandbox.reach(&["check", "--role", "r", "--tool", "get"]))
}

/// Imports this many operations, which all take `field`.
fn import(operations: usize, field: Value) -> Result<(), String> {
    let body = json!({"content": {"application/json": {"schema": {"$ref": "#/body"}}}});
    let path = |number| (format!("/p{number}"), json!({"post": {"requestBody": body}}));
    let document = json!({
        "openapi": "3.1.0", "servers": [{"url": "https://shop.example"}], "body": {"properties": {"a": field}},
        "paths": (0..operations).map(path).collect::<Value>(), "text": {"title": letters((1 << 20) - 64)},
    });
    let sandbox = Sandbox::new();
    sandbox.write("api.json", document.to_string());
    refusal(sandbox.reach(&["tools", "import", "api.json"]))
}

#[test]
fn configuration() {
    check("a tool's name", [256, 1 << 20], "at most 256 bytes", |bytes| {
        load(&format!("{{name: {}}}", letters(bytes)), "true")
    });
    // The tool and its `returns` are four levels down.
    check("nesting in YAML", [64, 100_000], "64 levels", |levels| {
        let example = "[".repeat(levels - 4) + &"]".repeat(levels - 4);
        load(&format!("{{name: a, returns: {{example: {example}}}}}"), "true")
    });
    check("an expression", [4096, 1 << 20], "4096 bytes", |bytes| {
        load("{name: a}", &format!("role != '{}'", letters(bytes - 10)))
    });
}

#[test]
fn imported_schemas() {
    // The reference, the body, its `properties` and the field come first.
    check("a schema's depth", [48, 100], "48 levels", |levels| {
        import(1, (3..levels).fold(json!({}), |inner, _| json!({"items": inner})))
    });
    check("a schema's values", [100_000, 1_000_000], "100000 values", |values| {
        import(1, json!({"examples": vec![0; values - 5]}))
    });
    let copies_of_text = |count| json!({"examples": vec![json!({"$ref": "#/text"}); count]});
    assert!(import(1, copies_of_text(10_000)).unwrap_err().contains("16 MiB"));
    assert!(import(10_000, copies_of_text(15)).unwrap_err().contains("--only"));
}

#[test]
fn a_file_far_too_large_is_not_read_to_its_end() {
    for (file, command) in [
        ("reach.yaml", "tools eval cases"),
        ("tools.yaml", "policy lint"),
        ("policies.yaml", "policy lint"),
        ("policy-tests.yaml", "policy test"),
        ("huge", "tools import huge"),
        ("huge", "tools eval huge"),
        ("huge", "init --from huge new"),
        ("huge", "audit verify --public-key huge --bundle huge"),
    ] {
        let sandbox = crate::policy::initialised();
        File::create(sandbox.path().join(file)).unwrap().set_len(64 << 30).unwrap();
        let run = sandbox.reach(&command.split(' ').collect::<Vec<_>>());
        let says = format!("{file}: it is larger than 64 MiB");
        assert!(run.code > 0 && (run.stdout.clone() + &run.stderr).contains(&says), "{command}: {run:?}");
    }
}
