//! A client of OpenAI-compatible and Anthropic chat endpoints.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::Retryable;
use http::header::AUTHORIZATION;
use http::{HeaderName, StatusCode};
use reach_connectors::backoff;
use reach_connectors::{ConnectorError, Credential, Credentials, http_client};
use reach_policy::Tool;
use reach_schemas::json::exact;
use reach_schemas::text::one_line;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Format, Turn, tool_list};

const DEFAULT_MAX_TOKENS: u32 = 4096;
const DEFAULT_TIMEOUT_MS: u64 = 300_000;
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// The protocol that a model's endpoint speaks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    /// Chat Completions: OpenAI, llama.cpp, vLLM, Ollama and others.
    #[default]
    OpenAi,
    /// Anthropic's Messages.
    Anthropic,
}

/// A model, and where it is served.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    /// The protocol.
    #[serde(default)]
    pub api: Api,
    /// The API's address, such as `https://api.openai.com/v1` or `https://api.anthropic.com`.
    pub url: String,
    /// The model's name.
    pub model: String,
    /// The alias of its key.
    pub credentials: Option<String>,
    /// The most tokens of one reply. Anthropic needs a figure, and gets 4096 by default.
    pub max_tokens: Option<u32>,
    /// How long one reply may take; five minutes by default.
    pub timeout_ms: Option<u64>,
}

/// Why a model gave no turn.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct ChatError {
    message: String,
    status: Option<StatusCode>,
    retry_after: Option<Duration>,
}

impl From<String> for ChatError {
    fn from(message: String) -> Self {
        Self { message, status: None, retry_after: None }
    }
}

impl From<ConnectorError> for ChatError {
    fn from(error: ConnectorError) -> Self {
        error.message.into()
    }
}

/// Asks one model for its next turn, at temperature 0.
pub struct Chat {
    settings: ModelSettings,
    endpoint: Url,
    credential: Option<Arc<Credential>>,
    http: http_client::HttpClient,
    /// Newer models refuse any temperature but their own, which is learnt from the first refusal.
    takes_temperature: AtomicBool,
}

impl Chat {
    /// Checks the settings. Nothing is sent yet.
    pub fn new(settings: &ModelSettings, credentials: &Credentials) -> Result<Self, ChatError> {
        let route = if settings.api == Api::OpenAi { "/chat/completions" } else { "/messages" };
        let endpoint =
            http_client::api_url(&settings.url, route).map_err(|problem| format!("the model: {problem}"))?;
        let credential =
            credentials.optional(settings.credentials.as_ref()).map_err(|error| error.to_string())?;
        Ok(Self {
            settings: settings.clone(),
            endpoint,
            credential,
            http: http_client::HttpClient::new(),
            takes_temperature: AtomicBool::new(true),
        })
    }

    /// Puts one request to the model, which may answer with calls to these tools. None is made.
    pub async fn choose(&self, system: &str, request: &str, tools: &[Arc<Tool>]) -> Result<Turn, ChatError> {
        self.next_turn(system, &[json!({"role": "user", "content": request})], tools, true).await
    }

    /// The model's name.
    pub fn model(&self) -> &str {
        &self.settings.model
    }

    /// The format of its messages.
    pub fn format(&self) -> Format {
        if self.settings.api == Api::OpenAi { Format::OpenAi } else { Format::Anthropic }
    }

    /// Asks for the turn that follows these messages. Without `may_call`, the model must answer in words.
    pub async fn next_turn(
        &self,
        system: &str,
        messages: &[Value],
        tools: &[Arc<Tool>],
        may_call: bool,
    ) -> Result<Turn, ChatError> {
        let mut reply = self.send_with_retries(&self.body(system, messages, tools, may_call)).await;
        let is_about_temperature = |error: &ChatError| {
            error.status == Some(StatusCode::BAD_REQUEST) && error.message.contains("temperature")
        };
        if reply.as_ref().is_err_and(is_about_temperature) {
            self.takes_temperature.store(false, Ordering::Relaxed);
            reply = self.send_with_retries(&self.body(system, messages, tools, may_call)).await;
        }
        Turn::read(self.format(), &reply?).map_err(|error| format!("the model's reply: {error}").into())
    }

    fn body(&self, system: &str, messages: &[Value], tools: &[Arc<Tool>], may_call: bool) -> Value {
        let ModelSettings { api, model, max_tokens, .. } = &self.settings;
        let mut body = json!({"model": model});
        if self.takes_temperature.load(Ordering::Relaxed) {
            body["temperature"] = 0.into();
        }
        let no_calls = match api {
            Api::OpenAi => {
                let opening = json!({"role": "system", "content": system});
                body["messages"] = [opening].into_iter().chain(messages.iter().cloned()).collect();
                if let Some(limit) = max_tokens {
                    body["max_completion_tokens"] = json!(limit);
                }
                json!("none")
            }
            Api::Anthropic => {
                body["system"] = system.into();
                body["messages"] = messages.into();
                body["max_tokens"] = max_tokens.unwrap_or(DEFAULT_MAX_TOKENS).into();
                json!({"type": "none"})
            }
        };
        if !tools.is_empty() {
            body["tools"] = tool_list(self.format(), tools);
            if !may_call {
                body["tool_choice"] = no_calls;
            }
        }
        body
    }

    async fn send_with_retries(&self, body: &Value) -> Result<Value, ChatError> {
        let is_busy =
            |status: StatusCode| status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
        (|| self.send(body))
            .retry(backoff(Duration::from_secs(1), 2))
            .when(|error| error.status.is_some_and(is_busy))
            .adjust(|error, pause| pause.map(|pause| error.retry_after.unwrap_or(pause).min(MAX_PAUSE)))
            .await
    }

    async fn send(&self, body: &Value) -> Result<Value, ChatError> {
        let timeout = Duration::from_millis(self.settings.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS));
        let mut request =
            self.http.get()?.post(self.endpoint.clone()).timeout(timeout).json(&exact::to_json(body));
        let is_anthropic = self.settings.api == Api::Anthropic;
        if is_anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        let secret = match &self.credential {
            Some(credential) => Some(credential.secret().await?),
            None => None,
        };
        if let Some(secret) = &secret {
            request = match secret.header()? {
                (AUTHORIZATION, _) if is_anthropic => {
                    request.header(HeaderName::from_static("x-api-key"), secret.expose())
                }
                (name, value) => request.header(name, value),
            };
        }
        let mut response = request.send().await.map_err(http_client::transport_error)?;
        let bytes = http_client::read_body(&mut response).await?;
        let reply = exact::parse::<Value>(&String::from_utf8_lossy(&bytes));
        let status = response.status();
        if status.is_success() {
            return reply.map_err(|error| {
                format!("the model's reply is not JSON ({error}); check its address").into()
            });
        }
        let said = reply.ok().and_then(|reply| reply.pointer("/error/message")?.as_str().map(String::from));
        let said = said.unwrap_or_else(|| String::from_utf8_lossy(&bytes).into_owned());
        let said = secret.iter().fold(said, |said, secret| secret.mask(said).into_owned());
        Err(ChatError {
            message: format!("the model's endpoint answered {status}: {}", one_line(&said, 400)),
            status: Some(status),
            retry_after: http_client::retry_after(response.headers()),
        })
    }
}
