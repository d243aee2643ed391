//! The `intent` key of `reach.yaml`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::SettingsError;

/// How a request in words finds its tool.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IntentSettings {
    /// Tried in order, before retrieval. A rule may lead to a tool of any risk.
    pub rules: Vec<RuleSettings>,
    /// A model whose vectors are used beside the words.
    pub embeddings: Option<EmbeddingSettings>,
    /// A model that picks among the best few tools and fills in the arguments.
    #[cfg(feature = "models")]
    pub model: Option<reach_models::ModelSettings>,
    /// The score, from 0 to 1, that a read needs to run on retrieval alone.
    pub min_score: f32,
    /// The lead that it needs over the next tool, among 200 tools or more. Among fewer it needs less.
    pub min_margin: f32,
}

impl Default for IntentSettings {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            embeddings: None,
            #[cfg(feature = "models")]
            model: None,
            min_score: 0.25,
            min_margin: 0.225,
        }
    }
}

impl IntentSettings {
    pub(super) fn check(&self) -> Result<(), SettingsError> {
        let shares = [("min_score", self.min_score), ("min_margin", self.min_margin)];
        let wrong = shares.iter().find(|(_, share)| !(0.0..=1.0).contains(share));
        wrong.map_or(Ok(()), |&(name, share)| Err(SettingsError::OutOfRange { name, share }))
    }
}

/// Sends the requests that match a pattern to one tool.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleSettings {
    /// A regular expression, which ignores case. Each named group becomes the argument of that name.
    pub matches: String,
    /// The tool, as `namespace.name`.
    pub tool: String,
}

/// Where vectors come from: a model in a `folder`, or an OpenAI-compatible endpoint at a `url`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EmbeddingSettings {
    /// A sentence-transformers model to run in this process, relative to the configuration folder.
    pub folder: Option<PathBuf>,
    /// The API's address, such as `https://api.openai.com/v1` or `http://127.0.0.1:8080/v1`.
    pub url: Option<String>,
    /// The model's name there.
    pub model: Option<String>,
    /// The alias of its key.
    pub credentials: Option<String>,
}
