//! All the splits of the index, as the thread that writes them sees them.
//!
//! Each is a folder of its own, named by its log and its first leaf. One that is lost or damaged is made again by
//! itself. One that is full is merged into a single segment, in the background.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use reach_schemas::Event;
use tantivy::TantivyError;

use super::layout::{RowId, SplitId};
use super::split::Split;
use super::writer::Writer;

/// The splits as they were last committed.
pub(super) type Catalog = BTreeMap<SplitId, Arc<Split>>;

pub(super) struct Splits {
    folder: PathBuf,
    logs: Vec<String>,
    catalog: Catalog,
    /// Of the split that was last added to.
    writer: Option<Writer>,
    /// Those whose checksums are still to be read, newest last.
    unchecked: Vec<SplitId>,
    /// The full ones that are still to be merged.
    unmerged: Vec<SplitId>,
    merging: Option<(SplitId, JoinHandle<tantivy::Result<Split>>)>,
}

impl Splits {
    /// `logs` gives each log with its size. Whatever else is in the folder, or cannot be read, is deleted.
    pub(super) fn open(folder: PathBuf, logs: &[(String, u64)]) -> tantivy::Result<Self> {
        std::fs::create_dir_all(&folder)?;
        let mut catalog = Catalog::new();
        for entry in std::fs::read_dir(&folder)? {
            let path = entry?.path();
            let read = || {
                let (log, first_leaf) = path.file_name()?.to_str()?.rsplit_once('-')?;
                let position = logs.iter().position(|(own, _)| own == log)?;
                let id = SplitId::holding(RowId::new(position, first_leaf.parse().ok()?));
                let split = Split::read(&path).ok()?;
                let fits = split.contents.log == position && split.contents.end <= logs[position].1;
                fits.then_some((id, Arc::new(split)))
            };
            match read() {
                Some((id, split)) => drop(catalog.insert(id, split)),
                None if path.is_dir() => std::fs::remove_dir_all(path)?,
                None => std::fs::remove_file(path)?,
            }
        }
        let is_unmerged = |(id, split): &(&SplitId, &Arc<Split>)| is_full(**id, split) && split.segments > 1;
        Ok(Self {
            folder,
            logs: logs.iter().map(|(log, _)| log.clone()).collect(),
            writer: None,
            unchecked: catalog.keys().copied().collect(),
            unmerged: catalog.iter().filter(is_unmerged).map(|(id, _)| *id).collect(),
            merging: None,
            catalog,
        })
    }

    pub(super) fn catalog(&self) -> Arc<Catalog> {
        Arc::new(self.catalog.clone())
    }

    /// The first leaves of a log that are not committed, up to the end of their split.
    pub(super) fn first_missing(&self, log: usize) -> Range<u64> {
        let mut id = SplitId { log, first_leaf: 0 };
        loop {
            match self.catalog.get(&id) {
                Some(split) if is_full(id, split) => id.first_leaf = id.leaves().end,
                split => return split.map_or(id.first_leaf, |split| split.contents.end)..id.leaves().end,
            }
        }
    }

    pub(super) fn has_split_of(&self, row_id: RowId) -> bool {
        self.catalog.contains_key(&SplitId::holding(row_id))
    }

    /// Deletes the splits of a log that come after its first missing leaf, so that all from there can be added.
    pub(super) fn delete_after_gap(&mut self, log: usize) -> tantivy::Result<()> {
        let gap = self.first_missing(log).start;
        let later = self.catalog.keys().copied().filter(|id| id.log == log && id.first_leaf > gap);
        Vec::from_iter(later).into_iter().try_for_each(|id| self.delete(id))
    }

    /// Closes the full splits that no query has needed for a while.
    pub(super) fn close_unused(&self) {
        self.catalog
            .iter()
            .filter(|(id, split)| is_full(**id, split))
            .for_each(|(_, it)| it.close_if_unused());
    }

    /// Adds an event, which is listed at `time`, in microseconds. Follow it with [`Self::advance`].
    pub(super) fn add(&mut self, event: &Event, time: i64, row_id: RowId) -> tantivy::Result<()> {
        self.writer_for(SplitId::holding(row_id))?.add(event, time, row_id.leaf())
    }

    /// Notes that the split of this row has had all its events up to and including it.
    pub(super) fn advance(&mut self, last: RowId) -> tantivy::Result<()> {
        self.writer_for(SplitId::holding(last)).map(|writer| writer.set_end(last.leaf() + 1))
    }

    /// Makes all that was added durable, and part of the catalog.
    pub(super) fn commit(&mut self) -> tantivy::Result<()> {
        if let Some(writer) = &mut self.writer {
            self.catalog.insert(writer.id, Arc::new(writer.commit()?));
        }
        Ok(())
    }

