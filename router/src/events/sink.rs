//! Where spooled events go.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use reach_schemas::Event;
use reach_schemas::api::IngestReply;

/// Takes batches of events. One that was taken may be sent again after a crash.
#[async_trait]
pub trait Sink: Send + Sync {
    /// Stores events, one JSON object a line. It returns `Ok` only when they are on disk.
    async fn send(&self, json_lines: Bytes) -> Result<IngestReply, SinkError>;

    /// Whether it is a collector, which takes a decision as its grounds. Any other sink gets it in words.
    fn is_collector(&self) -> bool {
        false
    }
}

/// A collector in the router's own process. It takes the router's events as they are, in place of the spool, and as a
/// [`Sink`] those that other processes leave there.
#[async_trait]
pub trait LocalLog: Sink {
    /// Fails if it cannot take the events of one more call, even with `spare_bytes` beyond its own limit.
    fn check_room(&self, spare_bytes: u64) -> Result<(), SinkError>;

    /// Numbers an event that is already redacted, and appends it. Returns the offset after it.
    fn append(&self, event: Event) -> u64;

    /// Returns when all before this offset is on disk.
    async fn sync(&self, end: u64) -> Result<(), SinkError>;
}

/// Why a batch was not taken.
#[derive(Debug, Clone, thiserror::Error)]
pub enum SinkError {
    /// The batch is split and sent again.
    #[error("the batch is too large")]
    TooLarge,
    /// The batch is kept and sent again later.
    #[error("{0}")]
    Unavailable(String),
}

impl SinkError {
    pub(super) fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

impl From<reach_journal::Error> for SinkError {
    fn from(error: reach_journal::Error) -> Self {
        Self::unavailable(error)
    }
}

#[async_trait]
impl Sink for reach_client::Client {
    async fn send(&self, json_lines: Bytes) -> Result<IngestReply, SinkError> {
        self.send_router_events(json_lines).await.map_err(|error| match error.status() {
            Some(413) => SinkError::TooLarge,
            _ => SinkError::unavailable(error),
        })
    }

    fn is_collector(&self) -> bool {
        true
    }
}

/// Appends to a file that `reach replay --file` opens.
pub(crate) struct FileSink(Arc<File>);

impl FileSink {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        Ok(Self(Arc::new(options.create(true).append(true).open(path)?)))
    }
}

#[async_trait]
impl Sink for FileSink {
    async fn send(&self, json_lines: Bytes) -> Result<IngestReply, SinkError> {
        let file = self.0.clone();
        let writing = tokio::task::spawn_blocking(move || {
            (&*file).write_all(&json_lines)?;
            file.sync_data()
        });
        writing.await.map_err(SinkError::unavailable)?.map_err(SinkError::unavailable)?;
        Ok(IngestReply::default())
    }
}
