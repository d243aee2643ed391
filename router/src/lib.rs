//! Decides every tool call of an AI agent by policy, runs it safely and records why.

pub mod connectors;
pub mod intent;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "models")]
pub mod models;
pub mod otel;
