//! What other programs wrote: OpenAPI and tool lists, MCP configuration, routing cases and a model's calls.

use std::path::Path;

use reach_policy::{Import, ImportOptions, Source, ToolsFile};
use reach_router::connectors::mcp::ClientConfig;
use reach_router::intent::Case;
use reach_router::models::{Format, Turn};
use reach_schemas::Object;
use serde_json::{Value, json};

pub(crate) fn check(text: &str) {
    check_tools(text);
    check_arguments(text);
    let has_servers = |text: &str| ClientConfig::read(text, Path::new("/work")).is_ok();
    assert!(!has_servers(text) || has_servers(&crate::saved_on_windows(text)));
    for (_, record) in reach_analysis::read::records_by_line(text.as_bytes()) {
        drop(record.map(serde_json::from_str::<Case>));
    }
    if let Ok(reply) = serde_json::from_str::<Value>(text) {
        for format in [Format::OpenAi, Format::Anthropic, Format::Gemini] {
            drop(Turn::read(format, &reply));
        }
    }
}

/// What is imported must load again from the YAML that is written, with the same names and schemas.
fn check_tools(text: &str) {
    let Ok(import) = Import::read(&Source::new("api", text), &ImportOptions::default()) else { return };
    let written = Source::new("tools.yaml", import.add_to("").unwrap());
    let loaded =
        ToolsFile::parse(&written, &|_| Err(std::io::Error::other("there is no folder"))).unwrap().tools;
    assert_eq!(loaded.len(), import.tools.len());
    for (loaded, imported) in loaded.iter().map(|tool| tool.spec()).zip(&import.tools) {
        assert_eq!((loaded.full_name(), &loaded.endpoint), (imported.full_name(), &imported.endpoint));
        assert_eq!(loaded.schema, imported.schema);
    }
}

/// Valid arguments are taken as they are, and those that were cut short never run.
fn check_arguments(text: &str) {
    let read = |text: &str| {
        let message = json!({"tool_calls": [{"function": {"name": "tool", "arguments": text}}]});
        Turn::read(Format::OpenAi, &message).unwrap().calls.remove(0)
    };
    let call = read(text);
    if let Ok(valid) = serde_json::from_str::<Object>(text) {
        assert_eq!((call.arguments, call.was_repaired), (Ok(valid), false));
        assert!(read(text.trim_end().strip_suffix('}').unwrap()).arguments.is_err());
    }
}
