//! MCP on standard input and output, passed on to a gateway's `/mcp`. Nothing is decided here.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::{HeaderName, HeaderValue};
use reach_connectors::ConnectorError;
use reach_connectors::http_client;
use reach_connectors::mcp::{MAX_CONCURRENT_REQUESTS, http_failure};
use reach_schemas::gateway::Situation;
use reach_schemas::ids::new_id;
use rmcp::model::{
    ClientCapabilities, ClientJsonRpcMessage, ClientRequest, DiscoverRequest, GetMeta, JsonRpcMessage,
    ProtocolVersion, RequestId, RequestMetaObject,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use rmcp::{ErrorData, RoleServer};

use super::McpError;
use super::stdio::until_client_leaves;

/// Names one bridge, so that its calls make a trace of their own though others share its key.
pub(super) const CONNECTION_HEADER: &str = "reach-connection";
/// How long replies are still passed on after the client has closed its input.
const DRAIN_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

type Gateway = StreamableHttpClientTransport<reqwest::Client>;

/// A gateway, and who calls it.
pub struct Bridge {
    /// The gateway's address, without `/mcp`.
    pub url: String,
    /// A key that can `call`. It says who the agent is.
    pub key: String,
    /// The agent that the key is expected to call as.
    pub agent: Option<String>,
    /// The role, user, scene and session to call in.
    pub situation: Situation,
}

/// Passes messages both ways until the client leaves. It fails at once if the gateway refuses the key.
pub async fn bridge_stdio(bridge: Bridge) -> Result<(), McpError> {
    let mut gateway =
        connect(&bridge).await.map_err(|why| McpError(format!("the gateway at REACH_URL: {why}")))?;
    let finished = until_client_leaves(pass_messages(&mut gateway)).await;
    gateway.close().await.ok();
    finished
}

async fn connect(Bridge { url, key, agent, situation }: &Bridge) -> Result<Gateway, ConnectorError> {
    let connection = Some(new_id());
    let headers = [
        ("reach-agent", agent),
        ("reach-role", &situation.role),
        ("reach-user", &situation.user),
        ("reach-scene", &situation.scene),
        ("reach-session", &situation.session_id),
        (CONNECTION_HEADER, &connection),
    ];
    let headers = headers.into_iter().filter_map(|(name, value)| {
        let value = HeaderValue::from_str(value.as_ref()?)
            .map_err(|_| ConnectorError::invalid(format!("{name} must be one line")));
        Some(value.map(|value| (HeaderName::from_static(name), value)))
    });
    let url = http_client::parse_url(&format!("{}/mcp", url.trim_end_matches('/')))
        .map_err(ConnectorError::invalid)?;
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .auth_header(key)
        .custom_headers(headers.collect::<Result<_, _>>()?)
        .max_concurrent_requests(MAX_CONCURRENT_REQUESTS);
    let mut gateway =
        Gateway::with_client(http_client::builder().build().map_err(ConnectorError::not_sent)?, config);

    let mut discover = ClientRequest::DiscoverRequest(DiscoverRequest::new(Default::default()));
    *discover.get_meta_mut() = RequestMetaObject::with_client_context(
        ProtocolVersion::LATEST,
        reach_connectors::mcp::implementation(),
        ClientCapabilities::default(),
    );
    let greeting = ClientJsonRpcMessage::request(discover, RequestId::String("reach-bridge".into()));
    gateway.send(greeting).await.map_err(http_failure)?;
    match gateway.receive().await {
        Some(JsonRpcMessage::Response(_)) => Ok(gateway),
        _ => Err(ConnectorError::failed("it does not answer as an MCP server")),
    }
}

async fn pass_messages(gateway: &mut Gateway) -> Result<(), McpError> {
    let (input, output) = rmcp::transport::io::stdio_pipes();
    // Long numbers stay wrapped on the way to the gateway, which takes them so too.
    let mut client = AsyncRwTransport::<RoleServer, _, _>::new_server(
        reach_connectors::mcp::wire::wrapping(input),
        output,
    );
    let mut posts = FuturesUnordered::new();
    // A request that the client cancelled is never answered, so this count may stay high: the deadline ends the wait.
    let (mut unanswered, mut deadline) = (0_usize, None);
    while deadline.is_none() || unanswered > 0 {
        let reply = tokio::select! {
            biased;
            reply = gateway.receive() => reply.ok_or_else(|| McpError("the connection to the gateway has ended".into()))?,
            Some((id, posted)) = posts.next() => match (id, posted) {
                (Some(id), Err(error)) => {
                    let why = format!("the gateway: {}", http_failure(error));
                    JsonRpcMessage::error(ErrorData::internal_error(why, None), Some(id))
                }
                _ => continue,
            },
            message = client.receive(), if deadline.is_none() && posts.len() < MAX_CONCURRENT_REQUESTS => {
                let Some(message) = message else {
                    deadline = Some(tokio::time::Instant::now() + DRAIN_TIMEOUT);
                    continue;
                };
                let id = if let JsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
                let is_subscription = matches!(&message, JsonRpcMessage::Request(sent)
                    if matches!(sent.request, ClientRequest::SubscriptionsListenRequest(_)));
                unanswered += usize::from(id.is_some() && !is_subscription);
                let posting = gateway.send(message);
                posts.push(async move { (id, posting.await) });
                continue;
            }
            Some(()) = async { tokio::time::sleep_until(deadline?).await; Some(()) } => break,
        };
        if matches!(reply, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) {
            unanswered = unanswered.saturating_sub(1);
        }
        client.send(reply).await.map_err(|error| McpError(format!("cannot write to the client: {error}")))?;
    }
    Ok(())
}
