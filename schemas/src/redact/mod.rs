//! Redaction.
/// The redactor.
pub struct Redactor;
