//! OAuth 2 access tokens: client credentials (RFC 6749) and token exchange (RFC 8693).
//!
//! An exchanged token is kept for one agent and one user, and is never sent for any other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, StatusCode};
use parking_lot::Mutex;
use reach_schemas::Json;
use reach_schemas::text::one_line;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use url::Url;
use url::form_urlencoded::byte_serialize;

use super::Secret;
use crate::http_client::{HttpClient, parse_url, read_body, retry_after, transport_error};
use crate::{ConnectorError, Request, SetupError};

const MAX_CACHED_TOKENS: usize = 10_000;
/// Types of token that need a proof with each request, or give no access. Issuers spell "bearer" in many ways.
const NOT_BEARER: [&str; 4] = ["dpop", "pop", "mac", "n_a"];
const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a token is kept when its issuer does not say.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(300);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const ACCESS_TOKEN_TYPE: &str = "urn:ietf:params:oauth:token-type:access_token";

/// An OAuth 2 client.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuthConfig {
    /// The issuer's token endpoint.
    pub token_url: String,
    /// The client's id.
    pub client_id: String,
    /// Whose token to ask for.
    #[serde(default)]
    pub grant: GrantType,
    /// How the client proves itself.
    #[serde(default)]
    pub client_auth: ClientAuth,
    /// The scopes to ask for, with spaces between.
    pub scope: Option<String>,
    /// The service that the token is for, by name.
    pub audience: Option<String>,
    /// The service that the token is for, by URL.
    pub resource: Option<String>,
    /// What kind of token the host passes on for the user; by default an access token.
    pub subject_token_type: Option<String>,
}

/// Whose token an OAuth 2 client asks for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GrantType {
    /// Its own.
    #[default]
    ClientCredentials,
    /// The user's, in exchange for the token that the host passes on.
    TokenExchange,
}

/// How an OAuth 2 client proves itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientAuth {
    /// With HTTP Basic.
    #[default]
    Basic,
    /// With `client_id` and `client_secret` in the form.
    Body,
}

/// The agent and the user. The client's own token has neither.
type TokenOwner = Option<(String, String)>;
/// Held while a token is fetched, so that calls which arrive together ask once.
type Slot = Arc<tokio::sync::Mutex<Option<Token>>>;

struct Token {
    secret: Secret,
    renew_at: Instant,
    /// The hash of the user's token that this one was exchanged for.
    subject: Option<[u8; 32]>,
}

#[derive(Deserialize)]
struct Issued {
    access_token: String,
    token_type: Option<String>,
    /// A number, which some issuers put in quotes.
    expires_in: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    error: String,
    error_description: String,
}

pub(super) struct OAuth {
    config: OAuthConfig,
    token_url: Url,
    http: Arc<HttpClient>,
    slots: Mutex<HashMap<TokenOwner, Slot>>,
}

impl OAuth {
    pub(super) fn new(config: &OAuthConfig, http: Arc<HttpClient>) -> Result<Self, SetupError> {
        let token_url = parse_url(&config.token_url)?;
        Ok(Self { config: config.clone(), token_url, http, slots: Mutex::default() })
    }

    pub(super) async fn token(
        &self,
        client_secret: &Secret,
        request: Request<'_>,
        header: Option<&HeaderName>,
    ) -> Result<Secret, ConnectorError> {
        let exchanges = self.config.grant == GrantType::TokenExchange;
        let user_token = request.user_token.filter(|_| exchanges);
        let subject = user_token.map(|token| Sha256::digest(token).into());
        let slot = self.slot(request)?;
        let mut slot = slot.lock().await;
        // A poll, or a call that waited for approval, comes without the user's token.
        if let Some(token) = &*slot
            && Instant::now() < token.renew_at
            && (subject.is_none() || subject == token.subject)
        {
            return Ok(token.secret.clone());
        }
        if exchanges && user_token.is_none() {
            let way_out = "it acts as the user, so the host must send that user's token in Reach-User-Token";
            return Err(ConnectorError::invalid(way_out));
        }
        let issued = self.fetch(client_secret, user_token).await?;
        if let Some(kind) =
            issued.token_type.filter(|kind| NOT_BEARER.contains(&kind.to_lowercase().as_str()))
        {
            let why = format!(
                "the token endpoint sent a token of type {kind}; set the client up for bearer tokens"
            );
            return Err(ConnectorError::not_sent(why).lasting());
        }
        let seconds = issued.expires_in.and_then(|seconds| seconds.to_text().parse().ok());
        let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let renew_at = Instant::now() + lifetime.unwrap_or(DEFAULT_LIFETIME).min(MAX_LIFETIME).mul_f64(0.9);
        let secret = Secret::new(&issued.access_token, None, header);
        *slot = Some(Token { secret: secret.clone(), renew_at, subject });
        Ok(secret)
    }

