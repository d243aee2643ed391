//! What must outlive a process and be shared between replicas: calls, marks and budgets.
//!
//! Every change is one atomic statement that says which state it expects, so no transaction is ever open
//! and two routers can never both win. The SQL is the same for SQLite and PostgreSQL.

mod batcher;
mod budgets;
mod calls;
mod cipher;
mod endings;
mod erasure;
mod key_sharing;
mod marks;
mod results;
#[cfg_attr(not(any(feature = "sqlite", feature = "postgres")), path = "no_sql.rs")]
mod sql;
mod upgrade;

use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use reach_schemas::Timestamp;
pub(crate) use reach_schemas::ids::digest;

use batcher::Batcher;
pub(crate) use budgets::{Spend, Spent};
pub(crate) use calls::{CallRow, Move, NewCall, Phase};
pub(crate) use cipher::{Cipher, Sealed};
pub(crate) use endings::KeptEvent;
pub(crate) use marks::Mark;
pub(crate) use results::StoredOutcome;
use sql::Database;

use crate::settings::Retention;

const SCHEMA: &str = include_str!("schema.sql");
/// The `due_at` of what never lapses.
pub(crate) const NEVER: i64 = i64::MAX;
/// How many lapsed rows one statement deletes, so that it never holds up a write for long.
const PRUNE_ROWS: i64 = 2000;

/// The state store could not be read or written.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum StateError {
    #[error(
        "the router has no state store, which it needs for writes, approvals, budgets and grants; give it a data folder"
    )]
    Missing,
    #[error("the router's state store failed: {0}")]
    Failed(String),
}

impl From<serde_json::Error> for StateError {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(format!("a row is unreadable: {error}"))
    }
}

/// A value bound to a statement.
#[cfg_attr(not(any(feature = "sqlite", feature = "postgres")), expect(dead_code))]
enum Param {
    Text(String),
    Number(i64),
}

impl From<&str> for Param {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

pub(crate) struct State {
    database: Database,
    pub(crate) cipher: Cipher,
    /// Whether replicas hand the key to one another.
    shares_key: bool,
    retention: Retention,
    claims: Batcher<NewCall, bool>,
    moves: Batcher<Move, bool>,
    spends: Batcher<Spend, Spent>,
    /// Rows were emptied or deleted, and their old versions may still be in the database's files.
    needs_scrub: AtomicBool,
}

impl State {
    pub(crate) async fn sqlite(
        file: &Path,
        key_file: &Path,
        retention: Retention,
    ) -> Result<Self, StateError> {
        Self::over(Database::sqlite(file, SCHEMA).await?, Cipher::of_file(key_file)?, retention).await
    }

    pub(crate) async fn in_memory(retention: Retention) -> Result<Self, StateError> {
        Self::over(Database::in_memory(SCHEMA).await?, Cipher::random()?, retention).await
    }

    /// With `shares_key`, replicas hand the key to one another; otherwise each must be given it.
    pub(crate) async fn postgres(
        url: &str,
        key_file: &Path,
        shares_key: bool,
        retention: Retention,
    ) -> Result<Self, StateError> {
        let mut state =
            Self::over(Database::postgres(url, SCHEMA).await?, Cipher::of_file(key_file)?, retention).await?;
        state.shares_key = shares_key;
        state.agree_on_key(key_file).await?;
        Ok(state)
    }

    async fn over(database: Database, cipher: Cipher, retention: Retention) -> Result<Self, StateError> {
        upgrade::upgrade(&database).await?;
        Ok(Self {
            cipher,
            shares_key: false,
            retention,
            claims: Batcher::start(database.clone(), calls::insert),
            moves: Batcher::start(database.clone(), calls::update),
            spends: Batcher::start(database.clone(), budgets::apply),
            needs_scrub: AtomicBool::new(false),
            database,
        })
    }

    /// Deletes some of what has lapsed, and says whether more is waiting.
    pub(crate) async fn prune(&self) -> Result<bool, StateError> {
        let tables = [
            ("reach_calls", "key_hash", "phase IN ('done', 'freed') AND ending_at = 0 AND"),
            ("reach_marks", "scope, name", ""),
            ("reach_budgets", "bucket", ""),
        ];
        let mut is_more = self.expire_results().await?;
        for (table, key, condition) in tables {
            let sql = format!(
                "DELETE FROM {table} WHERE {condition} due_at <= $1 AND ({key}) IN \
                 (SELECT {key} FROM {table} WHERE {condition} due_at <= $1 LIMIT {PRUNE_ROWS}) RETURNING due_at"
            );
            is_more |= self.remove(&sql, vec![Param::Number(now_ms())]).await? == PRUNE_ROWS as usize;
        }
        if !is_more {
            self.scrub_if_needed().await?;
        }
        Ok(is_more)
    }

    /// Copies a SQLite store to a new file. What was awaiting or running is overdue there, so a router that is
    /// restored from it ends the first as expired and the second as unknown.
    pub(crate) async fn copy_to(&self, file: &Path) -> Result<(), StateError> {
        self.database.run("VACUUM INTO $1", vec![Param::Text(file.to_string_lossy().into())]).await?;
        let copy = Database::sqlite(file, SCHEMA).await?;
        copy.run("UPDATE reach_calls SET due_at = 0 WHERE phase IN ('awaiting', 'running')", Vec::new())
            .await?;
        copy.scrub().await?;
        copy.close().await;
        Ok(())
    }

    pub(crate) async fn close(&self) {
        self.database.close().await;
    }
}

pub(crate) fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

pub(crate) fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(NEVER)
}

/// The `due_at` that lies this far ahead.
pub(crate) fn after(delay: Duration) -> i64 {
    now_ms().saturating_add(millis(delay))
}

/// `($1, $2), ($3, $4)`, for two rows of two columns.
fn placeholders(rows: usize, columns: usize) -> String {
    let mut text = String::with_capacity(rows * columns * 6);
    for place in 0..rows * columns {
        let before = match place {
            0 => "(",
            _ if place % columns == 0 => "), (",
            _ => ", ",
        };
        write!(text, "{before}${}", place + 1).ok();
    }
    text + ")"
}
