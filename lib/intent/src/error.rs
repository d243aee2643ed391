//! Why a resolver cannot be made, or gets no vectors.

use reach_connectors::{ConnectorError, SetupError};

/// A mistake under the `intent` key of reach.yaml.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum SettingsError {
    #[error("intent.{name} is {share}; give a number from 0 to 1")]
    OutOfRange { name: &'static str, share: f32 },
    #[error("intent.rules, rule {rule}: there is no tool `{tool}`{}", did_you_mean(.near.as_deref()))]
    UnknownTool { rule: usize, tool: String, near: Option<String> },
    #[error("intent.rules, rule {rule}: {error}")]
    Pattern { rule: usize, error: regex::Error },
    #[error("intent.embeddings: {0}")]
    Embeddings(EmbeddingError),
    #[cfg(feature = "models")]
    #[error("intent.model: {0}")]
    Model(reach_models::ChatError),
}

/// Why there are no vectors.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum EmbeddingError {
    #[error("give either `folder` alone, or `url` and `model`")]
    NoSource,
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("the embeddings endpoint: {0}")]
    Endpoint(ConnectorError),
    #[error("the embeddings endpoint has changed its model; restart to take it up")]
    ModelChanged,
    #[error("the local model is too busy")]
    Busy,
    #[cfg(feature = "local-embeddings")]
    #[error(transparent)]
    Local(#[from] reach_embedding::Error),
    #[error(transparent)]
    Interrupted(#[from] tokio::task::JoinError),
}

fn did_you_mean(near: Option<&str>) -> String {
    near.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
