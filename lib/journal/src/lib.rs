//! An append-only file with group commit, for records that must survive a crash.
//!
//! Records are numbered from 0, with no gaps, across restarts. One thread gathers what was appended
//! into a group, writes it and calls fsync once. Readers see a record only after that.
//!
//! - A record for which [`Journal::sync`] has returned is there after any crash.
//! - A half-written last group is cut off on opening. Damage anywhere else is an error, never a skip.
//! - A full journal refuses new records; it never drops old ones.
//! - After a failed write nothing is accepted or confirmed until the same group has been written whole.
//!
//! ```
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! # let folder = tempfile::tempdir()?;
//! let journal = reach_journal::Journal::open(folder.path(), Default::default())?;
//! let offset = journal.append(b"refund SO-7")?;
//! journal.sync().await?;
//! let mut reader = journal.reader(offset);
//! let batch = reader.read(1 << 20)?;
//! assert_eq!(batch.iter().next(), Some((0, &b"refund SO-7"[..])));
//! journal.release(batch.end())?;
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod frame;
mod journal;
mod reader;
mod segment;
mod shared;
mod writer;

pub use error::Error;
pub use journal::Journal;
pub use reader::{Batch, Reader};
pub use shared::Options;
