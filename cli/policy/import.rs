//! `reach tools import`.

use std::path::PathBuf;

use anyhow::Context;
use reach_policy::{Import, ImportOptions, ToolSpec};
use reach_schemas::files;
use reach_schemas::text::visible;
use serde_json::json;

use super::{counted, read_source};
use crate::shared::{Exit, input, output};

#[derive(clap::Args)]
pub(crate) struct ImportTools {
    /// An OpenAPI document, or an OpenAI, Anthropic or MCP list of tools
    file: PathBuf,
    /// The tools to take: names, operation ids, or routes such as "GET /orders/{id}" [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', num_args = 1..)]
    only: Vec<String>,
    /// The namespace that they join
    #[arg(long)]
    namespace: Option<String>,
    /// The service's address, in place of the document's own
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Add them to this file, such as tools.yaml, instead of printing them
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Exits 1 if a chosen tool had to be left out.
pub(crate) fn import_tools(arguments: ImportTools) -> anyhow::Result<Exit> {
    let ImportTools { file, only, namespace, base_url, output: destination, json } = arguments;
    let import = Import::read(&read_source(&file)?, &ImportOptions { only, namespace, base_url })?;
    if let Some(path) = &destination {
        let existing = if path.exists() { input::read_text(path)? } else { String::new() };
        files::replace(path, &import.add_to(&existing)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if json {
        let names: Vec<String> = import.tools.iter().map(ToolSpec::full_name).collect();
        output::json(&json!({"imported": names, "skipped": import.skipped, "yaml": import.add_to("")?}))?;
    } else if destination.is_none() {
        outln!("{}", import.add_to("")?.trim_end())?;
    }
    for skipped in &import.skipped {
        note!("left out {}: {}", visible(&skipped.tool), visible(&skipped.problem));
    }
    let count = counted(import.tools.len(), "tool", "tools");
    note!("Imported {count}. Check each `risk`; none can be called until a policy grants it.");
    Ok(import.skipped.is_empty().into())
}
