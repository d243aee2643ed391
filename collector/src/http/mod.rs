//! Connections and request bodies, each within its limits.

mod body;
mod listener;
mod tls;

pub(crate) use body::{Body, BodyBudget};
pub use listener::Listener;
pub use tls::Tls;
