//! Listens to a server's messages in the order that they arrive. rmcp hands each notification to a task of
//! its own, so there progress could overtake other progress, or come after its call's result.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, GetExtensions, GetMeta, JsonRpcMessage, ProgressToken, ServerJsonRpcMessage,
    ServerNotification,
};
use rmcp::transport::Transport;
use tokio::sync::Notify;
use tokio_util::sync::DropGuard;

use crate::{Progress, ProgressSink};

/// Goes in a request's extensions. Its call holds the sink for as long as it wants progress.
#[derive(Clone)]
pub(super) struct WantsProgress(pub(super) Weak<ProgressSink>);

pub(super) struct Tap<Inner> {
    inner: Inner,
    listeners: HashMap<ProgressToken, WantsProgress>,
    tools_changed: Arc<Notify>,
    /// Dropped when the server has no more to say.
    open: Option<DropGuard>,
}

impl<Inner> Tap<Inner> {
    pub(super) fn new(inner: Inner, tools_changed: Arc<Notify>, open: DropGuard) -> Self {
        Self { inner, listeners: HashMap::new(), tools_changed, open: Some(open) }
    }
}

impl<Inner: Transport<RoleClient>> Transport<RoleClient> for Tap<Inner> {
    type Error = Inner::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &message
            && let Some(listener) = sent.request.extensions().get::<WantsProgress>()
            && let Some(token) = sent.request.get_meta().get_progress_token()
        {
            self.listeners.retain(|_, listener| listener.0.strong_count() > 0);
            self.listeners.insert(token, listener.clone());
        }
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.inner.receive().await;
        match &message {
            None => self.open = None,
            Some(JsonRpcMessage::Notification(heard)) => match &heard.notification {
                ServerNotification::ToolListChangedNotification(_) => self.tools_changed.notify_one(),
                ServerNotification::ProgressNotification(progress) => {
                    let told = &progress.params;
                    if let Some(sink) =
                        self.listeners.get(&told.progress_token).and_then(|listener| listener.0.upgrade())
                    {
                        sink(Progress {
                            done: told.progress,
                            total: told.total,
                            message: told.message.clone(),
                        });
                    }
                }
                _ => {}
            },
            Some(_) => {}
        }
        message
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        self.inner.close().await
    }
}
