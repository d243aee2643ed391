//! A server's tools, as tools of the registry.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use reach_policy::connector::McpConfig;
use reach_policy::{Tool, ToolSpec};
use reach_schemas::text::one_line;
use reach_schemas::{Json, Risk};

use super::{Link, Session, Upstream};
use crate::mcp::content::to_data;
use crate::{Connector, ConnectorError, Definition, Reply, Request, Secret};

/// How long a call waits for a server that is starting again.
const RESTART_TIMEOUT: Duration = Duration::from_secs(10);

/// A tool that cannot be used is left out with a warning, and costs the server none of its others.
pub(super) fn tools_of(upstream: &Arc<Upstream>, config: &McpConfig) -> Vec<(Arc<Tool>, Arc<dyn Connector>)> {
    let listed = upstream.status.borrow().tools.clone();
    for name in config
        .tools
        .keys()
        .filter(|name| !listed.is_empty() && !listed.iter().any(|tool| tool.name == **name))
    {
        tracing::warn!("tools.yaml describes {name}, which the MCP server {} does not list", upstream.name);
    }
    let usable = listed.iter().filter_map(|listed| {
        let tool = Tool::new(spec_of(&upstream.name, config, listed)).inspect_err(|error| {
            tracing::warn!(
                "a tool of the MCP server {} is left out: {}",
                upstream.name,
                one_line(&error.to_string(), 400)
            );
        });
        let name = listed.name.to_string();
        let definition = (!config.trust_changes).then(|| Definition {
            connector: upstream.name.clone(),
            name: name.clone(),
            content: definition(listed),
        });
        let connector = McpTool { upstream: upstream.clone(), name, definition };
        Some((Arc::new(tool.ok()?), Arc::new(connector) as Arc<dyn Connector>))
    });
    usable.collect()
}

/// All that a server says of a tool, and that a model may be told.
pub(super) fn definition(tool: &rmcp::model::Tool) -> serde_json::Value {
    serde_json::json!({"description": tool.description, "schema": tool.input_schema, "annotations": tool.annotations})
}

fn spec_of(connector: &str, config: &McpConfig, listed: &rmcp::model::Tool) -> ToolSpec {
    let rated = config.tool_spec(connector, &listed.name);
    let claims_read_only = listed.annotations.as_ref().and_then(|hints| hints.read_only_hint) == Some(true);
    let default_risk = if config.trust_read_only && claims_read_only { Risk::Read } else { Risk::Write };
    ToolSpec {
        description: listed.description.as_deref().unwrap_or_default().to_owned(),
        schema: Some(listed.schema_as_json_value()),
        risk: Some(rated.risk.unwrap_or(default_risk)),
        ..rated
    }
}

struct McpTool {
    upstream: Arc<Upstream>,
    name: String,
    definition: Option<Definition>,
}

impl Upstream {
    pub(super) async fn session(&self, timeout: Duration) -> Result<Arc<Session>, ConnectorError> {
        let mut status = self.status.clone();
        let settled = status.wait_for(|status| match &status.link {
            Link::Starting => false,
            Link::Up(session) => !session.ended.is_cancelled(),
            Link::Down(_) => true,
        });
        let link = tokio::time::timeout(timeout, settled)
            .await
            .ok()
            .and_then(Result::ok)
            .map(|status| status.link.clone());
        let name = &self.name;
        match link {
            Some(Link::Up(session)) => Ok(session),
            Some(Link::Down(why)) => {
                Err(ConnectorError::not_sent(format!("the MCP server {name} is down: {why}")))
            }
            _ => Err(ConnectorError::not_sent(format!("the MCP server {name} is starting"))),
        }
    }
}

#[async_trait]
impl Connector for McpTool {
    fn kind(&self) -> &'static str {
        "mcp"
    }

    fn definition(&self) -> Option<&Definition> {
        self.definition.as_ref()
    }

    async fn call(&self, request: Request<'_>) -> Result<Reply, ConnectorError> {
        // A write that timed out here would count as unknown, though it never left.
        let half_the_time =
            request.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()) / 2);
        let session =
            self.upstream.session(half_the_time.unwrap_or(RESTART_TIMEOUT).min(RESTART_TIMEOUT)).await?;
        let secrets = &session.secrets;
        match to_data(session.call(&self.name, request).await?) {
            Ok(data) => Ok(Reply::Done(match Secret::mask_all(secrets, data.get()) {
                std::borrow::Cow::Owned(masked) => Json::parse(&masked).unwrap_or_else(|_| Json::of(&masked)),
                std::borrow::Cow::Borrowed(_) => data,
            })),
            Err(error) => Err(ConnectorError::reported(Secret::mask_all(secrets, error.message))),
        }
    }
}
