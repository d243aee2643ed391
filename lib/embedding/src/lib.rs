//! Turns sentences into vectors on the CPU, with a sentence-transformers model of the BERT family.
//!
//! ```no_run
//! use reach_embedding::{Folder, Role};
//!
//! let model = Folder::open("all-MiniLM-L6-v2".as_ref())?.load()?;
//! let vectors = model.embed(Role::Query, &["Where is my order?"])?;
//! assert_eq!(vectors[0].len(), 384);
//! # Ok::<(), reach_embedding::Error>(())
//! ```

mod bert;
mod folder;
mod model;
mod weights;

pub use folder::Folder;
pub use model::{Model, Role};

/// Why a model cannot be used.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn of_file(path: &std::path::Path, problem: impl std::fmt::Display) -> Self {
        Self(format!("{}: {problem}", path.display()))
    }
}
