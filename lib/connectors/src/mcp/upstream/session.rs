//! One open connection to a server.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam, ClientCapabilities,
    ClientConfig, ClientRequest, ErrorCode, GetExtensions, ProtocolVersion, RequestId, RequestMetaObject,
    ServerResult, SubscriptionFilter, Tool,
};
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt, PeerRequestOptions,
    RunningService,
};
use rmcp::transport::Transport;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::process::Child;
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::dial::{Cause, Dialler, Failure};
use super::faults::{transport_failure, unauthorised};
use super::tap::{Tap, WantsProgress};
use crate::output::too_large;
use crate::process::ProcessGroup;
use crate::{ConnectorError, Fault, Progress, ProgressSink, Request, Secret, SetupError};

/// Long enough for a package runner to fetch the server first.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a program has to end by itself once its input is closed.
const EXIT_GRACE: Duration = Duration::from_secs(2);
const MAX_PAGES: usize = 1000;
const MAX_TOOLS: usize = 10_000;

/// Why a server cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SessionError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("{0}")]
    NotOpened(String),
    #[error("it did not list its tools: {0}")]
    NotListed(ConnectorError),
    #[error("it did not list its tools in time")]
    ListTimeout,
    #[error("it lists over {MAX_TOOLS} tools")]
    TooManyTools,
    #[error("it ended ({status})")]
    Exited { status: String },
    #[error("it closed the connection")]
    Closed,
}

#[derive(Clone, Copy)]
pub(super) enum Handshake {
    /// Revisions up to 2025-11-25.
    Initialize,
    /// The revisions that have no sessions.
    Discover,
}

pub(super) struct Session {
    client: RunningService<RoleClient, ClientConfig>,
    process: Mutex<Option<(Child, ProcessGroup)>>,
    pub(super) secrets: Vec<Secret>,
    /// The server has announced a change, or a call has found reason to check on it.
    pub(super) recheck: Arc<Notify>,
    pub(super) ended: CancellationToken,
}

