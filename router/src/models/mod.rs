//! Adapters for the tool-calling formats of model vendors.
