//! Tools that are Rust closures.

use std::error::Error;
use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures_util::{FutureExt, TryFutureExt};
use reach_schemas::Json;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::output::with_causes;
use super::{Connector, ConnectorError, Reply, Request};

/// What a tool is told of its call, beside the arguments. All of it comes from the host, and none from the model.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CallContext {
    /// The calling agent.
    pub agent: String,
    /// The user that it acts for.
    pub user: Option<String>,
    /// The id of the call.
    pub action_id: String,
    /// The run that it belongs to.
    pub trace_id: String,
    /// For a write: a key to pass on, which is the same on every attempt and differs between agents and users.
    pub idempotency_key: Option<String>,
    /// When the call will be dropped.
    pub deadline: Option<Instant>,
}

/// Any error of a closure, so that it can use `?`.
///
/// A [`ConnectorError`] keeps its meaning. Any other error says nothing of how far the tool got: a write's outcome
/// is then unknown, and nothing is tried again.
#[derive(Debug)]
pub struct ToolError(ConnectorError);

impl<Cause: Into<Box<dyn Error + Send + Sync>>> From<Cause> for ToolError {
    fn from(cause: Cause) -> Self {
        let known = cause.into().downcast::<ConnectorError>();
        Self(
            known
                .map_or_else(|other| ConnectorError::unknown(with_causes(&*other)).lasting(), |known| *known),
        )
    }
}

/// A connector that reads the arguments as `Args` and runs `function`.
///
/// To answer [`Reply::Pending`], implement [`Connector`] instead.
pub fn handler<Args, Output, Function, Work>(function: Function) -> Arc<dyn Connector>
where
    Args: DeserializeOwned + 'static,
    Output: Serialize,
    Function: Fn(Args) -> Work + Send + Sync + 'static,
    Work: Future<Output = Result<Output, ConnectorError>> + Send,
{
    Arc::new(Handler { function: move |args, _: Request<'_>| function(args), args: PhantomData })
}

/// As [`handler`], for a function that is also given the [`CallContext`].
pub fn handler_with_context<Args, Output, Function, Work>(function: Function) -> Arc<dyn Connector>
where
    Args: DeserializeOwned + 'static,
    Output: Serialize,
    Function: Fn(Args, CallContext) -> Work + Send + Sync + 'static,
    Work: Future<Output = Result<Output, ToolError>> + Send,
{
    let function = move |args, request: Request<'_>| {
        let context = CallContext {
            agent: request.agent_id.into(),
            user: request.user_id.map(Into::into),
            action_id: request.action_id.into(),
            trace_id: request.trace_id.into(),
            idempotency_key: request.idempotency_key.map(Into::into),
            deadline: request.deadline,
        };
        function(args, context).map_err(|ToolError(error)| error)
    };
    Arc::new(Handler { function, args: PhantomData })
}

struct Handler<Args, Function> {
    function: Function,
    args: PhantomData<fn(Args)>,
}

#[async_trait]
impl<Args, Output, Function, Work> Connector for Handler<Args, Function>
where
    Args: DeserializeOwned,
    Output: Serialize,
    Function: Fn(Args, Request<'_>) -> Work + Send + Sync,
    Work: Future<Output = Result<Output, ConnectorError>> + Send,
{
    fn kind(&self) -> &'static str {
        "rust"
    }

    async fn call(&self, request: Request<'_>) -> Result<Reply, ConnectorError> {
        let run = async {
            let args = match request.wrapped_args {
                Some(_) => request.exact_args().decode(),
                None => Args::deserialize(request.args),
            };
            let work = (self.function)(args.map_err(ConnectorError::invalid)?, request);
            Ok(Reply::Done(Json::of(&work.await?)))
        };
        // A panic must still end in an event, and says nothing of how far the handler got.
        let finished = AssertUnwindSafe(run).catch_unwind().await;
        finished.unwrap_or_else(|_| Err(ConnectorError::unknown("the tool's handler panicked").lasting()))
    }
}
