//! Audit: queries, exports, checkpoints, erasure and expiry.
