//! A proposed risk for a tool. A server's claim alone never makes a read: the name must agree.

use heck::ToSnakeCase;
use reach_policy::connector::McpToolConfig;
use reach_schemas::Risk;
use reach_schemas::tool_name::ToolName;
use rmcp::model::Tool;
use serde_json::Value;

/// What a tool must not hand to a model unasked, even though it changes nothing.
const PRIVATE: &str = "auth config connection cookie cookies credential credentials dotenv env environ environment jwt key keys \
    kubeconfig mnemonic otp passwd password passwords process processes secret secrets seed token tokens variable variables";
const PATH_NAMES: [&str; 7] = ["dir", "directory", "file_path", "filepath", "folder", "path", "paths"];

pub(super) fn rate(namespace: &str, tool: &Tool) -> McpToolConfig {
    let name = ToolName::new(&tool.name);
    let risk = match tool.annotations.as_ref().and_then(|hints| hints.read_only_hint) {
        _ if name.is_dangerous() => Risk::Dangerous,
        Some(true) | None if name.only_reads() && !name.says(PRIVATE) => Risk::Read,
        _ => Risk::Write,
    };
    let is_path = |argument: &&String| {
        let argument = argument.to_snake_case();
        PATH_NAMES.contains(&argument.as_str())
            || (name.says("file files directory folder")
                && matches!(&*argument, "source" | "destination" | "target"))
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
            ("get-env", Some(true), Risk::Write),
            ("list_secrets", None, Risk::Write),
            ("git_log", None, Risk::Read),
            ("git_diff_staged", None, Risk::Read),
            ("log_event", None, Risk::Write),
            ("change_status", None, Risk::Write),
            ("frobnicate", Some(true), Risk::Write),
            ("delete-branch", Some(true), Risk::Dangerous),
        ] {
            let mut tool = Tool::new(name, "", serde_json::Map::new());
            tool.annotations = claim.map(|claim| ToolAnnotations::new().read_only(claim));
            assert_eq!(rate("any", &tool).risk, Some(risk), "{name}");
        }
    }
}