    pub(super) async fn forget(&self, refused: &Secret, request: Request<'_>) {
        if let Ok(slot) = self.slot(request) {
            slot.lock().await.take_if(|token| token.secret.expose() == refused.expose());
        }
    }

    fn slot(&self, request: Request<'_>) -> Result<Slot, ConnectorError> {
        let owner = match (self.config.grant, request.user_id) {
            (GrantType::ClientCredentials, _) => None,
            (GrantType::TokenExchange, Some(user)) => Some((request.agent_id.to_owned(), user.to_owned())),
            (GrantType::TokenExchange, None) => {
                return Err(ConnectorError::invalid("it acts as the user, and this call names none"));
            }
        };
        let mut slots = self.slots.lock();
        if slots.len() >= MAX_CACHED_TOKENS && !slots.contains_key(&owner) {
            // Any half will do: a token that is dropped is only fetched again.
            let mut keep = false;
            slots.retain(|_, _| {
                keep = !keep;
                keep
            });
        }
        Ok(slots.entry(owner).or_default().clone())
    }

    async fn fetch(
        &self,
        client_secret: &Secret,
        user_token: Option<&str>,
    ) -> Result<Issued, ConnectorError> {
        // However the token request fails, the tool's request has not been sent.
        let unreachable = |error: ConnectorError| ConnectorError::not_sent(error.message);
        let sent = self.token_request(client_secret, user_token)?.send().await;
        let mut response = sent.map_err(transport_error).map_err(unreachable)?;
        let body = read_body(&mut response).await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            let no_token = |_| ConnectorError::not_sent("the token endpoint sent no access_token").lasting();
            return serde_json::from_slice(&body).map_err(no_token);
        }
        let refusal: Refusal = serde_json::from_slice(&body).unwrap_or_default();
        let reason = client_secret.mask(format!("{} {}", refusal.error, refusal.error_description));
        let reason = Secret::new(user_token.unwrap_or_default(), None, None).mask(reason);
        let message = format!("the token endpoint answered {status}: {}", one_line(&reason, 300));
        Err(if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            ConnectorError {
                retry_after: retry_after(response.headers()),
                ..ConnectorError::not_sent(message)
            }
        } else if user_token.is_some() && refusal.error != "invalid_client" {
            // One user's stale token must not open the breaker for all.
            ConnectorError::invalid(message)
        } else {
            ConnectorError::not_sent(message).lasting()
        })
    }

    fn token_request(
        &self,
        client_secret: &Secret,
        user_token: Option<&str>,
    ) -> Result<reqwest::RequestBuilder, ConnectorError> {
        let config = &self.config;
        let mut form = match user_token {
            None => vec![("grant_type", "client_credentials")],
            Some(token) => vec![
                ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                ("subject_token", token),
                ("subject_token_type", config.subject_token_type.as_deref().unwrap_or(ACCESS_TOKEN_TYPE)),
            ],
        };
        let wishes =
            [("scope", &config.scope), ("audience", &config.audience), ("resource", &config.resource)];
        form.extend(wishes.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))));
        let mut post = self.http.get()?.post(self.token_url.clone()).timeout(TOKEN_TIMEOUT);
        match config.client_auth {
            ClientAuth::Basic => {
                let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                post = post.basic_auth(encoded(&config.client_id), Some(encoded(client_secret.expose())));
            }
            ClientAuth::Body => {
                form.extend([
                    ("client_id", config.client_id.as_str()),
                    ("client_secret", client_secret.expose()),
                ]);
            }
        }
        Ok(post.header(http::header::ACCEPT, "application/json").form(&form))
    }
}
