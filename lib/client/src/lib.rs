//! The typed HTTP client of the Agent-Reach collector and gateway.
