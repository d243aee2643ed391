//! The index on disk.
//!
//! Invariant: each commit records how many leaves of each log the index holds, and it holds exactly
//! those, less the erased. So a restart resumes from that record, and nothing is lost or doubled.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reach_schemas::{Event, Timestamp};
use serde::{Deserialize, Serialize};
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy, NoMergePolicy};
use tantivy::query::doc_predicate_query::{DocPredicateQuery, FunctionPredicate};
use tantivy::{
    Directory, DocId, Index, IndexReader, IndexWriter, ReloadPolicy, Searcher, SegmentMeta, SegmentReader,
    TantivyError,
};

use super::layout::{self, ROW_ID_COLUMN, RowId};
use super::segment::NewSegment;

const MAX_PENDING_BYTES: usize = 192 << 20;
/// Larger segments are not merged again, which bounds the cost of an event and the time of an erasure.
const MAX_DOCS_TO_MERGE: usize = 64_000;

/// The payload of every commit.
#[derive(Serialize, Deserialize)]
struct Progress {
    version: u32,
    /// This collector's logs, each with the first leaf that is not yet indexed.
    logs: Vec<(String, u64)>,
}

pub(super) struct Writer {
    writer: IndexWriter,
    /// What was added since the last segment was written.
    pending: Option<NewSegment>,
    reader: IndexReader,
    /// Includes what was added since the last commit.
    progress: Progress,
    /// The segments whose checksums are still to be read, largest first. Holding one keeps its files.
    unchecked: Vec<SegmentMeta>,
}

impl Writer {
    /// Opens the index of these logs. It is an error if it belongs to others, or to another version.
    pub(super) fn open(folder: &Path, logs: &[String]) -> tantivy::Result<Self> {
        let index = Index::open_in_dir(folder)?;
        let payload = index.load_metas()?.payload.unwrap_or_default();
        let progress: Progress = serde_json::from_str(&payload)?;
        if progress.version != layout::VERSION || !progress.logs.iter().map(|(log, _)| log).eq(logs) {
            return Err(TantivyError::SchemaError("it is of another version or another log".into()));
        }
        Self::new(index, progress)
    }

    /// Replaces whatever is in the folder with an empty index.
    pub(super) fn create(folder: &Path, logs: &[String]) -> tantivy::Result<Self> {
        if folder.exists() {
            std::fs::remove_dir_all(folder)?;
        }
        std::fs::create_dir_all(folder)?;
        let progress =
            Progress { version: layout::VERSION, logs: logs.iter().map(|log| (log.clone(), 0)).collect() };
        let mut writer = Self::new(Index::create_in_dir(folder, layout::schema())?, progress)?;
        writer.commit()?;
        Ok(writer)
    }

