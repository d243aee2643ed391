//! Statements on PostgreSQL.
//!
//! The server does the converting, both ways, so that every type works and numbers stay exact: arguments
//! go as text and are cast to the type that it infers, and rows come back through `row_to_json`.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use reach_schemas::json::exact;
use serde_json::Value;
use serde_json::value::RawValue;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgConnectOptions;
use sqlx::{
    AssertSqlSafe, Connection, Executor, PgConnection, PgPool, Postgres, Row, SqlSafeStr, SqlStr,
    Statement as _,
};

use super::{Rows, Statement, commit_error, pool_options, rolled_back, rows_affected};
use crate::field_map::FieldMap;
use crate::template::plain;
use crate::{Connector, ConnectorError, Credential, Reply, Request, SetupError};

pub(super) struct Database {
    options: PgConnectOptions,
    pool: OnceLock<PgPool>,
}

impl Database {
    pub(super) fn new(url: &str) -> Result<Self, SetupError> {
        crate::http_client::refuse_inline_password(url)?;
        let options = url.parse().map_err(|error: sqlx::Error| SetupError::ServerUrl(error.to_string()))?;
        Ok(Self { options, pool: OnceLock::new() })
    }
}

pub(super) struct Tool {
    pub(super) database: Arc<Database>,
    pub(super) credential: Option<Arc<Credential>>,
    pub(super) statement: Statement,
    pub(super) map: FieldMap,
    pub(super) is_read: bool,
    pub(super) plan: Mutex<Option<Arc<Plan>>>,
}

/// The statement as it is sent, once the server has named its types.
pub(super) struct Plan {
    sql: SqlStr,
    parameter_types: Vec<String>,
    returns_rows: bool,
}

impl Tool {
    async fn connection(&self) -> Result<PoolConnection<Postgres>, ConnectorError> {
        let options = &self.database.options;
        let pool = self.database.pool.get_or_init(|| pool_options().connect_lazy_with(options.clone()));
        if let Some(credential) = &self.credential {
            // Connections made from now on use the password as it is now.
            let secret = credential.secret().await?;
            let username = secret.username().unwrap_or(options.get_username());
            pool.set_connect_options(options.clone().username(username).password(secret.expose()));
        }
        pool.acquire().await.map_err(refused)
    }

    async fn make_plan(&self, connection: &mut PgConnection) -> sqlx::Result<Plan> {
        let untyped = AssertSqlSafe(self.statement.text(|number| format!("${number}")));
        let prepared = connection.prepare(untyped.into_sql_str()).await?;
        let types = prepared.parameters().and_then(|parameters| parameters.left()).unwrap_or_default();
        let mut parameter_types: Vec<String> = Vec::new();
        for parameter in types {
            // With -1, `char(8)` is named `bpchar`, not `character`, which would cut the value to one letter.
            let name = sqlx::query_scalar("SELECT format_type($1, -1)").bind(parameter.oid());
            parameter_types.push(name.fetch_one(&mut *connection).await?);
        }
        let type_of = |number: usize| parameter_types.get(number - 1).map_or("text", String::as_str);
        let mut sql = self.statement.text(|number| format!("CAST(${number}::text AS {})", type_of(number)));
        let returns_rows = !prepared.columns().is_empty();
        if returns_rows {
            sql =
                format!("WITH reach_rows AS ({sql}) SELECT row_to_json(reach_rows.*)::text FROM reach_rows");
        }
        Ok(Plan { sql: AssertSqlSafe(sql).into_sql_str(), parameter_types, returns_rows })
    }

    async fn run(&self, request: Request<'_>) -> Result<Reply, ConnectorError> {
        let mut connection = self.connection().await?;
        let known = self.plan.lock().clone();
        let plan = match known {
            Some(plan) => plan,
            None => Arc::new(self.make_plan(&mut connection).await.map_err(refused)?),
        };
        *self.plan.lock() = Some(plan.clone());

        // The server goes on with a statement whose client has left, unless it has the deadline too.
        let left = request.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout_ms = left.map_or(0, |left| (left.as_millis() + 1).min(i32::MAX as u128));
        let mode = if self.is_read { " READ ONLY" } else { "" };
        let begin = AssertSqlSafe(format!("BEGIN{mode}; SET LOCAL statement_timeout = {timeout_ms}"));
        let mut transaction = connection.begin_with(begin).await.map_err(refused)?;

        let values = self.statement.values(request.args_to_send()).zip(&plan.parameter_types);
        let query = values.fold(sqlx::query(plan.sql.clone()), |query, (value, type_name)| {
            query.bind(as_text(value, type_name))
        });
        let reply = if plan.returns_rows {
            let (mut rows, mut stream) = (Rows::default(), query.fetch(&mut *transaction));
            while let Some(row) = stream.try_next().await.map_err(refused)? {
                rows.push(RawValue::from_string(row.try_get(0).map_err(refused)?))?;
            }
            rows.finish(&self.map)
        } else {
            rows_affected(query.execute(&mut *transaction).await.map_err(refused)?.rows_affected())
        };
        transaction.commit().await.map_err(|error| commit_error(error, blames_input))?;
        Ok(reply)
    }
}

#[async_trait]
impl Connector for Tool {
    fn kind(&self) -> &'static str {
        "sql"
    }

    async fn call(&self, request: Request<'_>) -> Result<Reply, ConnectorError> {
        // The cause may be a table that has changed, so the types are asked for again.
        self.run(request).await.inspect_err(|_| *self.plan.lock() = None)
    }

    async fn probe(&self) -> Result<(), ConnectorError> {
        self.make_plan(&mut *self.connection().await?).await.map(drop).map_err(refused)
    }
}

/// A value as PostgreSQL reads that type from text.
fn as_text(value: &Value, type_name: &str) -> Option<String> {
    match (value, type_name.strip_suffix("[]")) {
        (Value::Null, _) => None,
        _ if matches!(type_name, "json" | "jsonb") => Some(exact::to_json(value).to_string()),
        (Value::Array(items), Some(item_type)) => {
            let quoted = |text: String| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
            let items = items.iter().map(|item| as_text(item, item_type).map_or("NULL".to_owned(), quoted));
            Some(format!("{{{}}}", items.collect::<Vec<_>>().join(",")))
        }
        _ => Some(plain(value).into_owned()),
    }
}

/// The classes of bad data, broken constraints, and a function's own `RAISE`.
fn blames_input(code: &str) -> bool {
    ["22", "23", "P0"].iter().any(|class| code.starts_with(class))
}

fn refused(error: sqlx::Error) -> ConnectorError {
    rolled_back(error, blames_input)
}
