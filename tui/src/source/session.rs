//! The traces of one conversation.

use std::collections::HashMap;
use std::sync::Arc;

use reach_client::ClientError;
use reach_schemas::Chain;
use reach_schemas::traces::TraceFilter;

use super::{PAGE, Source, not_found};

/// Of a longer session, only the latest traces are followed.
const MAX_SESSION_TRACES: usize = 10_000;

impl Source {
    /// The ids of a session's traces, oldest first.
    pub async fn session(&self, session: &str) -> Result<Vec<String>, ClientError> {
        let traces = self.list(filter_for(session), MAX_SESSION_TRACES).await?.traces;
        oldest_first(session, traces.into_iter().map(|trace| trace.trace_id).collect())
    }

    /// A session's traces with all their payloads, oldest first.
    pub async fn session_traces(&self, session: &str) -> Result<Vec<Arc<Chain>>, ClientError> {
        let client = match self {
            Self::Server(client) => client,
            Self::File(file) => {
                let by_id: HashMap<_, _> = file.chains.iter().map(|chain| (&chain.trace_id, chain)).collect();
                let ids = self.session(session).await?;
                return Ok(ids.iter().filter_map(|id| by_id.get(id).copied().cloned()).collect());
            }
        };
        let (mut filter, mut chains) = (filter_for(session), Vec::new());
        loop {
            let page = match client.chains(&filter).await {
                Err(ClientError::Refused { code, .. }) if code == "too_large" => {
                    return self.one_by_one(session).await;
                }
                page => page?,
            };
            for chain in page.chains.into_iter().take(MAX_SESSION_TRACES - chains.len()) {
                chains.push(self.whole(Arc::new(chain)).await?);
            }
            if page.next.is_none() || chains.len() == MAX_SESSION_TRACES {
                return oldest_first(session, chains);
            }
            filter.cursor = page.next;
        }
    }

    async fn one_by_one(&self, session: &str) -> Result<Vec<Arc<Chain>>, ClientError> {
        let mut chains = Vec::new();
        for id in self.session(session).await? {
            chains.push(self.trace(&id).await?);
        }
        Ok(chains)
    }
}

fn filter_for(session: &str) -> TraceFilter {
    TraceFilter { session: Some(session.to_owned()), limit: Some(PAGE), ..TraceFilter::default() }
}

fn oldest_first<T>(session: &str, mut newest_first: Vec<T>) -> Result<Vec<T>, ClientError> {
    if newest_first.is_empty() {
        return Err(not_found(format!(
            "no trace is in the session {session:?}; `reach traces --json` shows each one's session"
        )));
    }
    newest_first.reverse();
    Ok(newest_first)
}
