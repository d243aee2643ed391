//! Records what MCP servers do to themselves: fail, or change what they tell a model.
//!
//! Definitions are kept in the state store, so a change that came with an upgrade shows at the next start.

use std::collections::HashMap;
use std::sync::Arc;

use reach_connectors::mcp::Notice;
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;

use crate::core::{Core, Definitions};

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
            Ok(Notice::Listed { connector, tools: now }) => {
                tracing::info!("the MCP server {connector} lists {} tools", now.len());
                let before =
                    core.last_listed(&connector).await.ok().flatten().or_else(|| known.remove(&connector));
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
    if let Err(error) = core.note_listed(connector, now).await {
        tracing::warn!("the tools of {connector} will be recorded again: {error}");
    }
}
