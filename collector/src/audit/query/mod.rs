//! Audit queries: which rows a filter selects, and those rows as records or as counts.

mod condition;
mod counts;
mod freshness;
mod page;
mod records;
mod selection;

pub(super) use counts::{Fields, counts};
pub(super) use freshness::wait_for_all;
pub(super) use page::{Newest, newest, page};
pub(super) use records::{Records, recorded_policy_set};
pub(super) use selection::{Selection, zone_of};
