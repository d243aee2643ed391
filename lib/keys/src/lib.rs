//! API keys, what each may do, and the HTTP layer that checks them.
//!
//! The collector and the gateway share this layer, and with it one shape for every HTTP error.
//!
//! ```
//! use reach_keys::Keys;
//! use reach_schemas::keys::{Grant, Permission};
//!
//! # let folder = tempfile::tempdir()?;
//! let keys = Keys::open(folder.path().join("keys.json"), "the-first-admin-key")?;
//! let made = keys.add(Grant { name: "ci".into(), can: vec![Permission::Ingest], ..Grant::default() })?;
//! assert!(keys.authenticate(&made.key).is_some_and(|grant| !grant.allows(Permission::Read)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod api_error;
mod check;
mod file;
mod routes;
mod store;

pub use api_error::{ApiError, ApiJson, ApiPath, ApiQuery};
pub use check::{Authorized, key_id};
pub use file::{ADMIN_KEY_FILE, admin_key_in, create_private_folder, write_private};
pub use routes::{Recorder, routes};
pub use store::{KeyError, Keys};
