//! A proposed risk for a tool. A server's claim alone never makes a read: the name must agree.

use heck::ToSnakeCase;
use reach_policy::connector::McpToolConfig;
use reach_schemas::Risk;
use rmcp::model::Tool;
use serde_json::Value;

const READS: &str = "browse check count describe fetch find get info inspect list lookup read search show stat status tree view";
const CHANGES: &str = "add append apply approve book cancel click close commit copy create deploy download edit insert install \
    mark merge modify move patch pay post publish push put rename replace restart save send set start stop submit sync update \
    upload upsert write";
const DANGERS: &str = "bash clear command delete destroy drop erase eval evaluate exec execute kill purge remove reset rm run \
    shell terminate truncate wipe";
const PATH_NAMES: &str = "dir directory file_path filepath folder path paths";

pub(super) fn rate(namespace: &str, tool: &Tool) -> McpToolConfig {
    let name = tool.name.to_snake_case();
    let says = |words: &str| name.split('_').any(|word| has(words, word));
    let claim = tool.annotations.as_ref().and_then(|hints| hints.read_only_hint);
    let risk = match claim {
        _ if says(DANGERS) => Risk::Dangerous,
        Some(true) | None if says(READS) && !says(CHANGES) => Risk::Read,
        _ => Risk::Write,
    };
    let is_path = |argument: &&String| {
        let argument = argument.to_snake_case();
        has(PATH_NAMES, &argument)
            || (says("file files directory folder") && has("source destination target", &argument))
    };
    let arguments = tool
        .input_schema
        .get("properties")
        .and_then(Value::as_object)
        .into_iter()
        .flat_map(|fields| fields.keys());
    McpToolConfig {
        risk: Some(risk),
        paths: arguments.filter(is_path).cloned().collect(),
        permission_tags: vec![tag(namespace, risk)],
        ..McpToolConfig::default()
    }
}

pub(super) fn tag(namespace: &str, risk: Risk) -> String {
    format!("{namespace}:{}", if risk == Risk::Read { "read" } else { "write" })
}

fn has(words: &str, wanted: &str) -> bool {
    words.split_whitespace().any(|word| word == wanted)
}

#[cfg(test)]
mod tests {
    use rmcp::model::ToolAnnotations;

    use super::*;

    #[test]
    fn only_a_name_that_reads_and_a_server_that_agrees_make_a_read() {
        for (name, claim, risk) in [
            ("listIssues", None, Risk::Read),
            ("read_file", Some(true), Risk::Read),
            ("read_file", Some(false), Risk::Write),
            ("get_or_create_user", Some(true), Risk::Write),
            ("frobnicate", Some(true), Risk::Write),
            ("delete-branch", Some(true), Risk::Dangerous),
        ] {
            let mut tool = Tool::new(name, "", serde_json::Map::new());
            tool.annotations = claim.map(|claim| ToolAnnotations::new().read_only(claim));
            assert_eq!(rate("any", &tool).risk, Some(risk), "{name}");
        }
    }
}
