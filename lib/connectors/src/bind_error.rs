//! Mistakes in the configuration of connectors.

/// A mistake in how a tool, a connector or a credential is configured.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{kind} {name}: {problem}")]
pub struct BindError {
    kind: &'static str,
    name: String,
    problem: String,
}

impl BindError {
    /// A problem with the `kind` of entry, such as `tool`, that has this name.
    pub fn new(kind: &'static str, name: &str, problem: String) -> Self {
        Self { kind, name: name.to_owned(), problem }
    }
}
