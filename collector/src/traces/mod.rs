//! Traces: the list, one chain, and the live tail.
