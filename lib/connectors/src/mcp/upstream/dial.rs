//! Reaches one server: a child process, or streamable HTTP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;
use reach_policy::connector::{CommandConfig, McpConfig};
use reach_schemas::Object;
use reach_schemas::text::one_line;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::process::ChildStderr;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::poster::Poster;
use super::session::{Handshake, Session, SessionError};
use crate::environment::Environment;
use crate::http_client::{HttpClient, parse_header_name, parse_headers, parse_url};
use crate::mcp::wire;
use crate::process::{Launcher, Process};
use crate::{ConnectorError, Credential, Request, Secret, SetupError, header_value};

/// What package runners such as npx and uvx need to find their caches. None of them holds a secret.
const INHERITED: [&str; 6] = ["HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR"];
const MAX_LOG_LINE_BYTES: usize = 64 << 10;
const MAX_LAST_WORDS: usize = 600;
/// rmcp's own limit would queue the calls that the router has already let through.
pub const MAX_CONCURRENT_REQUESTS: usize = 1024;

/// A credential and its header. With none named, it goes where its own settings say.
type HeaderCredential = (Option<HeaderName>, Arc<Credential>);

pub(crate) enum Dialler {
    Program {
        launcher: Launcher,
        arguments: Vec<String>,
    },
    Http {
        url: String,
        headers: HashMap<HeaderName, HeaderValue>,
        credentials: Vec<HeaderCredential>,
        http: Arc<HttpClient>,
    },
}

impl Dialler {
    pub(crate) fn new(config: &McpConfig, environment: &Environment) -> Result<Self, SetupError> {
        match (config.command.split_first(), &config.url) {
            (Some(_), None) if config.credentials.is_some() || !config.headers.is_empty() => {
                Err(SetupError::HeadersOnCommand)
            }
            (Some((program, arguments)), None) => {
                let inherited =
                    INHERITED.iter().filter_map(|name| Some((name.to_string(), std::env::var(name).ok()?)));
                let env = inherited.chain(config.env.clone()).collect();
                let place = CommandConfig { cwd: config.cwd.clone(), env, secrets: config.secrets.clone() };
                let launcher =
                    Launcher::new(program, &place, &environment.credentials, &environment.config_dir)?;
                Ok(Self::Program { launcher, arguments: arguments.to_vec() })
            }
            (None, Some(_)) if !config.env.is_empty() => Err(SetupError::EnvOnUrl),
            (None, Some(url)) => Ok(Self::Http {
                url: parse_url(url)?.into(),
                headers: parse_headers(&config.headers)?
                    .iter()
                    .map(|(name, value)| (name.clone(), value.clone()))
                    .collect(),
                credentials: header_credentials(config, environment)?,
                http: environment.http.clone(),
            }),
            _ => Err(SetupError::EitherOr("command", "url")),
        }
    }

    pub(super) fn credentials(&self) -> Vec<&Arc<Credential>> {
        match self {
            Self::Program { launcher, .. } => launcher.credentials().collect(),
            Self::Http { credentials, .. } => credentials.iter().map(|(_, credential)| credential).collect(),
        }
    }

    /// Whether a token has been renewed or a secret rotated since the session began.
    pub(super) async fn has_newer_secrets(&self, session: &Session) -> bool {
        for (credential, used) in self.credentials().into_iter().zip(&session.secrets) {
            if credential.secret().await.is_ok_and(|now| now.expose() != used.expose()) {
                return true;
            }
        }
        false
    }

    /// `initialize` is tried first, since some older servers fall silent or crash on any other opening.
    pub(super) async fn connect(&self) -> Result<Session, SessionError> {
        match self.open(Handshake::Initialize).await {
            Err(failure) if failure.cause == Cause::Declined => {
                self.open(Handshake::Discover).await.map_err(|_| SessionError::NotOpened(failure.message))
            }
            opened => opened.map_err(|failure| SessionError::NotOpened(failure.message)),
        }
    }

    async fn open(&self, handshake: Handshake) -> Result<Session, Failure> {
        match self {
            Self::Program { launcher, arguments } => {
                let Process { child, group, stdin, stdout, stderr, secrets } =
                    launcher.start(arguments, Vec::new(), Request::new(&Object::new())).await?;
                let last_words = Arc::<Mutex<String>>::default();
                let listening = tokio::spawn(follow_log(stderr, secrets.clone(), last_words.clone()));
                let transport = AsyncRwTransport::new_client(wire::readable(stdout), wire::unwrapping(stdin));
                let opened = Session::open(transport, handshake, secrets, Some((child, group))).await;
                let Err(mut failure) = opened else { return opened };
                tokio::time::timeout(Duration::from_secs(1), listening).await.ok();
                if let words @ [_, ..] = last_words.lock().as_bytes() {
                    failure.message += &format!("; it said:{}", String::from_utf8_lossy(words));
                }
                Err(failure)
            }
            Self::Http { url, headers, credentials, http } => {
                let (mut headers, mut secrets) = (headers.clone(), Vec::new());
                for (name, credential) in credentials {
                    let secret = credential.secret().await?;
                    headers.extend([match name {
                        Some(name) => (name.clone(), header_value(secret.expose())?),
                        None => secret.header()?,
                    }]);
                    secrets.push(secret);
                }
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers)
                    .max_concurrent_requests(MAX_CONCURRENT_REQUESTS);
                let transport =
                    StreamableHttpClientTransport::with_client(Poster(http.get()?.clone()), config);
                let opened = Session::open(transport, handshake, secrets.clone(), None).await;
                // A token that was revoked would otherwise be sent until it expired.
                if opened.as_ref().is_err_and(|failure| failure.cause == Cause::Unauthorised) {
                    for ((_, credential), secret) in credentials.iter().zip(&secrets) {
                        credential.forget(secret, Request::new(&Object::new())).await;
                    }
                }
                opened
            }
        }
    }
}

fn header_credentials(
    config: &McpConfig,
    environment: &Environment,
) -> Result<Vec<HeaderCredential>, SetupError> {
    let own = config.credentials.iter().map(|alias| Ok((None, environment.credentials.get(alias)?)));
    let named = config.secrets.iter();
    own.chain(
        named.map(|(name, alias)| Ok((Some(parse_header_name(name)?), environment.credentials.get(alias)?))),
    )
    .collect()
}

/// Why a session did not open.
pub(super) struct Failure {
    pub(super) message: String,
    pub(super) cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Unreached,
    /// The server refused the credential.
    Unauthorised,
    /// The server is there, and refused this way of opening.
    Declined,
}

impl From<ConnectorError> for Failure {
    fn from(error: ConnectorError) -> Self {
        Self { message: error.message, cause: Cause::Unreached }
    }
}

/// Drains a server's standard error into the debug log, and keeps its end, which says why a start failed.
async fn follow_log(stderr: ChildStderr, secrets: Vec<Secret>, last_words: Arc<Mutex<String>>) {
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LOG_LINE_BYTES);
    let mut lines = FramedRead::new(stderr, codec);
    while let Some(Ok(line)) = lines.next().await {
        let line = Secret::mask_all(&secrets, String::from_utf8_lossy(&line));
        let line = one_line(&line, MAX_LAST_WORDS / 2);
        tracing::debug!("an MCP server says: {line}");
        let mut words = last_words.lock();
        words.extend([" ", &line]);
        let excess = words.ceil_char_boundary(words.len().saturating_sub(MAX_LAST_WORDS));
        words.drain(..excess);
    }
    // A line was over the limit. The pipe must still be emptied, or the server would block.
    tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::sink()).await.ok();
}
