//! The connection to SQLite or PostgreSQL. It is the only code that knows which of the two is in use.

use std::path::Path;
use std::time::Duration;

use backon::Retryable;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reach_connectors::backoff;
use sqlx::any::{AnyConnectOptions, AnyPoolOptions, AnyRow};
use sqlx::{AnyPool, AssertSqlSafe, ConnectOptions, Executor, Row as _};
use tokio::sync::mpsc;

use super::{Param, StateError};

/// `secure_delete` zeroes freed pages, so that erased and expired rows leave no bytes behind.
/// Keys fall all over their indexes, so a larger cache and fewer checkpoints (16 MB each) save reads and writes.
const SQLITE_SETUP: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; \
    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; \
    PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 4000;";
const POSTGRES_SETUP: &str = "SET statement_timeout = '30s'; SET client_min_messages = warning;";
/// Reads and writes go on beside it. `FULL` would lock them out, and so would truncating the table's empty end.
const VACUUM: &str = "VACUUM (TRUNCATE false, INDEX_CLEANUP on) reach_calls, reach_marks";
const POSTGRES_CONNECTIONS: u32 = 8;

#[derive(Clone)]
pub(super) struct Database {
    pool: AnyPool,
    /// On PostgreSQL, asks the background task for a vacuum.
    vacuums: Option<mpsc::Sender<()>>,
}

pub(super) struct Row(AnyRow);

impl From<sqlx::Error> for StateError {
    fn from(error: sqlx::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Database {
    pub(super) async fn sqlite(file: &Path, schema: &'static str) -> Result<Self, StateError> {
        // One connection: SQLite has one writer anyway, and its own waiting is a coarse sleep.
        let pool = AnyPoolOptions::new().max_connections(1).test_before_acquire(false);
        let file = file.to_string_lossy();
        let url = format!("sqlite:{}?mode=rwc", utf8_percent_encode(&file, NON_ALPHANUMERIC));
        Self::open(pool.acquire_timeout(Duration::from_secs(60)), &url, true, schema).await
    }

    pub(super) async fn in_memory(schema: &'static str) -> Result<Self, StateError> {
        // The data lives as long as the one connection.
        let pool = AnyPoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
        Self::open(pool.test_before_acquire(false), "sqlite::memory:", true, schema).await
    }

    pub(super) async fn postgres(url: &str, schema: &'static str) -> Result<Self, StateError> {
        if !url.starts_with("postgres") {
            return Err(StateError::Failed("its address must start with postgres://".into()));
        }
        let pool = AnyPoolOptions::new().max_connections(POSTGRES_CONNECTIONS);
        Self::open(pool.acquire_timeout(Duration::from_secs(5)), url, false, schema).await
    }

    async fn open(
        pool: AnyPoolOptions,
        url: &str,
        is_sqlite: bool,
        schema: &'static str,
    ) -> Result<Self, StateError> {
        sqlx::any::install_default_drivers();
        let setup = if is_sqlite { SQLITE_SETUP } else { POSTGRES_SETUP };
        let pool = pool
            .after_connect(move |connection, _| {
                Box::pin(async move { connection.execute(setup).await.map(drop) })
            })
            .connect_lazy_with(url.parse::<AnyConnectOptions>()?.disable_statement_logging());
        // Processes that start together race to create the tables, and the loser gets an error.
        (|| pool.execute(schema))
            .retry(backoff(Duration::from_millis(20), 6))
            .when(|error| matches!(error, sqlx::Error::Database(_)))
            .await?;
        let vacuums = (!is_sqlite).then(|| {
            let (sender, requests) = mpsc::channel(1);
            tokio::spawn(vacuum_on_request(pool.clone(), requests));
            sender
        });
        Ok(Self { pool, vacuums })
    }

    /// Runs one statement, which commits by itself. `sql` holds no caller's text: that goes in `params`.
    pub(super) async fn run(&self, sql: &str, params: Vec<Param>) -> Result<Vec<Row>, StateError> {
        let query = params.into_iter().fold(sqlx::query(AssertSqlSafe(sql)), |query, param| match param {
            Param::Text(text) => query.bind(text),
            Param::Number(number) => query.bind(number),
        });
        Ok(query.fetch_all(&self.pool).await?.into_iter().map(Row).collect())
    }

    /// Removes the old versions of changed rows from the database's files: SQLite's now, PostgreSQL's soon.
    pub(super) async fn scrub(&self) -> Result<(), StateError> {
        if let Some(vacuums) = &self.vacuums {
            // A full queue holds a request that has not begun, and that one covers these rows too.
            vacuums.try_send(()).ok();
            return Ok(());
        }
        let report = self.run("PRAGMA wal_checkpoint(TRUNCATE)", Vec::new()).await?;
        match report.first().map(|row| row.number(0)).transpose()? {
            Some(0) => Ok(()),
            _ => Err(StateError::Failed("another process keeps the database busy".into())),
        }
    }

    pub(super) async fn close(&self) {
        self.pool.close().await;
    }
}

async fn vacuum_on_request(pool: AnyPool, mut requests: mpsc::Receiver<()>) {
    let vacuum = async || {
        // It may take long, so it gets a connection outside the pool, with no timeout.
        let mut connection = pool.acquire().await?.detach();
        connection.execute("SET statement_timeout = 0").await?;
        connection.execute(VACUUM).await
    };
    while requests.recv().await.is_some() {
        if let Err(error) = vacuum().await {
            tracing::warn!("old versions of erased rows stay until PostgreSQL's autovacuum: {error}");
        }
    }
}

impl Row {
    pub(super) fn text(&self, column: usize) -> Result<String, StateError> {
        Ok(self.0.try_get(column)?)
    }

    pub(super) fn number(&self, column: usize) -> Result<i64, StateError> {
        Ok(self.0.try_get(column)?)
    }
}
