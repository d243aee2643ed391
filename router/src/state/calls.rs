//! One row for each call that must never run twice, or that outlives its request.
//!
//! ```text
//! awaiting ─▶ running ─▶ pending ─▶ done or freed
//!                └─────▶ unknown ─▶ done or freed
//! ```
//! Any phase may also end at once. Only `freed` lets the idempotency key be claimed again.

use std::collections::BTreeMap;

use super::{Database, KeptEvent, Param, State, StateError, StoredOutcome, now_ms, placeholders, sql::Row};

const COLUMNS: &str = "action_id, args_hash, phase, due_at, call, outcome, result, began_at";
/// The most rows that a listing returns.
const MAX_LISTED: usize = 1000;
/// The most rows that one sweep takes on.
const MAX_TAKEN: usize = 64;

/// Where a call stands, which also says what its `due_at` means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// It waits for an approver, until it is due.
    Awaiting,
    /// A router is running it, and renews the lease. Once that is due, the router is presumed dead.
    Running,
    /// The upstream has the work. It is polled, or reported as stuck, when due.
    Pending,
    /// It may have run. It stays so until a result or a person settles it.
    Unknown,
    /// It has its outcome, which is kept until due.
    Done,
    /// As `Done`, but the row has given up its key.
    Freed,
}

impl Phase {
    const ALL: [Self; 6] =
        [Self::Awaiting, Self::Running, Self::Pending, Self::Unknown, Self::Done, Self::Freed];

    fn as_str(self) -> &'static str {
        match self {
            Self::Awaiting => "awaiting",
            Self::Running => "running",
            Self::Pending => "pending",
            Self::Unknown => "unknown",
            Self::Done => "done",
            Self::Freed => "freed",
        }
    }
}

pub(crate) struct NewCall {
    pub(crate) key_hash: String,
    pub(crate) action_id: String,
    pub(crate) args_hash: String,
    pub(crate) user_hash: String,
    pub(crate) trace_hash: String,
    pub(crate) due_at: i64,
    pub(crate) call: String,
}

pub(crate) struct CallRow {
    pub(crate) action_id: String,
    pub(crate) args_hash: String,
    pub(crate) phase: Phase,
    pub(crate) due_at: i64,
    /// Empty once erased.
    pub(crate) call: String,
    /// These two are read with [`State::outcome_of`].
    pub(super) outcome: String,
    pub(super) result: String,
    pub(super) began_at: i64,
}

/// A change of phase that happens only if the row is in one of the phases `from`.
#[derive(Clone)]
pub(crate) struct Move {
    pub(crate) action_id: String,
    pub(crate) from: &'static [Phase],
    pub(crate) to: Phase,
    pub(crate) due_at: i64,
    /// `None` keeps what the row has.
    pub(crate) call: Option<String>,
    /// `None` keeps what the row has.
    pub(crate) outcome: Option<StoredOutcome>,
    /// The event that tells of this change. `None` keeps what the row has.
    pub(crate) event: Option<KeptEvent>,
}

impl Move {
    pub(crate) fn new(action_id: &str, from: &'static [Phase], to: Phase, due_at: i64) -> Self {
        Self { action_id: action_id.into(), from, to, due_at, call: None, outcome: None, event: None }
    }
}

impl State {
    /// Inserts the call as running. False if its key or its action id is taken.
    pub(crate) async fn claim(&self, call: NewCall) -> Result<bool, StateError> {
        self.claims.submit(call).await
    }

    /// False if the row was in another phase. Of two equal moves, exactly one wins.
    pub(crate) async fn advance(&self, change: Move) -> Result<bool, StateError> {
        self.moves.submit(change).await
    }

    pub(crate) async fn call_by_key(&self, key_hash: &str) -> Result<Option<CallRow>, StateError> {
        Ok(self.calls_where("key_hash = $1", vec![key_hash.into()]).await?.pop())
    }

    pub(crate) async fn call_by_id(&self, action_id: &str) -> Result<Option<CallRow>, StateError> {
        // PostgreSQL refuses such text, and no stored id has any.
        if action_id.contains('\0') {
            return Ok(None);
        }
        Ok(self.calls_where("action_id = $1", vec![action_id.into()]).await?.pop())
    }

    /// The oldest calls in either phase.
    pub(crate) async fn calls_in(&self, phases: [Phase; 2]) -> Result<Vec<CallRow>, StateError> {
        let condition = format!("phase IN ($1, $2) ORDER BY began_at LIMIT {MAX_LISTED}");
        self.calls_where(&condition, phases.map(|phase| phase.as_str().into()).into()).await
    }

