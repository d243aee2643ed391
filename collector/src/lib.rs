//! Stores reach events in ClickHouse, indexes them and seals them in a tamper-evident log.
