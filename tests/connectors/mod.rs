//! Each connector against a real upstream on loopback. PostgreSQL and NATS are in tests/interop/connectors.

mod commands;
mod credentials;
mod rest;
mod rig;
mod spans;
mod sqlite;
