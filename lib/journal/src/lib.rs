//! An append-only file with group commit, for records that must survive a crash.
