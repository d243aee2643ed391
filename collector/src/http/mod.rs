//! Connections and request bodies, each within its limits.

mod body;
mod listener;
mod paced;
mod tls;

pub(crate) use body::{Body, BodyBudget};
pub use listener::Listener;
pub use tls::Tls;
