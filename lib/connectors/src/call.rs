//! What the pipeline and a connector say to each other.
//!
//! The pipeline retries and frees idempotency keys on the strength of [`Fault`], so a connector reports
//! [`Fault::NotSent`], [`Fault::Invalid`] or [`Fault::Rejected`] only when it is sure that nothing changed.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use reach_schemas::json::exact;
use reach_schemas::{Json, Object};

use crate::TraceContext;

/// One tool's way to its upstream.
#[async_trait]
pub trait Connector: Send + Sync {
    /// What events name as the `connector`: `rust`, `rest`, `command`, `sql`, `nats` or `mcp`.
    fn kind(&self) -> &'static str;

    /// Makes one attempt. Dropping the future cancels it, which is how timeouts are enforced.
    async fn call(&self, request: Request<'_>) -> Result<Reply, ConnectorError>;

    /// Checks that the upstream can be reached, without running the tool.
    async fn probe(&self) -> Result<(), ConnectorError> {
        Ok(())
    }

    /// What the upstream itself says of the tool. If that changes, the tool is withheld until someone accepts it.
    fn definition(&self) -> Option<&Definition> {
        None
    }
}

/// A tool as its upstream describes it.
#[derive(Debug, Clone, PartialEq)]
pub struct Definition {
    /// The entry of `connectors:` that lists it.
    pub connector: String,
    /// Its name there.
    pub name: String,
    /// All that a model may be told of it.
    pub content: serde_json::Value,
}

/// A call that has been decided and may run.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The final arguments. A number too long for 64 bits is rounded here: see [`exact_args`](Self::exact_args).
    pub args: &'a Object,
    /// If any number is that long, the same arguments with such numbers [wrapped](exact).
    pub wrapped_args: Option<&'a Object>,
    /// The id of the call.
    pub action_id: &'a str,
    /// The run that it belongs to.
    pub trace_id: &'a str,
    /// The calling agent.
    pub agent_id: &'a str,
    /// The user that it acts for.
    pub user_id: Option<&'a str>,
    /// That user's own token, from the host, for credentials that exchange it.
    pub user_token: Option<&'a str>,
    /// For a write: a key that is the same on every attempt and differs between agents and users.
    pub idempotency_key: Option<&'a str>,
    /// The caller's `traceparent` and `tracestate`, if it sent them.
    pub trace_context: Option<&'a TraceContext>,
    /// Where work that finishes later reports its result.
    pub callback: Option<Callback<'a>>,
    /// When the call will be dropped, for upstreams that must be told to stop.
    pub deadline: Option<Instant>,
    /// Who wants to hear of progress.
    pub progress: Option<&'a ProgressSink>,
}

impl<'a> Request<'a> {
    /// A request with these arguments and nothing else.
    pub fn new(args: &'a Object) -> Self {
        Self {
            args,
            wrapped_args: None,
            action_id: "",
            trace_id: "",
            agent_id: "",
            user_id: None,
            user_token: None,
            idempotency_key: None,
            trace_context: None,
            callback: None,
            deadline: None,
            progress: None,
        }
    }

    /// The arguments as JSON, with every digit that the caller sent.
    pub fn exact_args(&self) -> Json {
        exact::to_json(self.args_to_send())
    }

    /// The arguments for a connector that unwraps numbers as it writes them.
    pub(crate) fn args_to_send(&self) -> &'a Object {
        self.wrapped_args.unwrap_or(self.args)
    }

    /// The trace context to pass on to the upstream.
    pub fn onward_context(&self) -> TraceContext {
        TraceContext::of_action(self.trace_id, self.action_id, self.trace_context)
    }

    /// What an HTTP request or a queue's message says of the call, each value fit for a header.
    pub(super) fn onward_headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        let context = self.onward_context();
        let escaped = |text| utf8_percent_encode(text, CONTROLS).to_string();
        let headers = [
            ("traceparent", Some(context.traceparent())),
            ("tracestate", context.tracestate().map(str::to_owned)),
            ("Idempotency-Key", self.idempotency_key.map(escaped)),
            ("Reach-Action-Id", self.callback.map(|_| escaped(self.action_id))),
            ("Reach-Callback-Url", self.callback.and_then(|callback| callback.url).map(escaped)),
            ("Reach-Callback-Token", self.callback.map(|callback| escaped(callback.token))),
        ];
        headers.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

/// How a worker reports the result of one action.
#[derive(Clone, Copy)]
pub struct Callback<'a> {
    /// Where to post it, if the gateway knows its own address.
    pub url: Option<&'a str>,
    /// The proof that the worker was given this action.
    pub token: &'a str,
}

/// Hears how far a running call has come. It must not block.
pub type ProgressSink = Arc<dyn Fn(Progress) + Send + Sync>;

/// How far a running call has come.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Progress {
    /// The work done, in any unit.
    pub done: f64,
    /// All the work, if known.
    pub total: Option<f64>,
    /// What is happening.
    pub message: Option<String>,
}

/// What an upstream answered.
#[derive(Debug, Clone, PartialEq)]
pub enum Reply {
    /// The result.
    Done(Json),
    /// The upstream took the work and gave this receipt. The result comes by a callback or a poll.
    Pending(Json),
}

/// What is known of a call that did not succeed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The request surely never ran: no connection, no credential, or an upstream too busy to take it.
    NotSent,
    /// The arguments cannot be made into a request, so none was sent.
    Invalid,
    /// The caller's input was refused, and nothing changed. It says nothing of the upstream's health.
    Rejected,
    /// The tool ran and reported a failure of its own, such as an exit code. The upstream is healthy.
    Reported,
    /// The upstream answered that it broke, as with HTTP 500.
    Failed,
    /// The request left and no whole answer came back. It may have run.
    Unknown,
}

/// Why a call did not succeed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ConnectorError {
    /// What is known of the call.
    pub fault: Fault,
    /// What went wrong. It may be long.
    pub message: String,
    /// Whether the same call may work later. Whether it is safe to repeat is for the pipeline to say.
    pub retryable: bool,
    /// How long the upstream asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl ConnectorError {
    fn new(fault: Fault, retryable: bool, message: impl fmt::Display) -> Self {
        Self { fault, message: message.to_string(), retryable, retry_after: None }
    }

    /// See [`Fault::NotSent`].
    pub fn not_sent(message: impl fmt::Display) -> Self {
        Self::new(Fault::NotSent, true, message)
    }

    /// See [`Fault::Invalid`].
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(Fault::Invalid, false, message)
    }

    /// See [`Fault::Rejected`].
    pub fn rejected(message: impl fmt::Display) -> Self {
        Self::new(Fault::Rejected, false, message)
    }

    /// See [`Fault::Reported`].
    pub fn reported(message: impl fmt::Display) -> Self {
        Self::new(Fault::Reported, false, message)
    }

    /// See [`Fault::Failed`].
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(Fault::Failed, true, message)
    }

    /// See [`Fault::Unknown`].
    pub fn unknown(message: impl fmt::Display) -> Self {
        Self::new(Fault::Unknown, true, message)
    }

    /// Marks the error as not retryable.
    pub fn lasting(self) -> Self {
        Self { retryable: false, ..self }
    }
}
