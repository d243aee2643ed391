//! Lists of tools, as OpenAI, Anthropic and MCP write them.

use reach_schemas::Risk;
use serde_json::Value;

use super::{ImportCandidate, ImportOptions, SkipReason, text_at};
use crate::ToolSpec;

pub(super) fn candidates<'a>(
    document: &'a Value,
    options: &ImportOptions,
) -> Option<Vec<ImportCandidate<'a>>> {
    let list = ["", "/tools", "/result/tools", "/functions"]
        .iter()
        .find_map(|at| document.pointer(at)?.as_array())?;
    Some(list.iter().enumerate().map(|(place, item)| candidate(place, item, options)).collect())
}

fn candidate<'a>(place: usize, item: &'a Value, options: &ImportOptions) -> ImportCandidate<'a> {
    let tool = item.get("function").unwrap_or(item);
    let Some(name) = text_at(tool, "name") else {
        return ImportCandidate {
            names: vec![format!("entry {}", place + 1)],
            convert: Box::new(|| Err(SkipReason::Unnamed)),
        };
    };
    // A list gathered from several servers may have one name in each.
    let server = text_at(item, "server").map(|server| heck::AsSnakeCase(server).to_string());
    let namespaces: Vec<String> = options.namespace.iter().cloned().chain(server).collect();
    let namespace = Some(namespaces.join(".")).filter(|namespace| !namespace.is_empty());
    let mut spec = ToolSpec { name: name.clone(), namespace, ..ToolSpec::default() };
    let names = vec![spec.full_name(), name];
    let convert = move || {
        let mut schemas =
            ["inputSchema", "input_schema", "parameters"].iter().filter_map(|key| tool.get(key));
        spec.schema = schemas.find(|schema| !schema.is_null()).cloned();
        spec.description = text_at(tool, "description").unwrap_or_default();
        // A server's word is taken only where it makes a tool stricter.
        let is_destructive = tool.pointer("/annotations/destructiveHint") == Some(&Value::Bool(true));
        spec.risk = Some(if is_destructive { Risk::Dangerous } else { Risk::Write });
        Ok(spec)
    };
    ImportCandidate { names, convert: Box::new(convert) }
}
