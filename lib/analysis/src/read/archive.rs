//! Inspect's `.eval` files: a zip of a header and one JSON file for each sample.

use std::io::{self, Cursor, Read};

use flate2::read::DeflateDecoder;
use reach_schemas::files::read_text;
use reach_schemas::json::Fields;
use zip::{CompressionMethod, ZipArchive};

use super::non_finite;
use super::output::{MAX_RECORD_BYTES, Output, ReadError};
use super::runs::inspect;

/// A finished log has the first, and one that is still running the second.
const HEADERS: [&str; 2] = ["header.json", "_journal/start.json"];

pub(super) struct EvalArchive {
    zip: ZipArchive<Cursor<Vec<u8>>>,
    /// The text of the header's `eval`.
    header: String,
    next_entry: usize,
}

impl EvalArchive {
    /// `None` if it is a zip of something else.
    pub(super) fn open(bytes: Vec<u8>) -> Result<Option<Self>, ReadError> {
        let zip = ZipArchive::new(Cursor::new(bytes)).map_err(|error| ReadError::File(error.to_string()))?;
        let Some(index) = HEADERS.iter().find_map(|name| zip.index_for_name(name)) else { return Ok(None) };
        let mut archive = Self { zip, header: String::new(), next_entry: 0 };
        let header = archive.text(index, "")?.unwrap_or_default();
        let eval = Fields::parse(&header).ok().and_then(|header| header.get("eval"));
        Ok(eval.map(|eval| Self { header: eval.get().into(), ..archive }))
    }

    /// Reads the next entry, and returns whether there was one.
    pub(super) fn read_entry(&mut self, output: &mut Output<'_>) -> bool {
        if self.next_entry >= self.zip.len() {
            return false;
        }
        match self.text(self.next_entry, "samples/") {
            Ok(Some(text)) => match Fields::parse(&text) {
                Ok(sample) => {
                    inspect::read_sample(&Fields::parse(&self.header).unwrap_or_default(), &sample, output)
                }
                Err(error) => output.reject(format!("a sample is not JSON: {error}")),
            },
            Ok(None) => {}
            Err(error) => output.reject(error),
        }
        self.next_entry += 1;
        true
    }

    /// The text of an entry, if it is a file in this folder.
    fn text(&mut self, index: usize, folder: &str) -> io::Result<Option<String>> {
        let entry = self.zip.by_index_raw(index)?;
        if entry.is_dir() || !entry.name_raw().starts_with(folder.as_bytes()) {
            return Ok(None);
        }
        let unpacked: Box<dyn Read> = match entry.compression() {
            CompressionMethod::STORE => Box::new(entry),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(entry)),
            CompressionMethod::ZSTD => Box::new(zstd::Decoder::new(entry)?),
            other => return Err(io::Error::other(format!("the zip is compressed with {other}"))),
        };
        let mut json = read_text(unpacked, MAX_RECORD_BYTES)?.into_bytes();
        non_finite::replace_with_null(&mut json);
        String::from_utf8(json).map(Some).map_err(io::Error::other)
    }
}
