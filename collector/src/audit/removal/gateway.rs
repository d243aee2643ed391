//! The gateway that runs beside the collector, as an erasure sees it.

use futures_util::future::BoxFuture;

/// Why a [`LocalGateway`] could not do as it was asked.
pub type GatewayError = Box<dyn std::error::Error + Send + Sync>;

/// The gateway that runs beside the collector, which has copies of what an erasure removes.
pub trait LocalGateway: Send + Sync {
    /// Returns when the collector has every event in the gateway's spool.
    fn flush(&self) -> BoxFuture<'_, Result<(), GatewayError>>;
    /// Erases these users and these traces from the gateway's state, and flushes the spool.
    fn erase(&self, users: Vec<String>, traces: Vec<String>) -> BoxFuture<'_, Result<(), GatewayError>>;
}
