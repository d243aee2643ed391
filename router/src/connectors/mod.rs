//! The ways to reach a tool.
