//! A model from a folder, run in this process. It runs off the async runtime, and on half the cores at most,
//! so that requests in words cannot starve other calls.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use reach_embedding::{Folder, Model, Role};
use tokio::sync::{OnceCell, Semaphore};

use super::{Kind, Source, TIMEOUT};
use crate::EmbeddingError;

pub(super) struct Local {
    folder: Folder,
    /// Read on first use: every `reach mcp` on this configuration would otherwise hold a copy.
    model: OnceCell<Arc<Model>>,
    permits: Semaphore,
}

impl Local {
    pub(super) fn new(path: &Path) -> Result<Self, EmbeddingError> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let folder = Folder::open(path)?;
        Ok(Self { folder, model: OnceCell::new(), permits: Semaphore::new(cores.div_ceil(2)) })
    }
}

#[async_trait]
impl Source for Local {
    async fn embed(&self, kind: Kind, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbeddingError> {
        let _permit =
            tokio::time::timeout(TIMEOUT, self.permits.acquire()).await.map_err(|_| EmbeddingError::Busy)?;
        let load = || {
            let folder = self.folder.clone();
            off_runtime(move || folder.load().map(Arc::new))
        };
        let model = self.model.get_or_try_init(load).await?.clone();
        let role = match kind {
            Kind::Request => Role::Query,
            Kind::Passage => Role::Document,
        };
        let texts: Vec<String> = texts.iter().copied().map(String::from).collect();
        off_runtime(move || model.embed(role, &texts)).await
    }
}

async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, reach_embedding::Error> + Send + 'static,
) -> Result<T, EmbeddingError> {
    Ok(tokio::task::spawn_blocking(work).await??)
}
