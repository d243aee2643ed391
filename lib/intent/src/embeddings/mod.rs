//! Vectors of requests and of the tools' passages, from an endpoint or from a model in this process.

mod endpoint;
#[cfg(feature = "local-embeddings")]
mod local;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::{EmbeddingError, EmbeddingSettings};
use endpoint::Endpoint;
use reach_connectors::Binder;

/// How many texts a source is given at once.
pub(super) const BATCH: usize = 32;
/// How long a batch waits for an endpoint's answer, or for its turn at a local model.
const TIMEOUT: Duration = Duration::from_secs(30);

/// A direction: its length is 1, or 0 if the model gave nothing.
pub(super) struct Vector(Vec<f32>);

impl Vector {
    fn new(mut parts: Vec<f32>) -> Self {
        let length = parts.iter().map(|part| part * part).sum::<f32>().sqrt();
        parts.iter_mut().for_each(|part| *part = if length.is_normal() { *part / length } else { 0.0 });
        Self(parts)
    }

    pub(super) fn similarity(&self, other: &Self) -> Result<f32, EmbeddingError> {
        if self.0.len() != other.0.len() {
            return Err(EmbeddingError::ModelChanged);
        }
        Ok(self.0.iter().zip(&other.0).map(|(ours, theirs)| ours * theirs).sum())
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Request,
    Passage,
}

#[async_trait]
trait Source: Send + Sync {
    /// One vector for each text.
    async fn embed(&self, kind: Kind, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbeddingError>;
}

pub(super) struct Embedder {
    source: Arc<dyn Source>,
    passages: Arc<OnceCell<Vec<Vector>>>,
}

impl Embedder {
    pub(super) fn new(settings: &EmbeddingSettings, binder: &Binder) -> Result<Self, EmbeddingError> {
        let source: Arc<dyn Source> = match settings {
            EmbeddingSettings { folder: None, url: Some(url), model: Some(model), credentials } => {
                Arc::new(Endpoint::new(url, model, credentials.as_ref(), binder)?)
            }
            #[cfg(feature = "local-embeddings")]
            EmbeddingSettings { folder: Some(folder), url: None, model: None, credentials: None } => {
                Arc::new(local::Local::new(&binder.config_dir().join(folder))?)
            }
            #[cfg(not(feature = "local-embeddings"))]
            EmbeddingSettings { folder: Some(_), .. } => {
                return Err(reach_connectors::SetupError::FeatureLeftOut("local-embeddings").into());
            }
            _ => return Err(EmbeddingError::NoSource),
        };
        Ok(Self { source, passages: Arc::default() })
    }

    pub(super) fn share_source(&mut self, earlier: &Self) {
        self.source = earlier.source.clone();
    }

    pub(super) fn share_vectors(&mut self, earlier: &Self) {
        self.passages = earlier.passages.clone();
    }

    /// The vectors of the tools' passages, made once.
    pub(super) async fn passages(
        &self,
        texts: impl FnOnce() -> Vec<String>,
    ) -> Result<&[Vector], EmbeddingError> {
        let make = || async {
            let texts = texts();
            self.embed(Kind::Passage, &texts.iter().map(String::as_str).collect::<Vec<_>>()).await
        };
        self.passages.get_or_try_init(make).await.map(Vec::as_slice)
    }

    pub(super) async fn requests(&self, texts: &[&str]) -> Result<Vec<Vector>, EmbeddingError> {
        self.embed(Kind::Request, texts).await
    }

    async fn embed(&self, kind: Kind, texts: &[&str]) -> Result<Vec<Vector>, EmbeddingError> {
        let mut vectors = Vec::with_capacity(texts.len());
        for batch in texts.chunks(BATCH) {
            vectors.extend(self.source.embed(kind, batch).await?.into_iter().map(Vector::new));
        }
        Ok(vectors)
    }
}
