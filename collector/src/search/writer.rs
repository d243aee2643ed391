//! Writes one split: adds events to it, merges its segments, and takes erased events out of it.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reach_schemas::Event;
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy, NoMergePolicy};
use tantivy::{Directory, Index, IndexReader, IndexWriter, TantivyError};

use super::compile::rows_where;
use super::layout::{self, RowId, SplitId};
use super::segment::NewSegment;
use super::split::{Contents, Split, reader_of};

const MAX_PENDING_BYTES: usize = 48 << 20;
/// Larger segments wait for the one merge that ends their split.
const MAX_DOCS_TO_MERGE: usize = 8_000;
/// A split of large events keeps its segments, since an erasure would take too long to rewrite them as one.
const MAX_MERGED_BYTES: u64 = 2 << 30;

pub(super) struct Writer {
    pub(super) id: SplitId,
    folder: PathBuf,
    writer: IndexWriter,
    /// What was added since the last segment was written.
    pending: NewSegment,
    reader: IndexReader,
    /// Includes what was added since the last commit.
    contents: Contents,
}

impl Writer {
    pub(super) fn open(id: SplitId, split: &Split) -> tantivy::Result<Self> {
        Self::new(id, &split.folder, &Index::open_in_dir(&split.folder)?, split.contents.clone())
    }

    /// Replaces whatever is in the folder with an empty split.
    pub(super) fn create(id: SplitId, folder: &Path) -> tantivy::Result<Self> {
        if folder.exists() {
            std::fs::remove_dir_all(folder)?;
        }
        std::fs::create_dir_all(folder)?;
        let contents = Contents { version: layout::VERSION, log: id.log, end: id.first_leaf, times: None };
        let mut writer = Self::new(id, folder, &Index::create_in_dir(folder, layout::schema())?, contents)?;
        writer.commit()?;
        Ok(writer)
    }

    fn new(id: SplitId, folder: &Path, index: &Index, contents: Contents) -> tantivy::Result<Self> {
        let options = IndexWriterOptions::builder().num_worker_threads(1).num_merge_threads(1);
        let (writer, reader) = (index.writer_with_options(options.build())?, reader_of(index)?);
        writer.set_merge_policy(Box::new(NoMergePolicy));
        Ok(Self { id, folder: folder.into(), writer, pending: NewSegment::default(), reader, contents })
    }

    /// Has small segments merged in the background, as a trickle of events makes many.
    pub(super) fn merging_small_segments(self) -> Self {
        let mut policy = LogMergePolicy::default();
        policy.set_max_docs_before_merge(MAX_DOCS_TO_MERGE);
        policy.set_min_layer_size(1000);
        self.writer.set_merge_policy(Box::new(policy));
        self
    }

    /// `end` is the first leaf that has not been added.
    pub(super) fn set_end(&mut self, end: u64) {
        self.contents.end = end;
    }

    /// `time` is in microseconds.
    pub(super) fn add(&mut self, event: &Event, time: i64, leaf: u64) -> tantivy::Result<()> {
        let known = self.contents.times.take().unwrap_or(time..=time);
        self.contents.times = Some(time.min(*known.start())..=time.max(*known.end()));
        self.pending.add(&self.writer, event, time, RowId::new(self.id.log, leaf))?;
        if self.pending.bytes() >= MAX_PENDING_BYTES { self.write_pending() } else { Ok(()) }
    }

    fn write_pending(&mut self) -> tantivy::Result<()> {
        self.pending.finish()?.map_or(Ok(()), |segment| self.writer.add_segment(segment))
    }

    /// Makes all that was added durable, and returns the split as it then is.
    pub(super) fn commit(&mut self) -> tantivy::Result<Split> {
        self.write_pending()?;
        let mut commit = self.writer.prepare_commit()?;
        commit.set_payload(&serde_json::to_string(&self.contents)?);
        commit.commit()?;
        // tantivy renames its list of segments into place, and does not sync that rename.
        self.writer.index().directory().sync_directory()?;
        self.reader.reload()?;
        Ok(Split::of(&self.folder, self.contents.clone(), self.reader.searcher()))
    }

    /// Merges all the segments of a split that takes no more events into one, unless they are too large.
    pub(super) fn merge_all(mut self) -> tantivy::Result<Split> {
        let files = std::fs::read_dir(&self.folder)?.flatten();
        let bytes: u64 = files.flat_map(|file| file.metadata()).map(|file| file.len()).sum();
        if bytes <= MAX_MERGED_BYTES {
            let segments = self.writer.index().searchable_segment_ids()?;
            self.writer.merge(&segments).wait()?;
        }
        self.close()
    }

    /// Commits, and returns once no merge is running any more.
    pub(super) fn close(mut self) -> tantivy::Result<Split> {
        self.writer.set_merge_policy(Box::new(NoMergePolicy));
        self.commit()?;
        self.writer.wait_merging_threads()?;
        Split::read(&self.folder)
    }

    /// Removes these row ids, and rewrites their segments so that no file holds their words any more.
    pub(super) fn purge(mut self, ordered: Arc<[RangeInclusive<RowId>]>) -> tantivy::Result<Split> {
        self.write_pending()?;
        self.writer.delete_query(rows_where(move |row_id| row_id.is_among(&ordered)))?;
        // A merge that began before the delete would carry the words into its new segment.
        let (id, split) = (self.id, self.close()?);

        let Self { mut writer, folder, .. } = Self::open(id, &split)?;
        let segments = writer.index().searchable_segment_metas()?.into_iter();
        for segment in segments.filter(|meta| meta.has_deletes()).map(|meta| meta.id()).collect::<Vec<_>>() {
            writer.merge(&[segment]).wait()?;
        }
        if !writer.garbage_collect_files().wait()?.failed_to_delete_files.is_empty() {
            return Err(TantivyError::SystemError("an old segment could not be deleted".into()));
        }
        writer.index().directory().sync_directory()?;
        writer.wait_merging_threads()?;
        Split::read(&folder)
    }
}
