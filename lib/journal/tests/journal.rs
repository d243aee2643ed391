//! The journal's promises, through its public interface.
#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use reach_journal::{Error, Journal, Options};

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

fn open(folder: &Path) -> Result<Journal, Error> {
    Journal::open(folder, Options::default())
}

fn write(journal: &Journal, records: &[&str]) {
    journal.append_all(records).unwrap();
    block_on(journal.sync()).unwrap();
}

fn read_from(journal: &Journal, from: u64) -> Result<Vec<String>, Error> {
    let (mut reader, mut records) = (journal.reader(from), Vec::new());
    while reader.offset() < journal.durable_end() {
        for (offset, record) in reader.read(16)?.iter() {
            assert_eq!(offset, from + records.len() as u64);
            records.push(String::from_utf8(record.to_vec()).unwrap());
        }
    }
    Ok(records)
}

fn segments(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|end| end == "journal")).collect();
    paths.sort();
    paths
}

/// A closed journal of two groups, with its one segment's path and bytes, and the size before the second.
fn two_groups(folder: &Path) -> (PathBuf, Vec<u8>, usize) {
    let journal = open(folder).unwrap();
    write(&journal, &["one", "two"]);
    let first_group_end = journal.bytes() as usize;
    write(&journal, &["three"]);
    let path = segments(folder).remove(0);
    let bytes = fs::read(&path).unwrap();
    (path, bytes, first_group_end)
}

const EMPTY_FRAME_BYTES: usize = 36;

/// The fixture was made from the documented layout by another program. It must open in every release.
#[test]
fn format_1_is_read_and_written_as_documented() {
    let (folder, fixture) = (tempfile::tempdir().unwrap(), include_bytes!("format-1.journal"));
    let (path, written, _) = two_groups(folder.path());
    assert_eq!(written, fixture);
    fs::write(path, fixture).unwrap();
    assert_eq!(read_from(&open(folder.path()).unwrap(), 0).unwrap(), ["one", "two", "three"]);
}

#[test]
fn a_tail_torn_at_any_byte_is_mended() {
    let folder = tempfile::tempdir().unwrap();
    let (path, bytes, first_group_end) = two_groups(folder.path());
    for length in first_group_end..bytes.len() - EMPTY_FRAME_BYTES {
        // Power loss can leave the file longer than what was written.
        fs::write(&path, [&bytes[..length], &vec![0; length % 2 * 100]].concat()).unwrap();
        let journal = open(folder.path()).unwrap();
        write(&journal, &["next"]);
        assert_eq!(read_from(&journal, 0).unwrap(), ["one", "two", "next"], "cut at {length}");
    }
}

#[test]
fn a_change_to_any_confirmed_byte_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let (path, bytes, _) = two_groups(folder.path());
    for position in 0..bytes.len() - EMPTY_FRAME_BYTES {
        let mut changed = bytes.clone();
        changed[position] ^= 1;
        fs::write(&path, changed).unwrap();
        assert!(matches!(open(folder.path()), Err(Error::Damaged { .. })), "byte {position}");
    }
}

#[test]
fn a_group_with_good_checksums_and_too_few_records_is_damage() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut bytes, _) = two_groups(folder.path());
    let (header, rest) = bytes[8..].split_at_mut(EMPTY_FRAME_BYTES);
    let body = &mut rest[..22];
    body[0] = 14; // The first record now swallows the second.
    header[28..32].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    let checksum = crc32fast::hash(&header[..32]);
    header[32..].copy_from_slice(&checksum.to_le_bytes());
    fs::write(path, bytes).unwrap();
    assert!(matches!(open(folder.path()), Err(Error::Damaged { offset: 0, .. })));
}

#[test]
fn a_reader_stops_at_damage_in_an_ended_segment_or_a_missing_one() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut bytes, first_group_end) = two_groups(folder.path());
    let journal = open(folder.path()).unwrap();
    for record in ["four", "five"] {
        block_on(journal.roll()).unwrap();
        write(&journal, &[record]);
    }
    drop(journal);
    fs::remove_file(&segments(folder.path())[1]).unwrap();
    let journal = open(folder.path()).unwrap();
    assert!(matches!(read_from(&journal, 0), Err(Error::Damaged { offset: 3, .. })));

    bytes[first_group_end + 40] ^= 1;
    fs::write(path, bytes).unwrap();
    let mut reader = journal.reader(0);
    assert_eq!(reader.read(1 << 20).unwrap().iter().count(), 2);
    for _ in 0..2 {
        assert!(matches!(reader.read(1 << 20), Err(Error::Damaged { offset: 2, .. })));
    }
}

