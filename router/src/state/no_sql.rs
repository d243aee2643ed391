//! Takes the place of `sql.rs` in a build with no database driver. Its types have no values.

use std::convert::Infallible;
use std::path::Path;

use super::{Param, StateError};

#[derive(Clone)]
pub(super) struct Database(Infallible);

pub(super) struct Row(Infallible);

impl Database {
    pub(super) async fn sqlite(_: &Path, _: &'static str) -> Result<Self, StateError> {
        Err(StateError::Failed("this build lacks the `sqlite` feature".into()))
    }

    pub(super) async fn in_memory(schema: &'static str) -> Result<Self, StateError> {
        Self::sqlite(Path::new(""), schema).await
    }

    pub(super) async fn postgres(_: &str, _: &'static str) -> Result<Self, StateError> {
        Err(StateError::Failed("this build lacks the `postgres` feature".into()))
    }

    pub(super) async fn run(&self, _: &str, _: Vec<Param>) -> Result<Vec<Row>, StateError> {
        match self.0 {}
    }

    pub(super) async fn scrub(&self) -> Result<(), StateError> {
        match self.0 {}
    }

    pub(super) async fn close(&self) {}
}

impl Row {
    pub(super) fn text(&self, _: usize) -> Result<String, StateError> {
        match self.0 {}
    }

    pub(super) fn number(&self, _: usize) -> Result<i64, StateError> {
        match self.0 {}
    }
}
