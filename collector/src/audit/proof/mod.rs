//! What the collector hands to those who do not trust it: evidence, bundles and delivered checkpoints.

pub(super) mod actions;
pub(super) mod bundle;
pub(super) mod delivery;
pub(super) mod evidence;