    /// Calls with these arguments, for this user, that wait for an approval or a result, or are unknown.
    pub(crate) async fn calls_waiting(
        &self,
        args_hash: &str,
        user_hash: &str,
    ) -> Result<Vec<CallRow>, StateError> {
        let condition = format!(
            "args_hash = $1 AND user_hash = $2 \
             AND phase IN ('awaiting', 'pending', 'unknown') LIMIT {MAX_TAKEN}"
        );
        self.calls_where(&condition, vec![args_hash.into(), user_hash.into()]).await
    }

    /// Unfinished calls whose time has come.
    pub(crate) async fn calls_due(&self) -> Result<Vec<CallRow>, StateError> {
        let condition = format!(
            "phase IN ('awaiting', 'running', 'pending') \
             AND due_at <= $1 ORDER BY due_at LIMIT {MAX_TAKEN}"
        );
        self.calls_where(&condition, vec![Param::Number(now_ms())]).await
    }

    /// Moves the time at which a row is due, if no other router has. The one that wins does the work.
    pub(crate) async fn postpone(
        &self,
        action_id: &str,
        due_at: i64,
        until: i64,
    ) -> Result<bool, StateError> {
        let sql = "UPDATE reach_calls SET due_at = $1 WHERE action_id = $2 AND due_at = $3 RETURNING due_at";
        let params = vec![Param::Number(until), action_id.into(), Param::Number(due_at)];
        Ok(!self.database.run(sql, params).await?.is_empty())
    }

    /// Drops a call that gave up its key, so that a second try can have the same action id.
    pub(crate) async fn delete_freed(&self, action_id: &str) -> Result<bool, StateError> {
        let sql = "DELETE FROM reach_calls WHERE action_id = $1 AND phase = 'freed' RETURNING due_at";
        Ok(!self.database.run(sql, vec![action_id.into()]).await?.is_empty())
    }

    /// Drops the row of a call that was refused before it started, which frees its key.
    pub(crate) async fn release(&self, action_id: &str) -> Result<(), StateError> {
        let sql = "DELETE FROM reach_calls WHERE action_id = $1 AND phase = 'running'";
        self.database.run(sql, vec![action_id.into()]).await.map(drop)
    }

    pub(super) async fn calls_where(
        &self,
        condition: &str,
        params: Vec<Param>,
    ) -> Result<Vec<CallRow>, StateError> {
        let sql = format!("SELECT {COLUMNS} FROM reach_calls WHERE {condition}");
        self.database.run(&sql, params).await?.iter().map(read_row).collect()
    }
}

fn read_row(row: &Row) -> Result<CallRow, StateError> {
    let name = row.text(2)?;
    let phase = Phase::ALL.into_iter().find(|phase| phase.as_str() == name);
    Ok(CallRow {
        action_id: row.text(0)?,
        args_hash: row.text(1)?,
        phase: phase
            .ok_or_else(|| StateError::Failed(format!("a newer release wrote the phase {name:?}")))?,
        due_at: row.number(3)?,
        call: row.text(4)?,
        outcome: row.text(5)?,
        result: row.text(6)?,
        began_at: row.number(7)?,
    })
}

pub(super) async fn insert(database: Database, calls: Vec<NewCall>) -> Vec<Result<bool, StateError>> {
    let began_at = now_ms();
    let sql = |rows| {
        format!(
            "INSERT INTO reach_calls (key_hash, action_id, args_hash, user_hash, trace_hash, phase, began_at, \
             due_at, call, outcome, result) VALUES {} ON CONFLICT DO NOTHING RETURNING key_hash",
            placeholders(rows, 11)
        )
    };
    let rows = calls.into_iter().map(|call| {
        let texts = [call.key_hash.clone(), call.action_id, call.args_hash, call.user_hash, call.trace_hash];
        let mut params: Vec<_> = texts.map(Param::Text).into();
        params.extend([Phase::Running.as_str().into(), Param::Number(began_at), Param::Number(call.due_at)]);
        params.extend([Param::Text(call.call), "".into(), "".into()]);
        (call.key_hash, params)
    });
    run_in_rounds(&database, sql, rows.collect()).await
}

