//! Chooses between the user's ClickHouse and the embedded one.

use std::path::Path;

use tokio::sync::watch;

use crate::engine::Engine;
use crate::store::{Address, Health, Store};
use crate::{Settings, StartError};

/// The ClickHouse that the settings name, or else an embedded one, which this starts.
pub(crate) async fn connect(
    settings: &Settings,
    data_dir: &Path,
) -> Result<(Store, Option<Engine>), StartError> {
    let (cluster, health) = (settings.cluster.clone(), watch::Sender::new(Health::Up));
    if let Some(url) = &settings.clickhouse {
        let password = std::env::var("REACH_CLICKHOUSE_PASSWORD").ok();
        let address =
            Address::parse(url, password).map_err(|error| StartError::Settings(error.to_string()))?;
        return Ok((Store::new(watch::channel(address).1, cluster, health), None));
    }
    if cluster.is_some() {
        return Err(StartError::Settings("`cluster` needs `clickhouse`, the URL of one of its nodes".into()));
    }
    let engine = Engine::start(
        &data_dir.join("clickhouse"),
        settings.memory_limit().engine_bytes(),
        health.subscribe(),
    )
    .await?;
    Ok((Store::new(engine.address.clone(), cluster, health), Some(engine)))
}

/// Asks the ClickHouse of these settings one query, and returns its address. An embedded one runs for that
/// long, in `scratch`.
pub async fn try_clickhouse(settings: &Settings, scratch: &Path) -> Result<String, StartError> {
    let (store, engine) = connect(settings, scratch).await?;
    let answer = store.ping().await.map(|()| store.describe());
    if let Some(engine) = engine {
        engine.stop().await;
    }
    Ok(answer?)
}
