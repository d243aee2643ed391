//! The typed HTTP client of the Agent-Reach collector and gateway.
//!
//! ```no_run
//! # async fn example() -> Result<(), reach_client::ClientError> {
//! let client = reach_client::Client::new("http://127.0.0.1:4318", Some("KEY"))?;
//! if let Some(cause) = client.trace("tr_41c").await?.cause {
//!     println!("step {}: {}", cause.step, cause.summary);
//! }
//! # Ok(()) }
//! ```

mod audit;
mod error;
mod events;
mod gateway;
mod keys;
mod traces;
mod transport;

pub use error::ClientError;
pub use transport::Client;
