//! Tool definitions from other formats.

mod references;

pub(crate) use references::detach;
