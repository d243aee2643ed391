//! `reach import`, routing by intent, and `reach tools eval`.

mod import;
mod intent;
