//! The real `reach mcp` and `/mcp`, driven message by message. The official clients are in tests/interop/mcp.

mod adopting;
mod client;
mod crashes;
mod gateway;
mod numbers;
mod refusals;
mod serving;
mod traces;
mod upstreams;
