//! The real `reach` binary against real ClickHouse.

// A panic is how a test, or the code that supports it, fails.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod analysis;
mod audit;
mod collector;
mod connectors;
mod debugger;
mod demo;
mod doctor;
mod gateway;
mod guides;
mod layout;
mod limits;
mod mcp;
mod models;
mod policy;
mod search;
mod shell;
mod support;
