//! The server's checks of itself. Each is recorded in the log with its result, so that everyone sees the newest.

use std::sync::Arc;

use reach_schemas::audit::{AuditFilter, FinishedCheck, LatestChecks, UnfinishedCheck, Verification};
use reach_schemas::keys::Grant;
use serde::{Deserialize, Serialize};

use super::proof::evidence;
use super::{query, reads};
use crate::audit::{Audit, AuditError};

const VERB: &str = "verify";
/// How many recorded checks are searched for the newest result.
const CHECKS_SEARCHED: u32 = 20;

/// What the log keeps of a check.
#[derive(Serialize, Deserialize)]
#[serde(tag = "checked_by", rename_all = "lowercase")]
enum CheckRecord {
    Server {
        ok: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        result: Option<Verification>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// `reach audit verify` read the evidence. Only its user knows the result.
    Client,
}

/// Verifies the logs, and records what came of it.
pub(super) async fn verify(audit: &Arc<Audit>, key: &Grant) -> Result<Verification, AuditError> {
    let outcome = evidence::verify(audit).await;
    let recorded = CheckRecord::Server {
        ok: outcome.as_ref().is_ok_and(|result| result.ok),
        result: outcome.as_ref().ok().cloned(),
        error: outcome.as_ref().err().map(ToString::to_string),
    };
    reads::record(audit, key, VERB, &AuditFilter::default(), 0, recorded).await?;
    outcome
}

pub(super) async fn latest(audit: &Arc<Audit>) -> Result<LatestChecks, AuditError> {
    let filter = AuditFilter {
        kind: Some("admin".into()),
        tool: Some(format!("{}{VERB}", reads::READ_PREFIX)),
        sender: Some(reach_ledger::OWN_SENDER.into()),
        limit: Some(CHECKS_SEARCHED),
        ..AuditFilter::default()
    };
    let mut latest = LatestChecks::default();
    for record in query::page(&audit.queries, filter, &mut audit.queries.memory.share()).await?.records {
        let recorded = record.output_snapshot.as_ref().and_then(|reply| reply.decode().ok());
        match record.listed_at().zip(recorded) {
            Some((_, CheckRecord::Client)) => {}
            Some((at, CheckRecord::Server { error: Some(error), .. })) => {
                latest.unfinished.get_or_insert(UnfinishedCheck { at, error });
            }
            Some((at, CheckRecord::Server { result: Some(result), .. })) => {
                latest.finished = Some(FinishedCheck { at, meaning: result.meaning().into(), result });
                break;
            }
            // This result was erased, or never kept. An older one must not pass for the newest.
            _ => break,
        }
    }
    Ok(latest)
}
