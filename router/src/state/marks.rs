//! Small named facts: what a conversation was granted, approvals that were extended, tools that are disabled.

use std::collections::BTreeMap;

use super::batcher::MAX_BATCH;
use super::{NEVER, Param, State, StateError, digest, now_ms, placeholders};

pub(crate) struct Mark<'a> {
    pub(crate) scope: &'a str,
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
    /// Whose erasure removes it.
    pub(crate) user_id: Option<&'a str>,
    pub(crate) trace_id: Option<&'a str>,
    pub(crate) due_at: i64,
}

impl<'a> Mark<'a> {
    /// A mark that is nobody's and never lapses.
    pub(crate) fn lasting(scope: &'a str, name: &'a str) -> Self {
        Self { scope, name, value: "", user_id: None, trace_id: None, due_at: NEVER }
    }
}

impl State {
    /// Sets a mark. One that exists keeps its value and gets the new time.
    pub(crate) async fn mark(&self, mark: Mark<'_>) -> Result<(), StateError> {
        let sql = "INSERT INTO reach_marks (scope, name, value, user_hash, trace_hash, due_at) \
                   VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (scope, name) DO UPDATE SET due_at = $6";
        let hashed = |name: Option<&str>| Param::Text(name.map(|name| digest(&[name])).unwrap_or_default());
        let mut params: Vec<_> = [mark.scope, mark.name, mark.value].map(Param::from).into();
        params.extend([hashed(mark.user_id), hashed(mark.trace_id), Param::Number(mark.due_at)]);
        self.database.run(sql, params).await.map(drop)
    }

    /// Sets lasting marks of one scope, each a name and a value. With `replaces`, one that exists takes the new value.
    pub(crate) async fn mark_all(
        &self,
        scope: &str,
        marks: &[(&str, String)],
        replaces: bool,
    ) -> Result<(), StateError> {
        let on_conflict = if replaces { "UPDATE SET value = excluded.value" } else { "NOTHING" };
        for marks in marks.chunks(MAX_BATCH) {
            let sql = format!(
                "INSERT INTO reach_marks (scope, name, value, user_hash, trace_hash, due_at) VALUES {} \
                 ON CONFLICT (scope, name) DO {on_conflict}",
                placeholders(marks.len(), 6)
            );
            let row = |(name, value): &(&str, String)| {
                [scope, name, value, "", ""].map(Param::from).into_iter().chain([Param::Number(NEVER)])
            };
            self.database.run(&sql, marks.iter().flat_map(row).collect()).await?;
        }
        Ok(())
    }

    pub(crate) async fn unmark(&self, scope: &str, name: &str) -> Result<(), StateError> {
        let sql = "DELETE FROM reach_marks WHERE scope = $1 AND name = $2";
        self.database.run(sql, vec![scope.into(), name.into()]).await.map(drop)
    }

    /// The value of each mark of a scope, by name.
    pub(crate) async fn marks(&self, scope: &str) -> Result<BTreeMap<String, String>, StateError> {
        let sql = "SELECT name, value FROM reach_marks WHERE scope = $1 AND due_at > $2";
        let rows = self.database.run(sql, vec![scope.into(), Param::Number(now_ms())]).await?;
        rows.iter().map(|row| Ok((row.text(0)?, row.text(1)?))).collect()
    }
}
