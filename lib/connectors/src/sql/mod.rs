//! Tools that are one fixed SQL statement.
//!
//! Arguments are only ever bound. Each call is a transaction, so any failure before its commit has
//! changed nothing, and the database itself refuses a write from a tool whose risk is `read`.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
mod statement;

use std::sync::Arc;
use std::time::Duration;

use reach_policy::Tool;
use reach_policy::connector::ServerConfig;
use reach_schemas::Json;
use serde_json::value::RawValue;
use sqlx::pool::PoolOptions;

use super::field_map::FieldMap;
use super::output::MAX_REPLY_BYTES;
use super::shared::Shared;
use super::{Connector, ConnectorError, Reply, SetupError};
use crate::environment::Environment;
use statement::Statement;

const MAX_CONNECTIONS: u32 = 8;
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);

/// The open pools, by their configuration.
#[derive(Default)]
pub(super) struct Pools {
    /// Reads have a pool of their own, opened read-only.
    #[cfg(feature = "sqlite")]
    sqlite: Shared<(String, bool), sqlite::Database>,
    #[cfg(feature = "postgres")]
    postgres: Shared<ServerConfig, postgres::Database>,
}

pub(super) fn bind(
    tool: &Tool,
    server: &ServerConfig,
    environment: &Environment,
    pools: &Pools,
) -> Result<Arc<dyn Connector>, SetupError> {
    let statement = Statement::parse(
        tool.spec().sql.as_deref().ok_or(SetupError::Missing("`sql`"))?,
        &tool.argument_names(),
    )?;
    let map = FieldMap::new(&tool.spec().map)?;
    let is_read = tool.risk() == reach_schemas::Risk::Read;
    match server.url.split_once(':') {
        #[cfg(feature = "sqlite")]
        Some(("sqlite", path)) => {
            let file = environment.config_dir.join(path.strip_prefix("//").unwrap_or(path));
            let open = || Ok(Arc::new(sqlite::Database::new(file, is_read)));
            let database = pools.sqlite.get_or_make((server.url.clone(), is_read), open)?;
            Ok(Arc::new(sqlite::Tool { database, statement, map }))
        }
        #[cfg(feature = "postgres")]
        Some(("postgres" | "postgresql", _)) => {
            let database = pools
                .postgres
                .get_or_make(server.clone(), || postgres::Database::new(&server.url).map(Arc::new))?;
            let credential = environment.credentials.optional(server.credentials.as_ref())?;
            Ok(Arc::new(postgres::Tool {
                database,
                credential,
                statement,
                map,
                is_read,
                plan: Default::default(),
            }))
        }
        _ => Err(SetupError::UnknownDatabase),
    }
}

fn pool_options<Database: sqlx::Database>() -> PoolOptions<Database> {
    PoolOptions::new().max_connections(MAX_CONNECTIONS).acquire_timeout(ACQUIRE_TIMEOUT)
}

/// A result being gathered, one JSON object a row.
#[derive(Default)]
struct Rows {
    rows: Vec<Box<RawValue>>,
    /// Their length as the items of a JSON array.
    bytes: usize,
}

impl Rows {
    fn push(&mut self, row: serde_json::Result<Box<RawValue>>) -> Result<(), ConnectorError> {
        let row = row.map_err(ConnectorError::failed)?;
        if self.bytes + row.get().len() > MAX_REPLY_BYTES {
            let limit = MAX_REPLY_BYTES >> 20;
            return Err(ConnectorError::rejected(format!("the rows are over {limit} MiB; ask for fewer")));
        }
        self.bytes += row.get().len() + usize::from(!self.rows.is_empty());
        self.rows.push(row);
        Ok(())
    }

    fn finish(self, map: &FieldMap) -> Reply {
        Reply::Done(map.inward(Json::of(&self.rows)))
    }
}

fn rows_affected(count: u64) -> Reply {
    Reply::Done(serde_json::json!({"rows_affected": count}).into())
}

/// An error before the commit. `blames_input` says which of the database's codes are the caller's fault.
fn rolled_back(error: sqlx::Error, blames_input: fn(&str) -> bool) -> ConnectorError {
    match error.as_database_error() {
        Some(refusal) if refusal.code().is_some_and(|code| blames_input(&code)) => {
            ConnectorError::rejected(refusal.message())
        }
        Some(refusal) => ConnectorError::not_sent(format!("the database says: {}", refusal.message())),
        None => ConnectorError::not_sent(format!("cannot reach the database: {error}")),
    }
}

/// Only a refusal that blames the data is sure to have rolled the transaction back.
fn commit_error(error: sqlx::Error, blames_input: fn(&str) -> bool) -> ConnectorError {
    let error = rolled_back(error, blames_input);
    if error.fault == super::Fault::Rejected { error } else { ConnectorError::unknown(error.message) }
}
