//! One file for each kind of work.

pub(crate) mod bulk;
pub(crate) mod debugger;
pub(crate) mod decide;
pub(crate) mod embedded;
pub(crate) mod gateway;
pub(crate) mod ingest;
pub(crate) mod mcp;
pub(crate) mod memory;
pub(crate) mod queries;
pub(crate) mod recorded;