pub(super) async fn update(database: Database, moves: Vec<Move>) -> Vec<Result<bool, StateError>> {
    // Naming the key at all makes SQLite rewrite its index, which is a page more to sync for each row.
    let freeing = if moves.iter().any(|change| change.to == Phase::Freed) {
        "key_hash = CASE WHEN moves.phase = 'freed' THEN 'freed:' || moves.id ELSE reach_calls.key_hash END,"
    } else {
        ""
    };
    let sql = |rows| {
        format!(
            "WITH moves (id, phases, phase, due_at, call, outcome, result, ending, ending_at) AS (VALUES {}) \
             UPDATE reach_calls SET phase = moves.phase, due_at = moves.due_at, {freeing} \
             call = CASE WHEN moves.call = '' THEN reach_calls.call ELSE moves.call END, \
             outcome = CASE WHEN moves.outcome = '' THEN reach_calls.outcome ELSE moves.outcome END, \
             result = CASE WHEN moves.outcome = '' THEN reach_calls.result ELSE moves.result END, \
             ending = CASE WHEN moves.ending = '' THEN reach_calls.ending ELSE moves.ending END, \
             ending_at = CASE WHEN moves.ending = '' THEN reach_calls.ending_at ELSE moves.ending_at END \
             FROM moves WHERE reach_calls.action_id = moves.id AND reach_calls.call <> '' \
             AND moves.phases LIKE '%' || reach_calls.phase || '%' RETURNING action_id",
            placeholders(rows, 9)
        )
    };
    let rows = moves.into_iter().map(|change| {
        let (outcome, event) = (change.outcome.unwrap_or_default(), change.event.unwrap_or_default());
        let params = vec![
            change.action_id.as_str().into(),
            Param::Text(change.from.iter().map(|phase| phase.as_str()).collect()),
            change.to.as_str().into(),
            Param::Number(change.due_at),
            Param::Text(change.call.unwrap_or_default()),
            Param::Text(outcome.summary),
            Param::Text(outcome.sealed),
            Param::Text(event.text),
            Param::Number(event.stored_at),
        ];
        (change.action_id, params)
    });
    run_in_rounds(&database, sql, rows.collect()).await
}

/// Says for each row whether the statement returned its id.
///
/// A statement never holds one id twice, since both would seem to have won: a repeat goes in a later round.
/// A round is stored whole or not at all, and its failure says nothing of the others.
/// Ids go in sorted order, so that two replicas take PostgreSQL's row locks in the same order.
async fn run_in_rounds(
    database: &Database,
    sql: impl Fn(usize) -> String,
    rows: Vec<(String, Vec<Param>)>,
) -> Vec<Result<bool, StateError>> {
    let mut answers = BTreeMap::new();
    let mut rounds: Vec<BTreeMap<String, (usize, Vec<Param>)>> = Vec::new();
    for (index, (id, params)) in rows.into_iter().enumerate() {
        match rounds.iter_mut().find(|round| !round.contains_key(&id)) {
            Some(round) => drop(round.insert(id, (index, params))),
            None => rounds.push(BTreeMap::from([(id, (index, params))])),
        }
    }
    for mut round in rounds {
        let params = round.values_mut().flat_map(|(_, params)| std::mem::take(params)).collect();
        let rows = database.run(&sql(round.len()), params).await;
        let winners = rows.and_then(|rows| rows.iter().map(|row| row.text(0)).collect::<Result<Vec<_>, _>>());
        for (id, (index, _)) in round {
            answers
                .insert(index, winners.as_ref().map(|winners| winners.contains(&id)).map_err(Clone::clone));
        }
    }
    answers.into_values().collect()
}

#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_claim_that_was_stored_is_not_reported_as_failed_with_the_rest_of_its_batch() {
        let folder = tempfile::tempdir().unwrap();
        let (file, key_file) = (folder.path().join("state.db"), folder.path().join("state.key"));
        let state = State::sqlite(&file, &key_file, Default::default()).await.unwrap();
        let fail_second_round = "CREATE TRIGGER fail BEFORE INSERT ON reach_calls WHEN NEW.action_id = 'second' \
                                 BEGIN SELECT RAISE(ABORT, 'the disk is full'); END";
        state.database.run(fail_second_round, Vec::new()).await.unwrap();
        let claim = |action_id: &str| {
            let [key_hash, args_hash, user_hash, trace_hash, call] = ["same"; 5].map(String::from);
            state.claim(NewCall {
                key_hash,
                action_id: action_id.into(),
                args_hash,
                user_hash,
                trace_hash,
                due_at: 0,
                call,
            })
        };
        let (first, second) = tokio::join!(claim("first"), claim("second"));
        assert!(first.unwrap() && second.is_err());
    }
}
