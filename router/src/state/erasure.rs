//! Erasure: empties the rows of some users and traces, then removes their old versions from the database's files.

use std::sync::atomic::Ordering;

use super::{NEVER, Param, State, StateError, digest, placeholders};

/// How many users or traces one statement names, so that it never holds up a write for long.
const NAMES_PER_STATEMENT: usize = 500;

impl State {
    /// Forgets what these users and traces did, and returns the number of calls. Their keys stay used.
    pub(crate) async fn erase(
        &self,
        users: &[String],
        traces: &[String],
        keep_keys_until: i64,
    ) -> Result<u64, StateError> {
        let mut erased = 0;
        for (column, names) in [("user_hash", users), ("trace_hash", traces)] {
            for names in names.chunks(NAMES_PER_STATEMENT) {
                erased += self.erase_by(column, names, keep_keys_until).await?;
            }
        }
        self.scrub_if_needed().await?;
        Ok(erased)
    }

    async fn erase_by(
        &self,
        column: &str,
        names: &[String],
        keep_keys_until: i64,
    ) -> Result<u64, StateError> {
        let hashes = || names.iter().map(|name| Param::Text(digest(&[name])));
        let among = format!("{column} IN {}", placeholders(1, names.len()));
        let empty_calls = format!(
            "UPDATE reach_calls SET call = '', outcome = '', result = '', ending = '', ending_at = 0, \
             user_hash = '', trace_hash = '', \
             phase = CASE WHEN phase = 'freed' THEN phase ELSE 'done' END, \
             due_at = CASE WHEN phase IN ('done', 'freed', 'awaiting') THEN ${} ELSE {NEVER} END \
             WHERE {among} RETURNING due_at",
            names.len() + 1
        );
        let params = hashes().chain([Param::Number(keep_keys_until)]).collect();
        let calls = self.remove(&empty_calls, params).await?;
        let delete_marks = format!("DELETE FROM reach_marks WHERE {among} RETURNING due_at");
        self.remove(&delete_marks, hashes().collect()).await?;
        Ok(calls as u64)
    }

    /// Runs a statement that removes data and returns a row for each one that it changed. Returns their number.
    pub(super) async fn remove(&self, sql: &str, params: Vec<Param>) -> Result<usize, StateError> {
        let changed = self.database.run(sql, params).await?.len();
        self.needs_scrub.fetch_or(changed > 0, Ordering::AcqRel);
        Ok(changed)
    }

    /// A scrub that fails stays due, since a second try at the erasure finds no row to change.
    pub(super) async fn scrub_if_needed(&self) -> Result<(), StateError> {
        if !self.needs_scrub.swap(false, Ordering::AcqRel) {
            return Ok(());
        }
        self.database.scrub().await.inspect_err(|_| self.needs_scrub.store(true, Ordering::Release))
    }
}
