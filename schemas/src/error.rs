//! Errors of other libraries, put into words.

use std::error::Error;

/// The innermost cause of an error. For a network failure, the outer ones only repeat the address.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
