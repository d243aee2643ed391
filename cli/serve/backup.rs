//! `reach backup`, its route, and `reach restore`.

use std::path::PathBuf;
use std::sync::Arc;

use axum::routing::post;
use axum::{Extension, Json, Router};
use reach_collector::{Collector, Settings};
use reach_http::{ApiError, Authorized, protect};
use reach_keys::Keys;
use reach_schemas::api::Restored;
use reach_schemas::keys::Permission;

use super::server::lock_data_dir;
use crate::shared::logging::{self, LogFormat};
use crate::shared::{client, local, output};

#[derive(clap::Args)]
pub(crate) struct Restore {
    /// A file that `reach backup` wrote
    file: PathBuf,
    /// The folder of reach.yaml, which need not exist
    #[arg(long, value_name = "DIR", default_value = ".")]
    config_dir: PathBuf,
    /// The new data folder [default: as for `reach serve`]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Restore the rows into your own ClickHouse, in place of the embedded one
    #[arg(long, value_name = "URL")]
    clickhouse: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn routes(
    keys: &Keys,
    collector: Arc<Collector>,
    gateway: Option<reach_router::Router>,
    data_dir: PathBuf,
) -> Router {
    let back_up = async move |Extension(grant): Authorized| {
        let scratch = tempfile::tempdir_in(data_dir).map_err(ApiError::unavailable)?;
        let state = scratch.path().join("state.db");
        let has_state = match gateway {
            Some(gateway) => gateway.operator().copy_state(&state).await.map_err(ApiError::unavailable)?,
            None => false,
        };
        collector.back_up(&grant, has_state.then_some(state)).await.map(Json).map_err(ApiError::from)
    };
    protect(keys, &[Permission::Admin], Router::new().route("/api/backup", post(back_up)))
}

pub(super) async fn back_up(json: bool) -> anyhow::Result<()> {
    let backup = client()?.back_up().await?;
    if json {
        return Ok(output::json(&backup)?);
    }
    note!(
        "Backed up {} events, on the server. The file holds its signing key: move it somewhere safe.",
        backup.events
    );
    Ok(outln!("{}", reach_schemas::text::visible(&backup.path.to_string_lossy()))?)
}

pub(super) async fn restore(flags: Restore) -> anyhow::Result<()> {
    logging::start("warn,reach=info", LogFormat::Text);
    let file = super::settings::load(&flags.config_dir)?;
    let data_dir = flags.data_dir.or(file.data_dir.clone()).map_or_else(local::default_data_dir, Ok)?;
    let settings = Settings { clickhouse: flags.clickhouse.or(file.clickhouse), ..file };
    let _lock = lock_data_dir(&data_dir)?;
    let restored = reach_collector::restore(&flags.file, &data_dir, &settings).await?;
    if flags.json {
        return Ok(output::json(&restored)?);
    }
    let Restored { events, taken_at, log, .. } = restored;
    Ok(outln!(
        "Restored {events} events into {}, as of {taken_at:.0}. New events go to log {log}.\n\
         Calls that waited for approval are void. The backup cannot know what came after it:\n\
         - Erasures and legal holds since then are undone. Repeat them.\n\
         - Idempotency keys used since then are free, so a write that is sent again would run again.\n\
         - API keys revoked since then work again. Revoke them.",
        data_dir.display()
    )?)
}
