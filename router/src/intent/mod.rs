//! Finds the tool that a request in words asks for.
