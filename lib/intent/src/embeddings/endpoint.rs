//! An OpenAI-compatible embeddings endpoint.

use std::sync::Arc;

use async_trait::async_trait;
use reach_connectors::{Binder, ConnectorError, Credential, http_client};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{Kind, Source, TIMEOUT};
use crate::EmbeddingError;

pub(super) struct Endpoint {
    url: Url,
    model: String,
    credential: Option<Arc<Credential>>,
    http: Arc<http_client::HttpClient>,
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

impl Endpoint {
    pub(super) fn new(
        url: &str,
        model: &str,
        alias: Option<&String>,
        binder: &Binder,
    ) -> Result<Self, EmbeddingError> {
        Ok(Self {
            url: http_client::api_url(url, "/embeddings")?,
            model: model.into(),
            credential: binder.credentials().optional(alias)?,
            http: binder.http().clone(),
        })
    }

    async fn ask(&self, texts: &[&str]) -> Result<Vec<Embedding>, ConnectorError> {
        let body = json!({"model": self.model, "input": texts, "encoding_format": "float"});
        let mut request = self.http.get()?.post(self.url.clone()).timeout(TIMEOUT).json(&body);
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

#[async_trait]
impl Source for Endpoint {
    async fn embed(&self, _: Kind, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbeddingError> {
        let mut data = self.ask(texts).await.map_err(EmbeddingError::Endpoint)?;
        data.sort_by_key(|item| item.index);
        Ok(data.into_iter().map(|item| item.embedding).collect())
    }
}
