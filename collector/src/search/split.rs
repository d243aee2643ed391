//! One split on disk, as queries see it. It is opened when a query first needs it.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tantivy::{Directory, Index, IndexReader, ReloadPolicy, Searcher, TantivyError};

use super::layout;

const CLOSE_AFTER: Duration = Duration::from_secs(600);

/// What a split holds. It is the payload of every commit, so a restart resumes from it, and nothing is lost or doubled.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Contents {
    pub(super) version: u32,
    /// The position that its row ids give their log.
    pub(super) log: usize,
    /// It holds its leaves below this one, less the erased.
    pub(super) end: u64,
    /// Its events are listed within these microseconds. `None` if it never had any.
    pub(super) times: Option<RangeInclusive<i64>>,
}

pub(super) struct Split {
    pub(super) folder: PathBuf,
    pub(super) contents: Contents,
    pub(super) segments: usize,
    /// With when it was last asked for.
    searcher: Mutex<Option<(Searcher, Instant)>>,
}

impl Split {
    /// Reads only its list of segments. It is an error if it is of another version.
    pub(super) fn read(folder: &Path) -> tantivy::Result<Self> {
        let metas = Index::open_in_dir(folder)?.load_metas()?;
        let contents: Contents = serde_json::from_str(&metas.payload.unwrap_or_default())?;
        if contents.version != layout::VERSION {
            return Err(TantivyError::SchemaError("it is of another version".into()));
        }
        Ok(Self {
            folder: folder.into(),
            contents,
            segments: metas.segments.len(),
            searcher: Mutex::new(None),
        })
    }

    /// One that is open already.
    pub(super) fn of(folder: &Path, contents: Contents, searcher: Searcher) -> Self {
        let segments = searcher.segment_readers().len();
        Self {
            folder: folder.into(),
            contents,
            segments,
            searcher: Mutex::new(Some((searcher, Instant::now()))),
        }
    }

    pub(super) fn may_hold(&self, wanted: &RangeInclusive<i64>) -> bool {
        let overlaps = |own: &RangeInclusive<i64>| own.start() <= wanted.end() && wanted.start() <= own.end();
        self.segments > 0 && self.contents.times.as_ref().is_some_and(overlaps)
    }

    /// Blocks.
    pub(super) fn searcher(&self) -> tantivy::Result<Searcher> {
        let mut open = self.searcher.lock();
        let searcher = match open.take() {
            Some((searcher, _)) => searcher,
            None => reader_of(&Index::open_in_dir(&self.folder)?)?.searcher(),
        };
        *open = Some((searcher.clone(), Instant::now()));
        Ok(searcher)
    }

    pub(super) fn close_if_unused(&self) {
        self.searcher.lock().take_if(|(_, used)| used.elapsed() > CLOSE_AFTER);
    }

    /// Reads all its files, and fails if one does not match its checksum. Blocks.
    pub(super) fn check(&self) -> tantivy::Result<()> {
        let index = Index::open_in_dir(&self.folder)?;
        let directory = index.directory();
        // A merge may delete a file meanwhile.
        let is_damaged = |file: &PathBuf| {
            !directory.validate_checksum(file).unwrap_or(false) && directory.exists(file).unwrap_or(true)
        };
        let segments: Vec<_> = index.searchable_segment_ids()?.iter().map(|id| id.uuid_string()).collect();
        let is_in_use = |file: &PathBuf| segments.iter().any(|id| file.to_string_lossy().starts_with(id));
        match directory.list_managed_files().into_iter().filter(is_in_use).find(is_damaged) {
            Some(file) => Err(TantivyError::InternalError(format!("{} is damaged", file.display()))),
            None => reader_of(&index).map(drop),
        }
    }
}

pub(super) fn reader_of(index: &Index) -> tantivy::Result<IndexReader> {
    index.reader_builder().reload_policy(ReloadPolicy::Manual).doc_store_cache_num_blocks(2).try_into()
}
