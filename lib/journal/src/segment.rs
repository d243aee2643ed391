//! Segment files: their names, their first bytes, and the recovery of the last one.
//!
//! A segment is named by the offset of its first record, and holds a signature, a version byte and frames.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::frame::{HEADER_BYTES, Header};

const SIGNATURE: &[u8; 7] = b"REACHJL";
const VERSION: u8 = 1;
pub(crate) const PREAMBLE_BYTES: u64 = 8;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Segment {
    pub(crate) first: u64,
    pub(crate) bytes: u64,
}

pub(crate) fn path(folder: &Path, first: u64) -> PathBuf {
    folder.join(format!("{first:020}.journal"))
}

/// The segments in a folder, oldest first.
pub(crate) fn list(folder: &Path) -> io::Result<Vec<Segment>> {
    let mut segments = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if let Some(first) = name.to_str().and_then(|name| name.strip_suffix(".journal")?.parse().ok()) {
            segments.push(Segment { first, bytes: entry.metadata()?.len() });
        }
    }
    segments.sort_by_key(|segment| segment.first);
    Ok(segments)
}

/// Makes an empty segment. It gets its name only when whole, so a crash leaves none without a preamble.
pub(crate) fn create(folder: &Path, first: u64) -> io::Result<File> {
    let unnamed = folder.join("next");
    let mut file = File::create(&unnamed)?;
    file.write_all(&[SIGNATURE.as_slice(), &[VERSION]].concat())?;
    file.sync_all()?;
    fs::rename(unnamed, path(folder, first))?;
    sync_folder(folder)?;
    Ok(file)
}

pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

pub(crate) fn check_preamble(bytes: &[u8], path: &Path, first: u64) -> Result<(), Error> {
    match bytes.strip_prefix(SIGNATURE).and_then(<[u8]>::first) {
        Some(&VERSION) => Ok(()),
        Some(&version) if version > VERSION => Err(Error::NewerFormat { path: path.into(), version }),
        _ => Err(Error::Damaged { path: path.into(), position: 0, offset: first }),
    }
}

/// Opens the last segment for writing, cuts off a torn tail, and returns the offset after its last record.
pub(crate) fn recover(folder: &Path, segment: &mut Segment) -> Result<(File, u64), Error> {
    let path = path(folder, segment.first);
    let bytes = fs::read(&path).map_err(Error::at(&path))?;
    check_preamble(&bytes, &path, segment.first)?;
    let mut rest = bytes.get(PREAMBLE_BYTES as usize..).unwrap_or_default();
    let mut end = segment.first;
    while let Some((header, after)) = split_frame(rest).filter(|(header, _)| header.first == end) {
        (end, rest) = (header.end(), after);
    }
    segment.bytes = (bytes.len() - rest.len()) as u64;
    if rest.windows(HEADER_BYTES).filter_map(Header::decode).any(|later| later.first > end) {
        return Err(Error::Damaged { path, position: segment.bytes, offset: end });
    }
    if !rest.is_empty() {
        tracing::warn!(file = %path.display(), bytes = rest.len(), "cut off a write that a crash left unfinished");
    }
    let file = File::options().write(true).open(&path).map_err(Error::at(&path))?;
    // The last frame may be whole and yet only in the page cache of a killed process.
    file.set_len(segment.bytes).and_then(|()| file.sync_all()).map_err(Error::at(&path))?;
    Ok((file, end))
}

fn split_frame(bytes: &[u8]) -> Option<(Header, &[u8])> {
    let header = Header::decode(bytes)?;
    let body_bytes = usize::try_from(header.body_bytes).ok()?;
    let (body, rest) = bytes.get(HEADER_BYTES..)?.split_at_checked(body_bytes)?;
    header.matches(body).then_some((header, rest))
}
