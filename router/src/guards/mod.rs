//! The guards that one process keeps in memory. Those that must be shared or durable are in `state`.

mod health;
mod throttle;
mod traces;

pub(crate) use health::{Health, Passage, Sign};
pub(crate) use reach_schemas::recent::{Recent, key_of};
pub(crate) use throttle::{Limit, Measure, Slots, Throttle};
pub(crate) use traces::Traces;
