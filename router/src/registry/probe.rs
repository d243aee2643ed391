//! Whether the tools of a configuration folder can be reached, without starting a router.

use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use reach_connectors::{ConnectorError, Connectors};
use reach_policy::{ConfigError, Tool};

use super::files::Folder;
use super::loader::bind;

const CONCURRENCY: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(10);

/// Tries to reach the upstream of each tool, and says why where it cannot. No tool runs.
pub async fn probe(
    config_dir: &Path,
    tools: &[&Tool],
) -> Result<Vec<Result<(), ConnectorError>>, ConfigError> {
    let (settings, file) = {
        let folder = Folder::new(Some(config_dir));
        (folder.settings()?, folder.tools(None)?.unwrap_or_default())
    };
    let connectors = Connectors::new(config_dir);
    let binder = connectors.configure(&settings.credentials, &file.connectors);
    let binder = binder.map_err(|error| ConfigError::new(error.to_string()))?;
    #[cfg(feature = "mcp")]
    let upstreams = binder.start_upstreams().map_err(|error| ConfigError::new(error.to_string()))?;
    let probe_one = async |tool: &&Tool| {
        #[cfg(feature = "mcp")]
        if let Some(answer) = upstreams.probe(tool).await {
            return answer;
        }
        let connector = bind(&binder, tool).map_err(|error| ConnectorError::not_sent(error.message))?;
        let answer = tokio::time::timeout(TIMEOUT, connector.probe()).await;
        answer.map_err(|_| ConnectorError::not_sent(format!("no answer in {TIMEOUT:?}")))?
    };
    let answers = stream::iter(tools).map(probe_one).buffered(CONCURRENCY).collect().await;
    #[cfg(feature = "mcp")]
    upstreams.close().await;
    Ok(answers)
}
