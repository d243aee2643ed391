//! Audit queries: which rows a filter selects, and those rows as records or as counts.

mod condition;
mod counts;
mod days;
mod freshness;
mod page;
mod records;
mod selection;

use std::sync::Arc;

pub(super) use counts::{Fields, counts};
pub(super) use freshness::wait_for_all;
pub(super) use page::{Newest, newest, page};
pub(super) use records::{Records, recorded_policy_set};
pub(super) use selection::{Selection, zone_of};

use crate::actions::Actions;
use crate::cpu::CpuPool;
use crate::log::Log;
use crate::search::Search;
use crate::store::Store;
use crate::traces::Traces;

/// What audit queries read from.
pub(crate) struct Queries {
    pub(crate) log: Arc<Log>,
    pub(crate) store: Arc<Store>,
    pub(crate) actions: Arc<Actions>,
    pub(crate) traces: Arc<Traces>,
    pub(crate) search: Arc<Search>,
    pub(crate) cpu: CpuPool,
    pub(crate) memory: reach_http::Memory,
    pub(crate) day_counts: days::DayCounts,
}
