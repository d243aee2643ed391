//! Every YAML block loads, as the file or the part of a file that its keys show it to be.

use std::fs;

use reach_policy::{Source, ToolSpec};
use reach_schemas::Timestamp;
use serde_json::{Map, Value, json};

use super::{Findings, Page};

/// Reads that a block may take a fact from, or poll, without defining them.
const KNOWN_READS: [&str; 2] = ["order.get", "order.shipment"];

/// A list is of policies or of tools, and keys that only a tool has are one tool's.
fn top_level_keys(block: Value) -> Result<Map<String, Value>, String> {
    let has_key = |schema: schemars::Schema, key: &str| schema.as_value()["properties"].get(key).is_some();
    let is_of_a_tool = |key: &String| {
        has_key(schemars::schema_for!(ToolSpec), key)
            && !has_key(schemars::schema_for!(reach_router::Settings), key)
    };
    let (key, list) = match block {
        Value::Array(items) if items.iter().any(|item| item.get("effect").is_some()) => ("policies", items),
        Value::Array(items) => ("tools", items),
        Value::Object(mut keys) if keys.keys().any(is_of_a_tool) => {
            keys.entry("name").or_insert("shown".into());
            ("tools", vec![keys.into()])
        }
        Value::Object(keys) => return Ok(keys),
        other => return Err(format!("{other} is no part of a file")),
    };
    Ok(Map::from_iter([(key.into(), list.into())]))
}

fn add_known_reads(tools: &mut Vec<Value>) {
    let full_name =
        |tool: &Value| [&tool["namespace"], &tool["name"]].map(|part| part.as_str().unwrap_or("")).join(".");
    let defined: Vec<String> = tools.iter().map(full_name).collect();
    let missing = KNOWN_READS.into_iter().filter(|name| !defined.iter().any(|defined| defined == name));
    let parts = missing.filter_map(|name| name.split_once('.'));
    tools
        .extend(parts.map(|(namespace, name)| json!({"namespace": namespace, "name": name, "risk": "read"})));
}

fn load(block: &str) -> anyhow::Result<()> {
    let mut keys = top_level_keys(Source::new("block", block).parse()?).map_err(anyhow::Error::msg)?;
    if let Some(Value::Array(tools)) = keys.get_mut("tools") {
        add_known_reads(tools);
    }
    let folder = tempfile::tempdir()?;
    let cases = keys.remove("tests");
    for (file, own) in [("tools.yaml", &["tools", "connectors"][..]), ("policies.yaml", &["policies"])] {
        let own: Map<_, _> = own.iter().filter_map(|key| keys.remove_entry(*key)).collect();
        if !own.is_empty() {
            fs::write(folder.path().join(file), format!("{:#}", Value::from(own)))?;
        }
    }
    fs::write(folder.path().join("reach.yaml"), format!("{:#}", Value::from(keys)))?;

    crate::serve::settings::load(folder.path())?;
    let rules = reach_router::read_rules(folder.path())?;
    if let Some(cases) = cases {
        let cases = Source::new("policy-tests.yaml", json!({"tests": cases}).to_string());
        rules.test(&cases, Timestamp::now(), &str::to_owned)?;
    }
    Ok(())
}

#[test]
fn a_mistake_in_any_kind_of_block_is_found() {
    for block in
        ["lisen: x", "- {name: a, efect: allow}", "- {name: a, effect: allow, tool: b}", "poll: {tol: a}"]
    {
        assert!(load(block).is_err(), "{block}");
    }
}

#[test]
fn the_yaml_in_the_pages_loads() {
    let mut findings = Findings::default();
    for page in Page::all() {
        for (block, offset) in page.blocks("yaml") {
            findings.note(&page.place(offset), load(&block).map_err(|error| format!("{error:#}")));
        }
    }
    findings.expect_none_among(10);
}
