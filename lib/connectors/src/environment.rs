//! What any connector may draw on when it is made.

use std::path::PathBuf;
use std::sync::Arc;

use crate::Credentials;
use crate::http_client::HttpClient;

#[derive(Clone, Default)]
pub(crate) struct Environment {
    /// Where relative paths start from.
    pub(crate) config_dir: PathBuf,
    pub(crate) http: Arc<HttpClient>,
    pub(crate) credentials: Credentials,
}