impl Session {
    pub(super) async fn open(
        transport: impl Transport<RoleClient> + 'static,
        handshake: Handshake,
        secrets: Vec<Secret>,
        process: Option<(Child, ProcessGroup)>,
    ) -> Result<Self, Failure> {
        let (recheck, ended) = (Arc::new(Notify::new()), CancellationToken::new());
        let transport = Tap::new(transport, recheck.clone(), ended.clone().drop_guard());
        let client = ClientConfig::new(ClientCapabilities::default(), crate::mcp::implementation());
        let (client, lifecycle) = match handshake {
            Handshake::Initialize => (
                client.with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE),
                ClientLifecycleMode::Initialize,
            ),
            Handshake::Discover => {
                (client, ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] })
            }
        };
        let opened = timeout(START_TIMEOUT, client.serve_with_lifecycle(transport, lifecycle)).await;
        let opened = opened.map_err(|_| ConnectorError::not_sent("it did not answer"))?;
        let client = opened.map_err(|error| {
            let (message, cause) = match error {
                ClientInitializeError::ConnectionClosed(_) => {
                    ("it ended before it answered".to_owned(), Cause::Unreached)
                }
                ClientInitializeError::TransportError { error, .. } => {
                    let error = transport_failure(error);
                    let cause = match error.fault {
                        _ if error == unauthorised() => Cause::Unauthorised,
                        Fault::NotSent => Cause::Unreached,
                        _ if process.is_some() => Cause::Unreached,
                        _ => Cause::Declined,
                    };
                    (error.message, cause)
                }
                other => (other.to_string(), Cause::Declined),
            };
            Failure { message: Secret::mask_all(&secrets, message).into_owned(), cause }
        })?;
        client.set_response_cache_config(ClientCacheConfig::disabled()).await;
        if matches!(handshake, Handshake::Discover) {
            tokio::spawn(ended.clone().run_until_cancelled_owned(subscribe(client.peer().clone())));
        }
        Ok(Self { client, process: Mutex::new(process), secrets, recheck, ended })
    }

    /// Every page of its tools. `None` if it is too busy to say.
    pub(super) async fn list(&self) -> Result<Option<Vec<Tool>>, SessionError> {
        match timeout(LIST_TIMEOUT, self.client.list_all_tools_with_max_pages(MAX_PAGES)).await {
            Err(_) => Ok(None),
            Ok(Ok(tools)) if tools.items.len() > MAX_TOOLS => Err(SessionError::TooManyTools),
            Ok(Ok(tools)) => Ok(Some(tools.items)),
            Ok(Err(error)) => Err(SessionError::NotListed(self.explain(error))),
        }
    }

    pub(super) async fn call(
        &self,
        name: &str,
        request: Request<'_>,
    ) -> Result<CallToolResult, ConnectorError> {
        let params =
            CallToolRequestParams::new(name.to_owned()).with_arguments(request.args_to_send().clone());
        let mut call = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let listener = request.progress.map(|sink| Arc::new(self.masking(sink.clone())));
        if let Some(listener) = &listener {
            call.extensions_mut().insert(WantsProgress(Arc::downgrade(listener)));
        }
        let options = PeerRequestOptions::no_options().with_meta(meta_of(request));
        let sent = self.client.send_cancellable_request(call, options).await;
        let sent = sent.map_err(|_| ConnectorError::not_sent("the MCP server has just stopped"))?;
        let mut unanswered = CancelOnDrop(Some((self.client.peer().clone(), sent.id.clone())));
        let answer = sent.await_response().await;
        unanswered.0 = None;
        match answer {
            Ok(ServerResult::CallToolResult(result)) => Ok(result),
            Ok(ServerResult::InputRequiredResult(_)) => Err(ConnectorError::reported(
                "the tool wants to ask its caller something, which is not passed on",
            )),
            Ok(_) => Err(ConnectorError::unknown("the MCP server's answer is not a tool's result").lasting()),
            Err(error) => {
                if !matches!(error, ServiceError::McpError(_)) {
                    self.recheck.notify_one();
                }
                Err(self.explain(error))
            }
        }
    }

    fn masking(&self, sink: ProgressSink) -> ProgressSink {
        let secrets = self.secrets.clone();
        Arc::new(move |progress: Progress| {
            let message = progress.message.map(|message| Secret::mask_all(&secrets, message).into_owned());
            sink(Progress { message, ..progress });
        })
    }

    fn explain(&self, error: ServiceError) -> ConnectorError {
        const REFUSALS: [ErrorCode; 3] =
            [ErrorCode::INVALID_PARAMS, ErrorCode::INVALID_REQUEST, ErrorCode::METHOD_NOT_FOUND];
        let error = match error {
            ServiceError::McpError(error) if REFUSALS.contains(&error.code) => {
                ConnectorError::rejected(error.message)
            }
            // Many servers answer so whenever a tool throws, a missing file included.
            ServiceError::McpError(error) => ConnectorError::reported(error.message),
            ServiceError::ResponseTooLarge { .. } => too_large(),
            ServiceError::TransportSend(error) => transport_failure(error),
            ServiceError::TransportClosed => {
                ConnectorError::unknown("the MCP server stopped before it answered")
            }
            other => ConnectorError::unknown(other),
        };
        ConnectorError { message: Secret::mask_all(&self.secrets, error.message).into_owned(), ..error }
    }

    /// Resolves when the program has ended, and ends any child of its own, which would keep its pipes open.
    pub(super) async fn exited(&self) -> String {
        let mut process = self.process.lock().await;
        let Some((child, _)) = process.as_mut() else { return std::future::pending().await };
        let status = child.wait().await;
        *process = None;
        status.map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    /// Closes the connection, and ends the program if that does not.
    pub(super) async fn close(&self) {
        self.client.cancellation_token().cancel();
        let process = self.process.lock().await.take();
        match process {
            Some((mut child, _group)) => timeout(EXIT_GRACE, child.wait()).await.is_ok(),
            None => timeout(EXIT_GRACE, self.ended.cancelled()).await.is_ok(),
        };
    }
}

/// Starts a server only to learn its tools.
pub(crate) async fn list_once(dialler: &Dialler) -> Result<Vec<Tool>, SessionError> {
    let session = dialler.connect().await?;
    let tools = session.list().await;
    session.close().await;
    tools?.ok_or(SessionError::ListTimeout)
}

/// Without sessions, changes are announced only to those who ask. The tap sees them; here they are just taken.
async fn subscribe(server: Peer<RoleClient>) {
    let wanted = SubscriptionFilter::builder().tools_list_changed().build();
    if let Ok(mut subscription) = server.listen(wanted).await {
        while let Ok(Some(_)) = subscription.next().await {}
    }
}

fn meta_of(request: Request<'_>) -> RequestMetaObject {
    let (mut meta, context) = (RequestMetaObject::new(), request.onward_context());
    meta.set_traceparent(context.traceparent());
    if let Some(state) = context.tracestate() {
        meta.set_tracestate(state);
    }
    if let Some(key) = request.idempotency_key {
        meta.insert("reach/idempotency_key".to_owned(), key.into());
    }
    meta
}

/// Tells the server to stop work on a request that nobody waits for any more.
struct CancelOnDrop(Option<(Peer<RoleClient>, RequestId)>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some((server, id)), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                server.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await
            });
        }
    }
}
