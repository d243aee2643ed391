//! A proposed risk for a tool. A server's claim alone never makes a read: the name must agree.

use heck::ToSnakeCase;
use reach_policy::connector::McpToolConfig;
use reach_schemas::Risk;
use rmcp::model::Tool;
use serde_json::Value;

const READS: &str = "browse calculate check count describe fetch find geocode get getter info inspect list lookup read search \
    searcher show stat status tree view whois";
/// Elsewhere `log` may be a verb, so these read only as a subcommand of one of the programs below.
const READING_SUBCOMMANDS: &str = "blame diff history log logs ps";
const PROGRAMS: &str = "docker git hg jj kubectl svn";
/// What a tool must not hand to a model unasked, even though it changes nothing.
const PRIVATE: &str = "auth config connection cookie cookies credential credentials dotenv env environ environment jwt key keys \
    kubeconfig mnemonic otp passwd password passwords process processes secret secrets seed token tokens variable variables";
const CHANGES: &str = "add append apply approve assign book cancel change checkout click close commit copy create deploy disable \
    download edit enable import insert install mark merge modify move out patch pay post publish push put refresh rename replace \
    restart restore revert save send set start stop submit switch sync toggle update upload upsert write";
const DANGERS: &str = "bash clear command delete destroy drop erase eval evaluate exec execute kill purge remove reset rm run \
    shell terminate truncate wipe";
const PATH_NAMES: &str = "dir directory file_path filepath folder path paths";

pub(super) fn rate(namespace: &str, tool: &Tool) -> McpToolConfig {
    let name = tool.name.to_snake_case();
    let says = |words: &str| name.split('_').any(|word| has(words, word));
    let claim = tool.annotations.as_ref().and_then(|hints| hints.read_only_hint);
    let mut pairs = name.split('_').zip(name.split('_').skip(1));
    let says_it_reads = says(READS)
        || pairs.any(|(program, subcommand)| has(PROGRAMS, program) && has(READING_SUBCOMMANDS, subcommand));
    let risk = match claim {
        _ if says(DANGERS) => Risk::Dangerous,
        Some(true) | None if says_it_reads && !says(CHANGES) && !says(PRIVATE) => Risk::Read,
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
