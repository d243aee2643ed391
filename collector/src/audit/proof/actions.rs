//! Checks that audit queries show what the log holds, and mends the `actions` table where they do not.

use std::sync::Arc;

use reach_schemas::audit::Rebuilt;
use reach_schemas::keys::Grant;
use reach_schemas::{Event, Json};

use crate::audit::query::wait_for_all;
use crate::audit::reads::done_by;
use crate::audit::removal::jobs;
use crate::audit::{Audit, AuditError};
use crate::{actions, traces};

/// The traces whose rows in `actions` are not what their events give.
pub(super) async fn misshown_traces(audit: &Arc<Audit>) -> Result<Vec<String>, AuditError> {
    let compare = async || {
        let as_of = wait_for_all(&audit.queries).await?;
        Ok::<_, AuditError>(audit.queries.actions.differing_traces(as_of).await?)
    };
    if compare().await?.is_empty() {
        return Ok(Vec::new());
    }
    // A removal changes the events first and the table after, so it may have come between.
    let _ = jobs::catch_up(&audit.remover).await;
    let _no_removals = audit.remover.pause().await;
    compare().await
}

/// Writes the rows of those traces anew. The log records that it was needed.
pub(crate) async fn rebuild(audit: &Arc<Audit>, key: &Grant) -> Result<Rebuilt, AuditError> {
    let traces = misshown_traces(audit).await?;
    let rebuilt = Rebuilt { traces: traces.len() as u64 };
    let event = Event { input_snapshot: Some(Json::of(&rebuilt)), ..Event::admin("reach.rebuild") };
    audit.queries.log.record(vec![done_by(key, event)]).await?;
    let _no_removals = audit.remover.pause().await;
    actions::delete_traces(&audit.queries.store, &traces).await?;
    traces::refresh(&audit.queries.traces, traces).await?;
    Ok(rebuilt)
}
