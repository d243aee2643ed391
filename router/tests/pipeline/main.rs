//! The pipeline as an embedder uses it, with a real spool and real SQLite.
//!
//! With `REACH_TEST_POSTGRES` set, the same tests keep their state on that server: see `tests/interop/postgres`.

#![allow(clippy::unwrap_used, clippy::panic)]
#![expect(unused_must_use, reason = "`Rig::expect` has checked the outcome that it returns")]

mod approvals;
mod embedding;
mod erasure;
mod events;
mod idempotency;
mod limits;
mod loops;
mod pending;
mod policy;
mod registry;
mod results;
mod rig;
mod sensitive;
mod suggestions;
