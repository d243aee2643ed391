//! Statements on SQLite.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::TryStreamExt;
use reach_schemas::Object;
use serde_json::Value;
use serde_json::value::to_raw_value;
use sqlx::pool::PoolConnection;
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{
    AssertSqlSafe, Column, Connection, Executor, Row, SqlSafeStr, Sqlite, SqlitePool, Statement as _,
    TypeInfo, ValueRef,
};

use super::{Rows, Statement, commit_error, pool_options, rolled_back, rows_affected};
use crate::field_map::FieldMap;
use crate::template::plain;
use crate::{Connector, ConnectorError, Reply, Request};

/// How many of SQLite's instructions run between looks at the clock.
const STEPS_PER_CHECK: i32 = 10_000;

pub(super) struct Database {
    file: PathBuf,
    is_read_only: bool,
    pool: OnceLock<SqlitePool>,
}

impl Database {
    pub(super) fn new(file: PathBuf, is_read_only: bool) -> Self {
        Self { file, is_read_only, pool: OnceLock::new() }
    }

    async fn connection(&self) -> Result<PoolConnection<Sqlite>, ConnectorError> {
        let options = || SqliteConnectOptions::new().filename(&self.file).read_only(self.is_read_only);
        let connection =
            self.pool.get_or_init(|| pool_options().connect_lazy_with(options())).acquire().await;
        connection.map_err(|error| {
            ConnectorError::not_sent(format!("cannot open {}: {error}", self.file.display()))
        })
    }
}

pub(super) struct Tool {
    pub(super) database: Arc<Database>,
    pub(super) statement: Statement,
    pub(super) map: FieldMap,
}

impl Tool {
    fn sql(&self) -> sqlx::SqlStr {
        AssertSqlSafe(self.statement.text(|number| format!("?{number}"))).into_sql_str()
    }
}

#[async_trait]
impl Connector for Tool {
    fn kind(&self) -> &'static str {
        "sql"
    }

    async fn call(&self, request: Request<'_>) -> Result<Reply, ConnectorError> {
        let mut connection = self.database.connection().await?;
        let deadline = request.deadline;
        let has_time = move || deadline.is_none_or(|deadline| Instant::now() < deadline);
        connection.lock_handle().await.map_err(refused)?.set_progress_handler(STEPS_PER_CHECK, has_time);

        let begin = if self.database.is_read_only { "BEGIN" } else { "BEGIN IMMEDIATE" };
        let mut transaction = connection.begin_with(begin).await.map_err(refused)?;
        let prepared = transaction.prepare(self.sql()).await.map_err(refused)?;
        let query =
            self.statement.values(request.args_to_send()).fold(
                prepared.query(),
                |query, value| match value {
                    Value::Null => query.bind(None::<i64>),
                    Value::Bool(truth) => query.bind(*truth),
                    _ if value.is_i64() => query.bind(value.as_i64()),
                    _ if value.is_f64() => query.bind(value.as_f64()),
                    _ => query.bind(plain(value).into_owned()),
                },
            );
        let reply = if prepared.columns().is_empty() {
            rows_affected(query.execute(&mut *transaction).await.map_err(refused)?.rows_affected())
        } else {
            let (mut rows, mut stream) = (Rows::default(), query.fetch(&mut *transaction));
            while let Some(row) = stream.try_next().await.map_err(refused)? {
                rows.push(to_raw_value(&fields(&row).map_err(refused)?))?;
            }
            rows.finish(&self.map)
        };
        transaction.commit().await.map_err(|error| commit_error(error, blames_input))?;
        Ok(reply)
    }

    async fn probe(&self) -> Result<(), ConnectorError> {
        self.database.connection().await?.prepare(self.sql()).await.map(drop).map_err(refused)
    }
}

/// By the type of each value, since a column of SQLite may hold any.
fn fields(row: &SqliteRow) -> sqlx::Result<Object> {
    let field = |index: usize| -> sqlx::Result<Value> {
        let raw = row.try_get_raw(index)?;
        Ok(match raw.type_info().name() {
            _ if raw.is_null() => Value::Null,
            "INTEGER" => row.try_get_unchecked::<i64, _>(index)?.into(),
            "REAL" => row.try_get_unchecked::<f64, _>(index)?.into(),
            "BLOB" => BASE64_STANDARD.encode(row.try_get_unchecked::<&[u8], _>(index)?).into(),
            _ => String::from_utf8_lossy(row.try_get_unchecked(index)?).into(),
        })
    };
    row.columns().iter().map(|column| Ok((column.name().to_owned(), field(column.ordinal())?))).collect()
}

/// The low byte of a code is its class. 1 is also what a function says of a bad value, such as malformed JSON;
/// 18 to 20 are a value too big, a constraint, and a wrong type.
fn blames_input(code: &str) -> bool {
    code.parse::<u32>().is_ok_and(|code| matches!(code & 0xff, 1 | 18..=20))
}

fn refused(error: sqlx::Error) -> ConnectorError {
    rolled_back(error, blames_input)
}
