//! The parts that screens are made of. Each keeps flat rows and draws only the visible ones.

pub(crate) mod cursor;
pub(crate) mod document;
pub(crate) mod paint;
pub(crate) mod panes;
pub(crate) mod reader;
pub(crate) mod table;
pub(crate) mod wrap;
