//! A cache of the last few large traces, so that asking for one step does not read them all again.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use reach_schemas::keys::Pins;
use tokio::sync::Semaphore;

use super::loaded::{Loaded, analyse, rows_by_trace};
use super::read::NOT_ADMIN;
use super::{TraceError, Traces};

const MAX_KEPT_TRACES: usize = 4;
const MAX_KEPT_BYTES: usize = 256 << 20;
const MAX_OPENING_AT_ONCE: usize = 4;

pub(super) struct Opened {
    kept: Mutex<VecDeque<Arc<Loaded>>>,
    opening: Semaphore,
}

impl Opened {
    pub(super) fn new() -> Self {
        Self { kept: Mutex::default(), opening: Semaphore::new(MAX_OPENING_AT_ONCE) }
    }

    /// Bounds the memory of the traces that are being read.
    pub(super) async fn permit(&self) -> impl Send {
        self.opening.acquire().await
    }

    pub(super) async fn load(
        &self,
        traces: &Traces,
        trace_id: &str,
        pins: &Pins,
    ) -> Result<Option<Arc<Loaded>>, TraceError> {
        let read = async || {
            let rows = rows_by_trace(traces, &[trace_id], 0, pins).await?;
            analyse(traces, rows.into_values().collect()).await.map(|mut it| it.pop().map(Arc::new))
        };
        // Only whole traces are kept, and they are not for a pinned key.
        if !pins.is_empty() {
            return read().await;
        }
        let kept = self.kept.lock().iter().find(|loaded| loaded.chain.trace_id == trace_id).cloned();
        if let Some(kept) = kept {
            let sql = format!(
                "SELECT count(), sum(length(identity_seal) + length(payload_seal) + length(approver_seal)
                    + length(messages_seal))
                 FROM events WHERE trace_id = ? AND {NOT_ADMIN}"
            );
            let client = traces.store.client_for_few_rows();
            if client.query(&sql).bind(trace_id).fetch_all::<(u64, u64)>().await? == [kept.state] {
                return Ok(Some(kept));
            }
            self.kept.lock().retain(|loaded| loaded.chain.trace_id != trace_id);
        }

        let Some(loaded) = read().await? else { return Ok(None) };
        if loaded.is_large() {
            let mut kept = self.kept.lock();
            kept.push_front(loaded.clone());
            kept.truncate(MAX_KEPT_TRACES);
            while kept.len() > 1 && kept.iter().map(|loaded| loaded.stored_bytes).sum::<usize>() > MAX_KEPT_BYTES {
                kept.pop_back();
            }
        }
        Ok(Some(loaded))
    }
}

