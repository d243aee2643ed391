//! What the collector and the gateway share as servers: a listener, authentication, a budget of memory, and one shape
//! for every error.
//!
//! ```no_run
//! use axum::routing::get;
//! use reach_http::{Authorized, Listener, protect};
//! use reach_schemas::keys::Permission;
//!
//! # async fn example(keys: reach_keys::Keys) -> std::io::Result<()> {
//! let whoami = axum::Router::new().route("/whoami", get(async |key: Authorized| key.name.clone()));
//! let routes = protect(&keys, &[Permission::Read], whoami);
//! Listener::bind("127.0.0.1:8080", None).await?.serve(routes, Default::default()).await;
//! # Ok(()) }
//! ```

mod auth;
mod body;
mod error;
mod extract;
mod key_routes;
mod listener;
mod memory;
mod paced;
mod tls;

pub use auth::{Authorized, authorize, key_id, protect, protect_narrowed};
pub use body::HeldBody;
pub use error::ApiError;
pub use extract::{ApiJson, ApiPath, ApiQuery};
pub use key_routes::{Recorder, key_routes};
pub use listener::Listener;
pub use memory::{Memory, NoMemory, Share};
pub use paced::TooSlow;
pub use tls::{Tls, TlsError};
