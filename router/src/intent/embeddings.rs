//! Vectors from an OpenAI-compatible endpoint.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::sync::OnceCell;
use url::Url;

use super::EmbeddingSettings;
use crate::connectors::{ConnectorError, Credential, Credentials, http_client};

/// How many texts go in one request.
pub(super) const BATCH: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(30);

/// A direction: its length is 1, or 0 if the model gave nothing.
pub(super) struct Vector(Vec<f32>);

impl Vector {
    fn new(mut parts: Vec<f32>) -> Self {
        let length = parts.iter().map(|part| part * part).sum::<f32>().sqrt();
        parts.iter_mut().for_each(|part| *part = if length.is_normal() { *part / length } else { 0.0 });
        Self(parts)
    }

    pub(super) fn similarity(&self, other: &Self) -> Result<f32, String> {
        if self.0.len() != other.0.len() {
            return Err("the embeddings endpoint has changed its model; restart to take it up".into());
        }
        Ok(self.0.iter().zip(&other.0).map(|(ours, theirs)| ours * theirs).sum())
    }
}

pub(super) struct Embedder {
    endpoint: Url,
    model: String,
    credential: Option<Arc<Credential>>,
    http: http_client::HttpClient,
    passages: Arc<OnceCell<Vec<Vector>>>,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedder {
    pub(super) fn new(settings: &EmbeddingSettings, credentials: &Credentials) -> Result<Self, String> {
        let placed = |problem| format!("intent.embeddings: {problem}");
        let credential = settings.credentials.as_deref().map(|alias| credentials.get(alias));
        Ok(Self {
            endpoint: http_client::api_url(&settings.url, "/embeddings").map_err(placed)?,
            model: settings.model.clone(),
            credential: credential.transpose().map_err(placed)?,
            http: http_client::HttpClient::new(),
            passages: Arc::default(),
        })
    }

    pub(super) fn share_vectors(&mut self, earlier: &Self) {
        self.passages = earlier.passages.clone();
    }

    /// The vectors of the tools' passages, fetched once.
    pub(super) async fn passages(&self, texts: impl FnOnce() -> Vec<String>) -> Result<&[Vector], String> {
        let fetch = || async {
            let texts = texts();
            self.embed(&texts.iter().map(String::as_str).collect::<Vec<_>>()).await
        };
        self.passages.get_or_try_init(fetch).await.map(Vec::as_slice)
    }

    pub(super) async fn embed(&self, texts: &[&str]) -> Result<Vec<Vector>, String> {
        let mut vectors = Vec::with_capacity(texts.len());
        for batch in texts.chunks(BATCH) {
            let mut data = self
                .ask(batch)
                .await
                .map_err(|error| format!("the embeddings endpoint: {}", error.message))?;
            data.sort_by_key(|item| item.index);
            vectors.extend(data.into_iter().map(|item| Vector::new(item.embedding)));
        }
        Ok(vectors)
    }

    async fn ask(&self, texts: &[&str]) -> Result<Vec<Embedding>, ConnectorError> {
        let body = json!({"model": self.model, "input": texts, "encoding_format": "float"});
        let mut request = self.http.get()?.post(self.endpoint.clone()).timeout(TIMEOUT).json(&body);
        if let Some(credential) = &self.credential {
            let (name, value) = credential.secret().await?.header()?;
            request = request.header(name, value);
        }
        let mut response = request.send().await.map_err(http_client::transport_error)?;
        // The body of a refusal is left out: it may repeat the key, and this message reaches the agent.
        if !response.status().is_success() {
            let status = response.status();
            return Err(ConnectorError::not_sent(format!(
                "it answered {status}; check its url, model and credentials"
            )));
        }
        let reply = serde_json::from_slice::<Reply>(&http_client::read_body(&mut response).await?);
        let data = reply.ok().map(|reply| reply.data).filter(|data| data.len() == texts.len());
        data.ok_or_else(|| ConnectorError::not_sent("its reply does not hold one vector for each text"))
    }
}
