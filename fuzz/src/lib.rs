//! The fuzz targets. Each takes any bytes, and panics if a parser does or if one of its promises is broken.
//!
//! No target starts a program or opens a connection, whatever its input says.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic is how a target reports")]

mod files;
mod imports;
mod json;
mod logs;
mod policies;
mod queries;
mod storage;

pub use storage::signed_seeds;

/// A fuzz target.
pub type Target = fn(&[u8]);

/// The target whose seeds are in the folder of this name.
pub fn target(name: &str) -> Option<Target> {
    Some(match name {
        // One entry reads every format. Each has seeds of its own, so that the fuzzer's time goes to its reader.
        "files" | "atif" | "claude-code" | "codex" | "flat-spans" | "gemini-cli" | "inspect" | "langfuse"
        | "langsmith" => files::check,
        "imports" => |input| as_text(input, imports::check),
        "json" => |input| as_text(input, json::check),
        "logs" => logs::check,
        "policies" => |input| as_text(input, policies::check),
        "queries" => |input| as_text(input, queries::check),
        "storage" => storage::check,
        _ => return None,
    })
}

fn as_text(input: &[u8], check: fn(&str)) {
    check(&String::from_utf8_lossy(input));
}

/// The text as Notepad saves it.
fn saved_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace("\r\n", "\n").replace('\n', "\r\n"))
}
