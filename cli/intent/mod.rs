//! `reach tools eval`.
