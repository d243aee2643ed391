//! What the collector hands to those who do not trust it: checkpoints, evidence and bundles.

pub(super) mod actions;
pub(super) mod bundle;
pub(super) mod checkpoints;
pub(super) mod delivery;
pub(super) mod evidence;
