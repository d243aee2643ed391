//! A row's outcome. Its status, code and ids are in clear, and stay as long as its key. The whole of it is
//! encrypted, and goes when `retention` says.

use reach_schemas::{Code, Json, Outcome};

use super::upgrade::UNSEALED;
use super::{CallRow, PRUNE_ROWS, Param, State, StateError};

const NOT_KEPT: &str = "An earlier call with this key has this status, and its details are no longer kept. \
    Do not repeat it under a new key.";
const NOT_APPROVED: &str =
    "An earlier call with this key was rejected, or its request for approval expired. It did not run.";
/// How many of the first release's rows are sealed at a time.
const MAX_RESEALED: usize = 480;

/// The two columns that hold an outcome.
#[derive(Clone, Default)]
pub(crate) struct StoredOutcome {
    pub(super) summary: String,
    pub(super) sealed: String,
}

fn summary_message(code: Code) -> String {
    if code == Code::ApprovalRejected { NOT_APPROVED } else { NOT_KEPT }.into()
}

impl State {
    pub(crate) fn seal_outcome(
        &self,
        outcome: &Outcome,
        action_id: &str,
    ) -> Result<StoredOutcome, StateError> {
        let summary = Outcome {
            retryable: outcome.retryable,
            action_id: outcome.action_id.clone(),
            trace_id: outcome.trace_id.clone(),
            message: summary_message(outcome.code),
            status: outcome.status,
            code: outcome.code,
            ..Outcome::default()
        };
        let sealed = self.cipher.seal(Json::of(outcome).get(), action_id)?;
        Ok(StoredOutcome { summary: Json::of(&summary).get().into(), sealed })
    }

    /// The whole outcome, or only its summary if the rest has expired or its key is lost.
    pub(crate) fn outcome_of(&self, row: &CallRow) -> Result<Outcome, StateError> {
        let has_expired = self.has_expired(row);
        let whole = (!has_expired).then(|| self.cipher.open(&row.result, &row.action_id)).flatten();
        let outcome: Outcome = serde_json::from_str(whole.as_ref().unwrap_or(&row.outcome))?;
        Ok(match has_expired {
            true => Outcome {
                message: summary_message(outcome.code),
                data: None,
                warnings: Vec::new(),
                ..outcome
            },
            false => outcome,
        })
    }

    fn has_expired(&self, row: &CallRow) -> bool {
        self.retention.cutoff().is_some_and(|cutoff| row.began_at <= cutoff.as_millisecond())
    }

    /// Removes some results that have expired, and says whether more are waiting.
    pub(super) async fn expire_results(&self) -> Result<bool, StateError> {
        let Some(cutoff) = self.retention.cutoff() else { return Ok(false) };
        let cutoff = || vec![Param::Number(cutoff.as_millisecond())];
        // These were parked under a longer retention.
        let end_requests = "UPDATE reach_calls SET due_at = 0 WHERE phase = 'awaiting' AND began_at <= $1";
        self.database.run(end_requests, cutoff()).await?;
        let sql = format!(
            "UPDATE reach_calls SET result = '' WHERE key_hash IN (SELECT key_hash FROM reach_calls \
             WHERE result <> '' AND result <> '{UNSEALED}' AND began_at <= $1 LIMIT {PRUNE_ROWS}) RETURNING due_at"
        );
        Ok(self.remove(&sql, cutoff()).await? == PRUNE_ROWS as usize)
    }

    /// Has `strip` take the payload from the `call` column of unfinished calls that are older than their retention.
    pub(crate) async fn expire_payloads(
        &self,
        strip: impl Fn(&CallRow) -> Result<String, StateError>,
    ) -> Result<(), StateError> {
        let Some(cutoff) = self.retention.cutoff() else { return Ok(()) };
        let is_due = format!(
            "phase IN ('pending', 'unknown') AND began_at <= $1 AND call LIKE '%\"input_snapshot\"%' LIMIT {PRUNE_ROWS}"
        );
        for row in self.calls_where(&is_due, vec![Param::Number(cutoff.as_millisecond())]).await? {
            let sql = "UPDATE reach_calls SET call = $1 WHERE action_id = $2 AND call = $3 RETURNING due_at";
            self.remove(sql, [strip(&row)?, row.action_id, row.call].map(Param::Text).into()).await?;
        }
        Ok(())
    }

    /// Encrypts some rows that the first release wrote, and says whether more are waiting. `reseal` does so for
    /// the `call` column.
    pub(crate) async fn seal_old_rows(
        &self,
        reseal: impl Fn(&CallRow) -> Result<String, StateError>,
    ) -> Result<bool, StateError> {
        let rows =
            self.calls_where(&format!("result = '{UNSEALED}' LIMIT {MAX_RESEALED}"), Vec::new()).await?;
        for rows in rows.chunks(super::batcher::MAX_BATCH) {
            let mut params = Vec::new();
            for row in rows {
                let outcome = serde_json::from_str(&row.outcome).ok();
                let outcome =
                    outcome.map(|outcome| self.seal_outcome(&outcome, &row.action_id)).transpose()?;
                let StoredOutcome { summary, sealed } = outcome.unwrap_or_default();
                let texts = [row.action_id.clone(), row.call.clone(), reseal(row)?, summary, sealed];
                params.extend(texts.map(Param::Text));
            }
            // A row that has changed since it was read is left for the next round.
            let sql = format!(
                "WITH sealed (id, old_call, call, outcome, result) AS (VALUES {}) \
                 UPDATE reach_calls SET call = sealed.call, outcome = sealed.outcome, result = sealed.result \
                 FROM sealed WHERE reach_calls.action_id = sealed.id AND reach_calls.call = sealed.old_call \
                 AND reach_calls.result = '{UNSEALED}' RETURNING due_at",
                super::placeholders(rows.len(), 5)
            );
            self.remove(&sql, params).await?;
        }
        Ok(rows.len() == MAX_RESEALED)
    }
}
