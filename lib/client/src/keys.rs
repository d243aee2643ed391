//! Managing keys.

use reach_schemas::keys::{Grant, KeyInfo, NewKey};
use reqwest::Method;

use crate::{Client, ClientError};

impl Client {
    /// Makes a key, which works at once.
    pub async fn add_key(&self, grant: &Grant) -> Result<NewKey, ClientError> {
        self.post(&["api", "keys"], grant).await
    }

    /// The keys that were added, oldest first.
    pub async fn keys(&self) -> Result<Vec<KeyInfo>, ClientError> {
        self.get(&["api", "keys"], &()).await
    }

    /// Ends a key at once, and returns what it could do.
    pub async fn revoke_key(&self, name: &str) -> Result<Grant, ClientError> {
        self.json(self.request(Method::DELETE, &["api", "keys", name])).await
    }
}