    fn new(index: Index, progress: Progress) -> tantivy::Result<Self> {
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).doc_store_cache_num_blocks(2);
        let reader = reader.try_into()?;
        let mut writer =
            Self { writer: index_writer(&index)?, pending: None, reader, progress, unchecked: Vec::new() };
        writer.recheck()?;
        Ok(writer)
    }

    /// How many leaves of a log have been added.
    pub(super) fn leaves(&self, log: usize) -> u64 {
        self.progress.logs.get(log).map_or(0, |&(_, leaves)| leaves)
    }

    pub(super) fn set_leaves(&mut self, log: usize, count: u64) {
        self.progress.logs.get_mut(log).into_iter().for_each(|(_, leaves)| *leaves = count);
    }

    /// Has every segment checked again.
    pub(super) fn recheck(&mut self) -> tantivy::Result<()> {
        self.unchecked = self.writer.index().searchable_segment_metas()?;
        self.unchecked.sort_by_key(|segment| Reverse(segment.num_docs()));
        Ok(())
    }

    /// Returns a damaged file, if the smallest unchecked segments have one. It checks all that may be
    /// merged, since a merge would give damage a good checksum, and one more, so that no call is long.
    pub(super) fn check_some(&mut self) -> Option<PathBuf> {
        let directory = self.writer.index().directory();
        while let Some(segment) = self.unchecked.pop() {
            let name = segment.id().uuid_string();
            let is_damaged = |file: &PathBuf| {
                file.to_string_lossy().starts_with(&name)
                    && directory.exists(file).unwrap_or(true)
                    && !directory.validate_checksum(file).unwrap_or(false)
            };
            let damaged = directory.list_managed_files().into_iter().find(is_damaged);
            if damaged.is_some() || segment.num_docs() as usize > MAX_DOCS_TO_MERGE {
                return damaged;
            }
        }
        None
    }

    pub(super) fn searcher(&self) -> Searcher {
        self.reader.searcher()
    }

    pub(super) fn add(&mut self, event: &Event, time: Timestamp, row_id: RowId) -> tantivy::Result<()> {
        let pending = match &mut self.pending {
            Some(pending) => pending,
            none => none.insert(NewSegment::new(self.writer.new_segment())?),
        };
        pending.add(event, time, row_id)?;
        if pending.bytes() >= MAX_PENDING_BYTES { self.write_pending() } else { Ok(()) }
    }

    fn write_pending(&mut self) -> tantivy::Result<()> {
        self.pending.take().map_or(Ok(()), |pending| self.writer.add_segment(pending.finish()?))
    }

    /// Makes all that was added durable and searchable.
    pub(super) fn commit(&mut self) -> tantivy::Result<()> {
        self.write_pending()?;
        let mut commit = self.writer.prepare_commit()?;
        commit.set_payload(&serde_json::to_string(&self.progress)?);
        commit.commit()?;
        // tantivy renames its list of segments into place, and does not sync that rename.
        self.writer.index().directory().sync_directory()?;
        self.reader.reload()
    }

    /// Removes these row ids, and rewrites their segments so that no file holds their words any more.
    pub(super) fn purge(mut self, ordered: Vec<RangeInclusive<RowId>>) -> tantivy::Result<Self> {
        self.write_pending()?;
        let ordered = Arc::new(ordered);
        let to_delete = FunctionPredicate::from(move |segment: &SegmentReader| {
            let (row_ids, ordered) = (segment.fast_fields().u64(ROW_ID_COLUMN)?.values, ordered.clone());
            Ok(move |doc: DocId| {
                let row_id = RowId(row_ids.get_val(doc));
                let candidate = ordered.get(ordered.partition_point(|range| *range.end() < row_id));
                candidate.is_some_and(|range| range.contains(&row_id))
            })
        });
        self.writer.set_merge_policy(Box::new(NoMergePolicy));
        self.writer.delete_query(Box::new(DocPredicateQuery::from(to_delete)))?;
        self.commit()?;

        // A merge that began before the delete would carry the words into its new segment.
        let index = self.writer.index().clone();
        self.writer.wait_merging_threads()?;
        self.writer = index_writer(&index)?;
        self.writer.set_merge_policy(Box::new(NoMergePolicy));
        let segments = index.searchable_segment_metas()?.into_iter();
        for segment in segments.filter(|meta| meta.has_deletes()).map(|meta| meta.id()).collect::<Vec<_>>() {
            self.writer.merge(&[segment]).wait()?;
        }
        self.commit()?;
        if !self.unchecked.is_empty() {
            self.recheck()?;
        }
        if !self.writer.garbage_collect_files().wait()?.failed_to_delete_files.is_empty() {
            return Err(TantivyError::SystemError("an old segment could not be deleted".into()));
        }
        index.directory().sync_directory()?;
        self.writer.set_merge_policy(merge_policy());
        Ok(self)
    }
}

fn index_writer(index: &Index) -> tantivy::Result<IndexWriter> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
    let options = IndexWriterOptions::builder().num_worker_threads(1).num_merge_threads(threads);
    let writer = index.writer_with_options(options.build())?;
    writer.set_merge_policy(merge_policy());
    Ok(writer)
}

fn merge_policy() -> Box<LogMergePolicy> {
    let mut policy = LogMergePolicy::default();
    policy.set_max_docs_before_merge(MAX_DOCS_TO_MERGE);
    policy.set_min_layer_size(1000);
    Box::new(policy)
}
