//! Text files that a command reads whole.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::Context;
use flate2::bufread::MultiGzDecoder;

const MAX_BYTES: u64 = reach_schemas::limits::MAX_REQUEST_BYTES as u64;

/// The text of a file, plain or gzip, without a byte-order mark.
pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    let read = || -> io::Result<String> {
        let mut file = BufReader::new(File::open(path)?);
        let is_gzip = file.fill_buf()?.starts_with(b"\x1f\x8b");
        let bytes: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let text = io::read_to_string(bytes.take(MAX_BYTES + 1))?;
        if text.len() as u64 > MAX_BYTES {
            return Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
        }
        Ok(text.trim_start_matches('\u{feff}').into())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
