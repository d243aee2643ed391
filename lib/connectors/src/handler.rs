//! Tools that are Rust closures.

use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use reach_schemas::Json;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Connector, ConnectorError, Reply, Request};

/// A connector that reads the arguments as `Args` and runs `function`.
///
/// To see who is calling, or to answer [`Reply::Pending`], implement [`Connector`] instead.
pub fn handler<Args, Output, Function, Work>(function: Function) -> Arc<dyn Connector>
where
    Args: DeserializeOwned + 'static,
    Output: Serialize,
    Function: Fn(Args) -> Work + Send + Sync + 'static,
    Work: Future<Output = Result<Output, ConnectorError>> + Send,
{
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
    Function: Fn(Args) -> Work + Send + Sync,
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
            let work = (self.function)(args.map_err(ConnectorError::invalid)?);
            Ok(Reply::Done(Json::of(&work.await?)))
        };
        // A panic must still end in an event, and says nothing of how far the handler got.
        let finished = AssertUnwindSafe(run).catch_unwind().await;
        finished.unwrap_or_else(|_| Err(ConnectorError::unknown("the tool's handler panicked").lasting()))
    }
}
