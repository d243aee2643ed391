//! The limits that more than one crate enforces.

/// The largest HTTP or gRPC request, after decompression.
pub const MAX_REQUEST_BYTES: usize = 64 << 20;
/// The largest single value of an event. A longer one is cut, with its length and hash.
pub const MAX_VALUE_BYTES: usize = 16 << 20;
/// The largest file that is read whole: configuration, a document to import, routing cases.
pub const MAX_FILE_BYTES: usize = 64 << 20;
/// The longest trace id.
pub const MAX_TRACE_ID_BYTES: usize = 128;
/// The longest name or id of any other kind: a tool, an agent, a user, an event.
pub const MAX_NAME_BYTES: usize = 1024;
/// How deep a recorded JSON value may nest. It leaves room for wrappers under serde's own limit of 128.
pub const MAX_JSON_DEPTH: usize = 100;
/// How many JSON values a request to make calls may have, counting 3 for an object or a list. Each takes 200 bytes.
pub const MAX_ACTION_VALUES: usize = 1_000_000;
