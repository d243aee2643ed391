//! One request, and who it comes from. Only the transport and `_meta` say that; a model writes neither.

use std::sync::Arc;

use reach_connectors::TraceContext;
use reach_router::{CallOptions, Caller, Router};
use reach_schemas::gateway::Situation;
use reach_schemas::json::exact;
use rmcp::ErrorData;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Context;

/// What the transport knows of a client.
#[derive(Default)]
pub(super) struct Client {
    pub(super) caller: Caller,
    pub(super) situation: Situation,
    pub(super) options: CallOptions,
    /// Tells this client's calls from those of others that share its key, where the transport can.
    pub(super) connection: Option<String>,
    /// Cancelled when a reply can no longer reach it.
    pub(super) gone: CancellationToken,
    /// Cancelled when it will send no more requests.
    pub(super) done: CancellationToken,
}

pub(super) struct Visit<'a> {
    pub(super) router: &'a Router,
    pub(super) client: Arc<Client>,
    pub(super) context: &'a Context,
}

impl Visit<'_> {
    /// A field of `_meta`, written `reach/NAME` or just `NAME`.
    pub(super) fn meta(&self, name: &str) -> Result<Option<String>, ErrorData> {
        let fields = self.context.meta.iter();
        let mut named = fields.filter(|(key, _)| key.strip_prefix("reach/").unwrap_or(key) == name);
        let value = named.next().map(|(_, value)| value);
        if let Some(digits) = value.and_then(exact::digits) {
            return Ok(Some(digits.into()));
        }
        match value {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
            Some(Value::Number(number)) => Ok(Some(number.to_string())),
            Some(_) => Err(ErrorData::invalid_params(format!("{name} in _meta must be a string"), None)),
        }
    }

    pub(super) fn trace_context(&self) -> Option<TraceContext> {
        let meta = &self.context.meta;
        let own =
            meta.get_traceparent().and_then(|parent| TraceContext::parse(parent, meta.get_tracestate()));
        own.or_else(|| self.client.options.trace_context.clone())
    }

    /// The trace is there only if the client named one.
    pub(super) fn situation(&self) -> Result<Situation, ErrorData> {
        let fixed = self.client.situation.clone();
        Ok(Situation {
            scene: fixed.scene.or(self.meta("scene")?),
            session_id: self.meta("session_id")?.or(fixed.session_id),
            trace_id: self
                .meta("trace_id")?
                .or_else(|| self.trace_context().map(|context| context.trace_id())),
            ..fixed
        })
    }

    /// Whether the client still waits for the reply.
    pub(super) fn is_awaited(&self) -> bool {
        !self.context.ct.is_cancelled() && !self.client.gone.is_cancelled()
    }
}
