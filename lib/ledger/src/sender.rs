//! Who handed an event to the collector, and whether that makes it a router's record or only a sender's claim.

use std::collections::BTreeSet;

use reach_schemas::event::RecordedBy;

/// The sender of the collector's own records: erasures, holds, expiries, key changes and audit reads.
/// No key may have this name.
pub const OWN_SENDER: &str = "reach:collector";

/// The sender of the events of the gateway that runs beside a collector. No key may have this name.
pub const GATEWAY_SENDER: &str = "reach:gateway";

/// What the collector knows of the key that sent an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sender<'a> {
    /// The key's name.
    pub name: &'a str,
    /// Whether it may `route`.
    pub can_route: bool,
}

impl<'a> Sender<'a> {
    /// The collector itself.
    pub const COLLECTOR: Self = Self::ingesting(OWN_SENDER);

    /// A key that may only `ingest`.
    pub const fn ingesting(name: &'a str) -> Self {
        Self { name, can_route: false }
    }

    /// A key that may `route`.
    pub const fn routing(name: &'a str) -> Self {
        Self { name, can_route: true }
    }
}

/// The routers among the senders of format-1 records, which do not say whether their key could `route`. They are
/// the senders of any event that only such a key could send.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Format1Routers(pub BTreeSet<String>);

impl Format1Routers {
    /// Whether a router or another sender recorded an event, from its `format`, `sender` and `routed`.
    pub fn recorded_by(&self, format: u8, sender: &str, routed: bool) -> RecordedBy {
        match sender {
            OWN_SENDER => RecordedBy::Collector,
            GATEWAY_SENDER => RecordedBy::Router,
            _ if routed || (format == 1 && self.0.contains(sender)) => RecordedBy::Router,
            _ => RecordedBy::Sender,
        }
    }
}
