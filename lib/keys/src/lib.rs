//! Stores API keys, and says what each may do. `reach-http` checks them in front of routes.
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

mod secret;
mod store;

pub use reach_schemas::private_files::create_private_folder;
pub use secret::{ADMIN_KEY_FILE, KeyId, admin_key_in};
pub use store::{KeyError, Keys};
