//! Tools that are work put on a NATS JetStream stream. The result comes later, by a callback or a poll.

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use async_nats::connection::State;
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::{Client, ConnectOptions, ServerAddr, jetstream};
use async_trait::async_trait;
use reach_policy::Tool;
use reach_policy::connector::ServerConfig;
use reach_schemas::json::exact;
use serde_json::json;

use super::field_map::FieldMap;
use super::shared::Shared;
use super::template::Template;
use super::{Connector, ConnectorError, Credential, Reply, Request, SetupError};
use crate::environment::Environment;

/// The open connections, by their configuration.
pub(super) type Servers = Shared<ServerConfig, Server>;

/// One connection, which the tools of a connector share.
pub(super) struct Server {
    addresses: Vec<ServerAddr>,
    connection: tokio::sync::Mutex<Option<(Client, jetstream::Context)>>,
}

pub(super) struct Nats {
    server: Arc<Server>,
    credential: Option<Arc<Credential>>,
    tool: String,
    subject: Template,
    map: FieldMap,
}

impl Nats {
    pub(super) fn new(
        tool: &Tool,
        config: &ServerConfig,
        environment: &Environment,
        servers: &Servers,
    ) -> Result<Self, SetupError> {
        let address = |url: &str| {
            let address =
                url.trim().parse::<ServerAddr>().map_err(|error| SetupError::ServerUrl(error.to_string()))?;
            // NATS's own tools take a token in the place of a user's name.
            if address.has_user_pass() || address.password().is_some() {
                return Err(SetupError::InlineLogin);
            }
            Ok(address)
        };
        let server = servers.get_or_make(config.clone(), || {
            let addresses = config.url.split(',').map(address).collect::<Result<_, _>>()?;
            Ok(Arc::new(Server { addresses, connection: Default::default() }))
        })?;
        let subject = tool.spec().subject.as_deref().ok_or(SetupError::Missing("a `subject`"))?;
        Ok(Self {
            server,
            credential: environment.credentials.optional(config.credentials.as_ref())?,
            tool: tool.name().to_owned(),
            subject: Template::parse(subject, &tool.argument_names())?,
            map: FieldMap::new(&tool.spec().map)?,
        })
    }

    /// A client that has lost its server is replaced, since it would keep a message and send it at any later time.
    async fn context(&self) -> Result<jetstream::Context, ConnectorError> {
        let mut connection = self.server.connection.lock().await;
        connection.take_if(|(client, _)| client.connection_state() != State::Connected);
        if let Some((_, context)) = &*connection {
            return Ok(context.clone());
        }
        let mut options = ConnectOptions::new().name("agent-reach").max_reconnects(1);
        if let Some(credential) = &self.credential {
            let secret = credential.secret().await?;
            options = match secret.username() {
                Some(username) => options.user_and_password(username.to_owned(), secret.expose().to_owned()),
                None => options.token(secret.expose().to_owned()),
            };
        }
        let client = options.connect(self.server.addresses.as_slice()).await;
        let client =
            client.map_err(|error| ConnectorError::not_sent(format!("cannot reach NATS: {error}")))?;
        Ok(connection.insert((client.clone(), jetstream::new(client))).1.clone())
    }
}

#[async_trait]
impl Connector for Nats {
    fn kind(&self) -> &'static str {
        "nats"
    }

    async fn call(&self, request: Request<'_>) -> Result<Reply, ConnectorError> {
        let subject = self.subject.render(request.args_to_send(), write_subject_token)?;
        let work = json!({
            "action_id": request.action_id,
            "trace_id": request.trace_id,
            "tool": self.tool,
            "agent_id": request.agent_id,
            "user_id": request.user_id,
            "args": self.map.outward_args(request.args_to_send())?,
            "callback": request.callback.map(|callback| json!({"url": callback.url, "token": callback.token})),
        });
        let mut message = PublishMessage::build().payload(exact::to_json(&work).to_string().into());
        for (name, value) in request.onward_headers() {
            message = message.header(name, value);
        }
        // The stream drops a second attempt at the same action. The span id is its hash, so it fits a header.
        let context = request.onward_context();
        message = message.message_id(format!("{}-{}", context.trace_id(), context.span_id()));

        let explain = |error| publish_error(&error, &subject);
        let mut stream = self.context().await?;
        // The client's own five seconds would make an unknown outcome of a stream that is only slow.
        if let Some(deadline) = request.deadline {
            stream.set_timeout(deadline.saturating_duration_since(Instant::now()));
        }
        let sent = stream.send_publish(subject.clone(), message).await.map_err(explain)?;
        let stored = sent.await.map_err(explain)?;
        Ok(Reply::Pending(
            json!({"action_id": request.action_id, "stream": stored.stream, "sequence": stored.sequence})
                .into(),
        ))
    }

    async fn probe(&self) -> Result<(), ConnectorError> {
        let account = self.context().await?.query_account().await;
        account.map(drop).map_err(|error| ConnectorError::not_sent(format!("JetStream: {error}")))
    }
}

fn write_subject_token(subject: &mut String, value: &str) -> Result<(), &'static str> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
    if value.is_empty() || value.len() > 255 || !value.chars().all(is_plain) {
        return Err("must be 1 to 255 letters, digits, `_` or `-`");
    }
    subject.push_str(value);
    Ok(())
}

fn publish_error(error: &PublishError, subject: &str) -> ConnectorError {
    let refusal = error.source().and_then(|cause| cause.downcast_ref::<jetstream::Error>());
    // A conflict means that a cluster is still storing an earlier attempt at this very message.
    let stream_refused =
        refusal.is_some_and(|refusal| refusal.error_code() != ErrorCode::STREAM_DUPLICATE_MESSAGE_CONFLICT);
    match error.kind() {
        PublishErrorKind::MaxPayloadExceeded => ConnectorError::invalid(error),
        PublishErrorKind::StreamNotFound => {
            ConnectorError::not_sent(format!("no JetStream stream takes {subject}"))
        }
        _ if stream_refused => ConnectorError::not_sent(error),
        _ => ConnectorError::unknown(format!("JetStream did not confirm the message: {error}")),
    }
}
