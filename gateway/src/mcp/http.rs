//! `/mcp`: streamable HTTP. Each request is judged by its own key, and a session belongs to the key that opened it.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::response::Response;
use axum::routing::any;
use foldhash::HashMap;
use futures_util::StreamExt;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use reach_http::{ApiError, Authorized, HeldBody, Memory};
use reach_router::{Caller, Router};
use reach_schemas::gateway::Situation;
use reach_schemas::limits::MAX_VALUE_BYTES;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::{Client, InferredTraces, Server};
use crate::host::{Host, header_text};
use crate::mcp::bridge::CONNECTION_HEADER;

const MAX_SESSIONS_PER_KEY: usize = 10_000;
/// How long a session with no open stream is kept.
const SESSION_IDLE: Duration = Duration::from_secs(30 * 60);
const SESSION_HEADER: &str = "mcp-session-id";

/// The service of one key.
struct KeyService {
    service: StreamableHttpService<Server, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
}

struct KeyServices {
    router: Router,
    memory: Memory,
    by_key: Mutex<HashMap<String, Arc<KeyService>>>,
}

/// The route, which the gateway puts behind a key that can `call`.
pub(crate) fn routes<S>(router: &Router, memory: &Memory) -> axum::Router<S> {
    let services = KeyServices { router: router.clone(), memory: memory.clone(), by_key: Mutex::default() };
    axum::Router::new().route("/mcp", any(handle)).with_state(Arc::new(services))
}

impl KeyService {
    fn new(router: Router) -> Self {
        // The key is what keeps strangers out, under any host name. Pages of other sites are refused besides.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_allowed_origins(["http://localhost:*", "http://127.0.0.1:*", "http://[::1]:*"])
            .with_json_response(true)
            .with_sse_retry(None)
            .with_max_request_body_bytes(MAX_VALUE_BYTES)
            .with_cancellation_token(router.stopping());
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(SESSION_IDLE);
        // A client that lost a reply sends its call again, so streams need no event ids to resume from.
        sessions.session_config.sse_retry = None;
        let (sessions, traces) = (Arc::new(sessions), Arc::<InferredTraces>::default());
        let server = move || Ok(Server::new(router.clone(), traces.clone(), None));
        Self { service: StreamableHttpService::new(server, sessions.clone(), config), sessions }
    }
}

async fn handle(
    State(services): State<Arc<KeyServices>>,
    Extension(grant): Authorized,
    host: Host,
    request: Request,
) -> Result<Response, ApiError> {
    let (mut request, body) = request.into_parts();
    let open = || Arc::new(KeyService::new(services.router.clone()));
    let key_service = services.by_key.lock().entry(grant.name.clone()).or_insert_with(open).clone();
    let header = |name| header_text(&request.headers, name);
    let session = header(SESSION_HEADER)?;
    let is_sessionless = || request.headers.get("mcp-method").is_some_and(|method| method != "initialize");
    let may_open_session = request.method == Method::POST && session.is_none() && !is_sessionless();
    if may_open_session && key_service.sessions.sessions.read().await.len() >= MAX_SESSIONS_PER_KEY {
        return Err(ApiError::unavailable(format!(
            "this key has {MAX_SESSIONS_PER_KEY} MCP sessions open; end some"
        )));
    }
    if header("reach-agent")?.is_some_and(|claimed| claimed != grant.agent_id()) {
        return Err(ApiError::forbidden(format!("this key calls as the agent {}", grant.agent_id())));
    }
    let client = Client {
        caller: Caller::from(&*grant),
        situation: Situation {
            user: host.user,
            scene: header("reach-scene")?,
            role: header("reach-role")?,
            session_id: header("reach-session")?,
            trace_id: None,
        },
        options: host.options,
        connection: header(CONNECTION_HEADER)?.or(session),
        ..Client::default()
    };
    let HeldBody { bytes, share, .. } = HeldBody::read_calls(body, &services.memory).await?;
    let body = Body::from(reach_connectors::mcp::wire::wrap_call(bytes.into()));
    // Within a session rmcp goes on with a request whose connection has dropped, and does not say so.
    let connected = client.gone.clone().drop_guard();
    request.extensions.insert(Arc::new(client));
    let method = request.method.clone();
    let mut response = key_service.service.handle(Request::from_parts(request, body)).await;
    // The session has ended by now, and the Python client takes rmcp's 202 for a failure.
    if method == Method::DELETE && response.status().is_success() {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    if method == Method::GET {
        let closing = services.router.closing_streams().cancelled_owned();
        return Ok(response.map(|body| Body::from_stream(body.into_data_stream().take_until(closing))));
    }
    Ok(response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _until_the_body_is_dropped = (&connected, &share);
            frame
        }))
    }))
}
