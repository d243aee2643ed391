//! Audit queries: which rows a filter selects, and those rows as records or as counts.

mod condition;
mod counts;
mod places;
mod records;
mod selection;

pub(super) use counts::{counts, field, with_owners};
pub(super) use records::{Records, newest, page, recorded_policy_set};
pub(super) use selection::Selection;
