//! Text files that a command reads whole.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::Context;
use flate2::bufread::MultiGzDecoder;
use reach_policy::Source;
use reach_schemas::files;
use reach_schemas::limits::MAX_FILE_BYTES;

/// The text of a file, plain or gzip, without a byte-order mark.
pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    read_text_within(path, MAX_FILE_BYTES)
}

pub(crate) fn read_text_within(path: &Path, max_bytes: usize) -> anyhow::Result<String> {
    let read = || {
        let mut file = BufReader::new(File::open(path)?);
        match file.fill_buf()?.starts_with(b"\x1f\x8b") {
            true => files::read_text(MultiGzDecoder::new(file), max_bytes),
            false => files::read_text(file, max_bytes),
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A file's text, with the name that errors give it.
pub(crate) fn read_source(path: &Path) -> anyhow::Result<Source> {
    Ok(Source::new(path.strip_prefix(".").unwrap_or(path).to_string_lossy(), read_text(path)?))
}
