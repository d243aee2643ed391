//! Journal segments, ledger records, checkpoints, bundles and the evidence that `verify` reads.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use reach_journal::{Error, Journal, Options};
use reach_ledger::{
    Bundle, Draft, Evidence, ProvenLog, ProvenRecord, Prover, Record, Seal, SignedCheckpoint, Signer, Tree,
    Verifier,
};
use reach_schemas::audit::{AuditFilter, LogHead, LogHeads};
use reach_schemas::{Event, Json, Timestamp};

const LOG: &str = "log";
const SIZE: u64 = 2;

/// A small signed log, the same in every run.
struct Genuine {
    signer: Signer,
    records: Vec<Record>,
    checkpoint: SignedCheckpoint,
}

static GENUINE: LazyLock<Genuine> = LazyLock::new(|| {
    let record = |leaf| {
        let sent =
            Event { user_id: Some("u_204".into()), error: Some("no".into()), ..Event::new("t", "get") };
        let numbered = Event { source_id: Some("router".into()), seq: Some(leaf), ..sent };
        let placed = Draft::new(numbered, reach_ledger::Sender::ingesting("app")).place(
            LOG,
            leaf,
            Timestamp::UNIX_EPOCH,
        );
        let salted = Record {
            format: 1,
            identity_seal: Seal::Salt([1; 16]),
            payload_seal: Seal::Salt([2; 16]),
            ..placed
        };
        Record { hash: salted.leaf_hash(), ..salted }
    };
    let (records, mut tree) = ((0..SIZE).map(record).collect::<Vec<_>>(), Tree::default());
    records.iter().for_each(|record| tree.push(record.hash));
    let signer = Signer::from_secret(&"07".repeat(32)).unwrap();
    Genuine { checkpoint: signer.sign(LOG, &tree).unwrap(), signer, records }
});

/// The seeds that hold hashes and signatures, by file name.
pub fn signed_seeds() -> [(&'static str, Vec<u8>); 4] {
    let Genuine { signer, records, checkpoint } = &*GENUINE;
    let mut record_bytes = Vec::new();
    records.iter().for_each(|record| record.encode(&mut record_bytes));

    let mut prover = Prover::new(SIZE, (0..SIZE).collect(), vec![1]).unwrap();
    records.iter().for_each(|record| prover.push(record.hash));
    let proofs = prover.finish().unwrap();
    let proven = records.iter().cloned().zip(proofs.inclusion);
    let log = ProvenLog {
        checkpoint: checkpoint.clone(),
        bases: Vec::new(),
        extends: (1..).zip(proofs.consistency).collect(),
        records: proven.map(|(record, proof)| ProvenRecord { record, proof }).collect(),
    };
    let bundle = Bundle::new(AuditFilter::default(), Timestamp::UNIX_EPOCH, vec![log], signer).unwrap();

    let (note, public_key) = (checkpoint.to_string(), signer.public_key().into());
    let head = LogHead { log: LOG.into(), size: SIZE, note: note.clone(), public_key, live: true };
    let heads = Evidence::Heads(LogHeads { checkpoints: vec![head], unanswered: vec![] });
    let rows = records.iter().map(|row| Evidence::Row(Box::new(row.clone()), row.fingerprint()));
    let hashes = Evidence::Hashes(records.iter().map(|record| (record.leaf, record.hash)).collect());
    let tail = [heads.clone(), Evidence::Log(LOG.into(), vec![]), hashes, Evidence::End];
    let mut evidence = Vec::new();
    [heads].into_iter().chain(rows).chain(tail).for_each(|frame| frame.encode(&mut evidence));

    let bundle = Json::of(&bundle).to_string().into_bytes();
    [("records", record_bytes), ("bundle.json", bundle), ("evidence", evidence), ("checkpoint", note.into())]
}

pub(crate) fn check(input: &[u8]) {
    if input.starts_with(b"REACHJL") {
        return check_journal(input);
    }
    let Genuine { signer, records, checkpoint } = &*GENUINE;
    let keys = [signer.public_key()];

    let mut rest = input;
    while let Ok(record) = Record::decode(&mut rest) {
        let (mut once, mut twice) = (Vec::new(), Vec::new());
        record.encode(&mut once);
        Record::decode(&mut once.as_slice()).unwrap().encode(&mut twice);
        assert_eq!(once, twice);
        if let Some(genuine) = records.iter().find(|genuine| genuine.hash == record.leaf_hash()) {
            assert_eq!(Record { hash: genuine.hash, ..record.clone() }, *genuine);
        }
        record.into_event();
    }
    for note in SignedCheckpoint::parse_all(&String::from_utf8_lossy(input)).into_iter().flatten() {
        assert!(note.open(&keys).is_err() || note.claimed() == checkpoint.claimed());
    }
    if let Ok(bundle) = serde_json::from_slice::<Bundle>(input)
        && bundle.verify(&keys, std::slice::from_ref(checkpoint)).ok
    {
        assert!(bundle.logs.iter().flat_map(|log| &log.records).map(|proven| &proven.record).eq(records));
    }
    let mut verifier = Verifier::new(keys.into(), vec![checkpoint.clone()]);
    let verified =
        input.chunks(100).try_for_each(|chunk| verifier.feed(chunk)).and_then(|()| verifier.finish());
    if let Some(verification) = verified.ok().filter(|verification| verification.ok) {
        assert_eq!(verification.logs.iter().map(|log| log.records).sum::<u64>(), SIZE);
    }
}

/// A segment that opens gives all its records, keeps them, and takes a new one after them.
fn check_journal(segment: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(format!("{:020}.journal", 0)), with_mended_checksums(segment)).unwrap();
    let Ok(mut before) = read_then_append(folder.path()) else { return };
    before.push(b"new".into());
    assert_eq!(read_then_append(folder.path()).unwrap(), before);
}

fn read_then_append(folder: &Path) -> Result<Vec<Vec<u8>>, Error> {
    let journal = Journal::open(folder, Options::default())?;
    let (mut reader, mut records) = (journal.reader(0), Vec::new());
    while reader.offset() < journal.end() {
        records.extend(reader.read(1).unwrap().iter().map(|(_, record)| record.to_vec()));
    }
    assert_eq!(journal.append(b"new").unwrap(), records.len() as u64, "a record was skipped");
    Ok(records)
}

/// Mends the checksums of an input of even length, so that the fuzzer also gets past them.
fn with_mended_checksums(segment: &[u8]) -> Vec<u8> {
    let mut mended = segment.to_vec();
    let mut rest = mended.get_mut(8..).filter(|_| segment.len().is_multiple_of(2)).unwrap_or_default();
    while let Some((header, after)) = rest.split_first_chunk_mut::<36>() {
        let length = usize::from_le_bytes(header[20..28].try_into().unwrap());
        let Some((body, after)) = after.split_at_mut_checked(length) else { break };
        header[28..32].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        let checksum = crc32fast::hash(&header[..32]);
        header[32..].copy_from_slice(&checksum.to_le_bytes());
        rest = after;
    }
    mended
}
