//! The pipeline as an embedder uses it, with a real spool and real SQLite.

#![allow(clippy::unwrap_used, clippy::panic)]

mod approvals;
mod events;
mod idempotency;
mod limits;
mod pending;
mod policy;
mod registry;
mod results;
mod rig;
