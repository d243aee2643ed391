//! Secrets by alias: the `credentials:` section of reach.yaml.
//!
//! A secret is read when a call needs it, so a missing one fails only the tools that use it.

mod oauth;
mod secret;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderName;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::http_client::{HttpClient, parse_header_name};
use super::{BindError, ConnectorError, Request, SetupError};
use oauth::OAuth;
pub use oauth::{ClientAuth, GrantType, OAuthConfig};
pub use secret::Secret;
#[cfg(feature = "mcp")]
pub(crate) use secret::header_value;

/// How soon a rotated file is noticed.
const REREAD_AFTER: Duration = Duration::from_secs(1);

/// Where a secret is kept, and how it is sent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CredentialConfig {
    /// The environment variable that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<String>,
    /// The file that holds it, relative to the configuration folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<PathBuf>,
    /// The header that carries it as it is. By default it is a bearer token in `Authorization`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// Makes the secret this user's password: HTTP Basic, or a login to a database or a queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// Makes the secret an OAuth 2 client's, which is traded for access tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth: Option<OAuthConfig>,
    /// `false` leaves it unmasked in results and events, for a value such as a port or a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mask: Option<bool>,
}

/// Every credential, by its alias.
#[derive(Clone, Default)]
pub struct Credentials(BTreeMap<String, Arc<Credential>>);

impl Credentials {
    /// Checks the configuration. An entry that has not changed keeps its tokens.
    pub(super) fn updated(
        &self,
        configs: &BTreeMap<String, CredentialConfig>,
        config_dir: &Path,
        http: &Arc<HttpClient>,
    ) -> Result<Self, BindError> {
        let mut updated = BTreeMap::new();
        for (alias, config) in configs {
            let credential = match self.0.get(alias).filter(|known| known.config == *config) {
                Some(known) => known.clone(),
                None => Credential::new(alias, config, config_dir, http)
                    .map(Arc::new)
                    .map_err(|problem| BindError::Credential(alias.clone(), problem))?,
            };
            updated.insert(alias.clone(), credential);
        }
        Ok(Self(updated))
    }

    /// The credential with this alias, or an error that lists the aliases there are.
    pub fn get(&self, alias: &str) -> Result<Arc<Credential>, SetupError> {
        // What stands here may be the secret itself, pasted by mistake, so it is not repeated.
        self.0.get(alias).cloned().ok_or_else(|| {
            let known: Vec<&str> = self.0.keys().map(String::as_str).collect();
            let known = if known.is_empty() { "none yet".to_owned() } else { known.join(", ") };
            let start = reach_schemas::text::one_line(alias, 16);
            SetupError::UnknownAlias { start, known }
        })
    }

    /// As [`get`](Self::get), where the alias may be left out.
    pub fn optional(&self, alias: Option<&String>) -> Result<Option<Arc<Credential>>, SetupError> {
        alias.map(|alias| self.get(alias)).transpose()
    }

    /// The secrets that can be read now.
    pub(super) fn readable(&self) -> Vec<String> {
        let masked = self.0.values().filter(|credential| credential.config.mask != Some(false));
        let read = masked.filter_map(|credential| credential.read_now().ok());
        read.map(|secret| secret.expose().to_owned()).collect()
    }
}

#[derive(Clone)]
enum Source {
    Env(String),
    File(PathBuf),
}

/// Why a secret cannot be read.
#[derive(Debug, thiserror::Error)]
enum SourceError {
    #[error("the environment variable {0} is not set")]
    Unset(String),
    #[error("cannot read {0} as UTF-8 text: {1}")]
    Unreadable(PathBuf, std::io::Error),
    #[error("it is empty")]
    Empty,
    #[error(transparent)]
    Interrupted(tokio::task::JoinError),
}

/// One entry of `credentials:`.
pub struct Credential {
    alias: String,
    config: CredentialConfig,
    source: Source,
    header: Option<HeaderName>,
    oauth: Option<OAuth>,
    last_read: Mutex<Option<(Instant, Secret)>>,
}

impl Credential {
    fn new(
        alias: &str,
        config: &CredentialConfig,
        config_dir: &Path,
        http: &Arc<HttpClient>,
    ) -> Result<Self, SetupError> {
        let source = match (&config.env, &config.file) {
            (Some(name), None) => Source::Env(name.clone()),
            (None, Some(file)) => Source::File(config_dir.join(file)),
            _ => return Err(SetupError::EitherOr("env", "file")),
        };
        if config.username.is_some() && config.oauth.is_some() {
            return Err(SetupError::UsernameWithOAuth);
        }
        Ok(Self {
            alias: alias.to_owned(),
            config: config.clone(),
            source,
            header: config.header.as_deref().map(parse_header_name).transpose()?,
            oauth: config.oauth.as_ref().map(|oauth| OAuth::new(oauth, http.clone())).transpose()?,
            last_read: Mutex::default(),
        })
    }

    /// The secret to send when acting for no user.
    pub async fn secret(&self) -> Result<Secret, ConnectorError> {
        self.secret_for(Request::new(&reach_schemas::Object::new())).await
    }

    /// The secret to send with this call.
    pub async fn secret_for(&self, request: Request<'_>) -> Result<Secret, ConnectorError> {
        let stored = self.stored().await?;
        let Some(oauth) = &self.oauth else { return Ok(stored) };
        let token = oauth.token(&stored, request, self.header.as_ref()).await;
        token.map_err(|error| ConnectorError {
            message: format!("credential {}: {}", self.alias, error.message),
            ..error
        })
    }

    /// Forgets a token that an upstream refused. True if asking again may give another.
    pub(crate) async fn forget(&self, refused: &Secret, request: Request<'_>) -> bool {
        let Some(oauth) = &self.oauth else { return false };
        oauth.forget(refused, request).await;
        true
    }

    /// The secret as it is kept, before any exchange.
    pub(super) async fn stored(&self) -> Result<Secret, ConnectorError> {
        if let Some((read_at, secret)) = &*self.last_read.lock()
            && read_at.elapsed() < REREAD_AFTER
        {
            return Ok(secret.clone());
        }
        let source = self.source.clone();
        let text = tokio::task::spawn_blocking(move || source.read()).await;
        let secret = self.checked(text.unwrap_or_else(|error| Err(SourceError::Interrupted(error))))?;
        *self.last_read.lock() = Some((Instant::now(), secret.clone()));
        Ok(secret)
    }

    fn read_now(&self) -> Result<Secret, ConnectorError> {
        self.checked(self.source.read())
    }

    fn checked(&self, text: Result<String, SourceError>) -> Result<Secret, ConnectorError> {
        let unusable = |why| ConnectorError::not_sent(format!("credential {}: {why}", self.alias)).lasting();
        match text.map_err(unusable)?.trim_start_matches('\u{feff}').trim() {
            "" => Err(unusable(SourceError::Empty)),
            value => {
                let secret = Secret::new(value, self.config.username.as_deref(), self.header.as_ref());
                Ok(if self.config.mask == Some(false) { secret.unmasked() } else { secret })
            }
        }
    }
}

impl Source {
    fn read(&self) -> Result<String, SourceError> {
        match self {
            Self::Env(name) => std::env::var(name).map_err(|_| SourceError::Unset(name.clone())),
            Self::File(path) => {
                std::fs::read_to_string(path).map_err(|error| SourceError::Unreadable(path.clone(), error))
            }
        }
    }
}