#[test]
fn a_newer_format_and_a_second_opener_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut bytes, _) = two_groups(folder.path());
    let first = open(folder.path()).unwrap();
    assert!(matches!(open(folder.path()), Err(Error::Locked(_))));
    drop(first);
    bytes[7] = 2;
    fs::write(path, bytes).unwrap();
    assert!(matches!(open(folder.path()), Err(Error::NewerFormat { version: 2, .. })));
}

#[test]
fn a_full_journal_pushes_back_until_records_are_released() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(folder.path(), Options { max_bytes: 4000, ..Options::default() }).unwrap();
    while journal.append(&[b'x'; 500]).is_ok() {
        block_on(journal.sync()).unwrap();
    }
    assert!(matches!(journal.append(b"more"), Err(Error::Full(_))));
    assert_eq!(read_from(&journal, 0).unwrap().len() as u64, journal.end());
    journal.release(journal.end()).unwrap();
    write(&journal, &["more"]);
}

#[test]
fn rolled_and_released_bytes_leave_the_disk() {
    let folder = tempfile::tempdir().unwrap();
    let journal = open(folder.path()).unwrap();
    write(&journal, &["private"]);
    block_on(journal.roll()).unwrap();
    journal.release(1).unwrap();
    let sizes: Vec<_> = segments(folder.path()).iter().map(|path| fs::read(path).unwrap().len()).collect();
    assert_eq!(sizes, [8]);
    assert!(matches!(journal.reader(0).read(1), Err(Error::Released(0))));
}

#[test]
fn after_a_failed_write_nothing_is_taken_until_the_disk_recovers() {
    let folder = tempfile::tempdir().unwrap();
    let journal = open(folder.path()).unwrap();
    write(&journal, &["one"]);
    let obstacle = folder.path().join("next");
    fs::create_dir(&obstacle).unwrap();
    assert!(matches!(block_on(journal.roll()), Err(Error::Failing(_))));
    assert!(matches!(journal.append(b"refused"), Err(Error::Failing(_))));
    fs::remove_dir(obstacle).unwrap();
    while block_on(journal.roll()).is_err() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    write(&journal, &["two"]);
    assert_eq!(read_from(&journal, 0).unwrap(), ["one", "two"]);
}

#[derive(Debug, Clone)]
enum Operation {
    Append(Vec<String>),
    Roll,
    Release(u64),
    Reopen,
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        4 => prop::collection::vec(".{0,40}", 0..5).prop_map(Operation::Append),
        1 => Just(Operation::Roll),
        1 => (0..40u64).prop_map(Operation::Release),
        1 => Just(Operation::Reopen),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn it_behaves_like_a_list(operations in prop::collection::vec(operation(), 0..25)) {
        let folder = tempfile::tempdir().unwrap();
        let open = || Journal::open(folder.path(), Options { segment_bytes: 300, ..Options::default() }).unwrap();
        let (mut journal, mut model, mut start) = (open(), Vec::new(), 0);
        for operation in operations {
            match operation {
                Operation::Append(records) => {
                    prop_assert_eq!(journal.append_all(&records).unwrap().start, model.len() as u64);
                    model.extend(records);
                }
                Operation::Roll => block_on(journal.roll()).unwrap(),
                Operation::Release(offset) => {
                    block_on(journal.sync()).unwrap();
                    journal.release(offset).unwrap();
                    start = offset.clamp(start, model.len() as u64);
                }
                Operation::Reopen => {
                    drop(journal);
                    journal = open();
                }
            }
        }
        block_on(journal.sync()).unwrap();
        prop_assert_eq!(journal.start(), start);
        prop_assert_eq!(read_from(&journal, start).unwrap(), &model[start as usize..]);
    }
}