    fn writer_for(&mut self, id: SplitId) -> tantivy::Result<&mut Writer> {
        if self.writer.as_ref().is_some_and(|writer| writer.id != id) {
            self.close_writer()?;
        }
        match &mut self.writer {
            Some(writer) => Ok(writer),
            none => {
                let writer = match self.catalog.get(&id) {
                    Some(split) => Writer::open(id, split)?,
                    None => Writer::create(id, &self.folder.join(name_of(id, &self.logs)))?,
                };
                Ok(none.insert(writer.merging_small_segments()))
            }
        }
    }

    fn close_writer(&mut self) -> tantivy::Result<()> {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        let (id, split) = (writer.id, writer.close()?);
        self.unmerged.extend((is_full(id, &split) && split.segments > 1).then_some(id));
        self.catalog.insert(id, Arc::new(split));
        Ok(())
    }

    /// Has every split checked again.
    pub(super) fn recheck(&mut self) {
        self.unchecked = self.catalog.keys().copied().collect();
    }

    /// Checks every split that may be merged, since a merge would give damage a good checksum, and one more, so
    /// that no call is long. It deletes the first that is damaged, and says why.
    pub(super) fn check_some(&mut self) -> tantivy::Result<Option<TantivyError>> {
        let may_be_merged = |id: &SplitId| {
            self.catalog.get(id).is_some_and(|split| !is_full(*id, split)) || self.unmerged.contains(id)
        };
        let (mut due, rest): (Vec<_>, Vec<_>) = self.unchecked.iter().copied().partition(may_be_merged);
        self.unchecked = rest;
        due.extend(self.unchecked.pop());
        while let Some(id) = due.pop() {
            if let Some(damage) = self.delete_if_damaged(id)? {
                self.unchecked.append(&mut due);
                return Ok(Some(damage));
            }
        }
        Ok(None)
    }

    fn delete_if_damaged(&mut self, id: SplitId) -> tantivy::Result<Option<TantivyError>> {
        let Some(Err(damage)) = self.catalog.get(&id).map(|split| split.check()) else { return Ok(None) };
        self.delete(id).map(|()| Some(damage))
    }

    /// Also drops what was added to any split since the last commit.
    fn delete(&mut self, id: SplitId) -> tantivy::Result<()> {
        self.writer = None;
        drop(self.finish_merge());
        self.unmerged.retain(|&other| other != id);
        if let Some(split) = self.catalog.remove(&id).filter(|split| split.folder.exists()) {
            std::fs::remove_dir_all(&split.folder)?;
        }
        Ok(())
    }

    /// Takes in a merge that has ended, and begins the next. Returns whether the catalog has changed.
    pub(super) fn keep_merging(&mut self) -> tantivy::Result<bool> {
        let has_ended = self.merging.as_ref().is_some_and(|(_, thread)| thread.is_finished());
        if has_ended {
            self.finish_merge()?;
        }
        if self.merging.is_none()
            && let Some(id) = self.unmerged.pop()
            && let Some(split) = self.catalog.get(&id).filter(|split| split.segments > 1)
        {
            let writer = Writer::open(id, split)?;
            self.merging = Some((id, std::thread::Builder::new().spawn(|| writer.merge_all())?));
        }
        Ok(has_ended)
    }

    fn finish_merge(&mut self) -> tantivy::Result<()> {
        let Some((id, thread)) = self.merging.take() else { return Ok(()) };
        let merged = thread.join().map_err(|_| TantivyError::ErrorInThread("a merge panicked".into()))?;
        self.catalog.insert(id, Arc::new(merged?));
        Ok(())
    }

    /// Removes these row ids from every file. They are in order, and do not overlap.
    pub(super) fn purge(&mut self, row_ids: Arc<[RangeInclusive<RowId>]>) -> tantivy::Result<()> {
        self.close_writer()?;
        let is_touched = |id: &SplitId| {
            let Range { start, end } = id.row_ids();
            row_ids
                .get(row_ids.partition_point(|range| *range.end() < start))
                .is_some_and(|it| *it.start() < end)
        };
        for id in Vec::from_iter(self.catalog.keys().copied().filter(is_touched)) {
            if self.merging.as_ref().is_some_and(|(merging, _)| *merging == id) {
                self.finish_merge()?;
            }
            if self.unchecked.contains(&id) {
                self.delete_if_damaged(id)?.map_or(Ok(()), Err)?;
            }
            let Some(split) = self.catalog.get(&id) else { continue };
            let purged = Writer::open(id, split)?.purge(row_ids.clone())?;
            self.catalog.insert(id, Arc::new(purged));
        }
        Ok(())
    }
}

impl Drop for Splits {
    /// A merge holds its split's lock, which whoever opens the index next will need.
    fn drop(&mut self) {
        drop(self.finish_merge());
    }
}

fn is_full(id: SplitId, split: &Split) -> bool {
    split.contents.end >= id.leaves().end
}

fn name_of(id: SplitId, logs: &[String]) -> String {
    format!("{}-{}", logs.get(id.log).map_or("", String::as_str), id.first_leaf)
}
