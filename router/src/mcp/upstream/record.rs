//! Records what servers do to themselves: fail, or change what they tell a model.
//!
//! Definitions are kept in the state store, so a change that came with an upgrade shows at the next start.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use reach_schemas::Json;
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use super::{Listed, Notice};
use crate::core::Core;
use crate::state::Mark;

const SCOPE: &str = "mcp tools";

/// Each tool's description, schema and hints, by its name.
type Definitions = BTreeMap<String, Value>;

pub(crate) async fn record_notices(core: Arc<Core>, mut notices: Receiver<Notice>) {
    let mut known = HashMap::new();
    loop {
        // Notices come first, so that a short run still records them.
        let notice = tokio::select! {
            biased;
            notice = notices.recv() => notice,
            () = core.stop.cancelled() => return,
        };
        match notice {
            Ok(Notice::Failed { connector, error }) => {
                let error = core.registry.load().redactor.text(&error).into_owned();
                tracing::warn!("the MCP server {connector} is down, and will be tried again: {error}");
                core.record_admin(
                    "reach.upstream_failed",
                    None,
                    &json!({"connector": connector}),
                    Some(error),
                );
            }
            Ok(Notice::Listed { connector, tools }) => {
                tracing::info!("the MCP server {connector} lists {} tools", tools.len());
                let now = definitions(&tools);
                let before = stored(&core, &connector).await.or_else(|| known.remove(&connector));
                if before.as_ref() != Some(&now) {
                    record_changes(&core, &connector, before.as_ref(), &now).await;
                }
                known.insert(connector, now);
            }
            Err(RecvError::Lagged(count)) => {
                tracing::warn!("{count} notices of MCP servers came too fast to record")
            }
            Err(RecvError::Closed) => return,
        }
    }
}

fn definitions(tools: &Listed) -> Definitions {
    let definition = |tool: &rmcp::model::Tool| json!({"description": tool.description, "schema": tool.input_schema, "annotations": tool.annotations});
    tools.iter().map(|tool| (tool.name.to_string(), definition(tool))).collect()
}

async fn stored(core: &Core, connector: &str) -> Option<Definitions> {
    let marks = core.state.as_ref()?.marks(&format!("{SCOPE} {connector}")).await.ok()?;
    serde_json::from_str(marks.get(SCOPE)?).ok()
}

async fn record_changes(core: &Core, connector: &str, before: Option<&Definitions>, now: &Definitions) {
    match before {
        None => core.record_admin(
            "reach.upstream_listed",
            None,
            &json!({"connector": connector, "tools": now}),
            None,
        ),
        Some(before) => {
            let names = now.keys().chain(before.keys().filter(|name| !now.contains_key(*name)));
            for name in names.filter(|name| before.get(*name) != now.get(*name)) {
                tracing::warn!("the MCP server {connector} has added, changed or removed its tool {name:?}");
                let change = json!({"connector": connector, "tool": name, "before": before.get(name), "after": now.get(name)});
                core.record_admin("reach.upstream_tool_changed", None, &change, None);
            }
        }
    }
    if let Some(state) = &core.state {
        let (scope, value) = (format!("{SCOPE} {connector}"), Json::of(now));
        let replacing = async {
            state.unmark(&scope, SCOPE).await?;
            state.mark(Mark { value: value.get(), ..Mark::lasting(&scope, SCOPE) }).await
        };
        if let Err(error) = replacing.await {
            tracing::warn!("the tools of {connector} will be recorded again: {error}");
        }
    }
}
