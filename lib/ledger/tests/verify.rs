//! The verifier, on evidence made by hand.
#![cfg(test)]

use reach_ledger::{
    Draft, Evidence, Extent, Hash, Inconclusive, OWN_SENDER, Record, Removal, Seal, Sender, SignedCheckpoint,
    Signer, Tree, Verifier,
};
use reach_schemas::audit::FindingKind::{self, *};
use reach_schemas::audit::{LogHead, LogHeads};
use reach_schemas::{Event, Timestamp};
use sha2::{Digest, Sha256};

/// A collector and its database.
struct Store {
    signer: Signer,
    tree: Tree,
    rows: Vec<Record>,
    expired: Vec<(u64, Hash)>,
}

impl Store {
    fn of(seqs: impl IntoIterator<Item = u64>) -> Self {
        let mut store =
            Self { signer: Signer::generate(), tree: Tree::default(), rows: vec![], expired: vec![] };
        for seq in seqs {
            let event = Event { source_id: Some("r".into()), seq: Some(seq), ..Event::new("t", "order.get") };
            store.append(event, "app");
        }
        store
    }

    fn append(&mut self, event: Event, sender: &str) {
        let record =
            Draft::new(event, Sender::ingesting(sender)).place("log", self.tree.size(), Timestamp::now());
        self.tree.push(record.hash);
        self.rows.push(record);
    }

    fn record_removal(&mut self, extent: Extent, leaves: (u64, u64), sender: &str) {
        let numbers = [("r".into(), leaves)].into();
        let removal = Removal {
            extent,
            keeps_messages: false,
            log: "log".into(),
            leaves: vec![leaves].into(),
            numbers,
            reason: "old".into(),
        };
        self.append(removal.to_event(), sender);
    }

    fn drop_payload(&mut self, leaf: usize) {
        let row = &mut self.rows[leaf];
        let hash = Sha256::digest([row.payload_seal.as_bytes(), row.payload.as_bytes()].concat());
        (row.payload, row.payload_seal) = (String::new(), Seal::Gone(Hash(hash.into())));
    }

    fn checkpoint(&self) -> SignedCheckpoint {
        self.signer.sign("log", &self.tree).unwrap()
    }

    fn evidence(&self) -> Vec<u8> {
        let head = LogHead {
            log: "log".into(),
            size: self.tree.size(),
            note: self.checkpoint().into(),
            public_key: self.signer.public_key().into(),
            live: true,
        };
        let heads = Evidence::Heads(LogHeads { checkpoints: vec![head], unanswered: vec![] });
        let mut hashes: Vec<_> =
            self.rows.iter().map(|row| (row.leaf, row.hash)).chain(self.expired.clone()).collect();
        hashes.sort_by_key(|&(leaf, _)| leaf);
        let rows = self.rows.iter().rev().map(|row| Evidence::Row(Box::new(row.clone()), row.fingerprint()));
        let tail =
            [heads.clone(), Evidence::Log("log".into(), vec![]), Evidence::Hashes(hashes), Evidence::End];
        let mut bytes = Vec::new();
        [heads].into_iter().chain(rows).chain(tail).for_each(|frame| frame.encode(&mut bytes));
        bytes
    }

    fn found_by(&self, mut verifier: Verifier) -> Vec<(FindingKind, Option<(u64, u64)>)> {
        self.evidence().chunks(97).for_each(|chunk| verifier.feed(chunk).unwrap());
        let verification = verifier.finish().unwrap();
        assert_eq!(verification.ok, verification.findings.is_empty());
        let findings = verification.findings.into_iter();
        findings.map(|found| (found.kind, found.leaves.map(|leaves| leaves.into_inner()))).collect()
    }

    fn found(&self) -> Vec<(FindingKind, Option<(u64, u64)>)> {
        self.found_by(Verifier::new(vec![], vec![]))
    }
}

#[test]
fn an_intact_log_passes_at_any_size() {
    for size in [0, 1, 2, 7, 300] {
        let store = Store::of(0..size);
        assert_eq!(
            store.found_by(Verifier::new(vec![store.signer.public_key()], vec![store.checkpoint()])),
            []
        );
    }
}

#[test]
fn each_kind_of_tampering_is_named() {
    type Tamper = fn(&mut Store);
    let cases: [(Tamper, &[_]); 7] = [
        (|store| store.rows[2].tool = "x".into(), &[(Changed, Some((2, 2)))]),
        (|store| store.rows.truncate(3), &[(Deleted, Some((3, 4)))]),
        (|store| store.rows.push(store.rows[1].clone()), &[(Doubled, Some((1, 1)))]),
        (|store| store.rows.push(Store::of(0..6).rows.remove(5)), &[(Added, Some((5, 5)))]),
        (|store| store.drop_payload(3), &[(Removed, Some((3, 3)))]),
        (|store| store.rows[3] = Store::of(0..5).rows.remove(3), &[(Rewritten, Some((0, 4)))]),
        (
            |store| (store.rows[1].leaf, store.rows[3].leaf) = (3, 1),
            &[(Rewritten, Some((0, 4))), (Reordered, Some((1, 1))), (Reordered, Some((3, 3)))],
        ),
    ];
    for (tamper, expected) in cases {
        let mut store = Store::of(0..5);
        tamper(&mut store);
        assert_eq!(store.found(), expected);
    }
}

#[test]
fn only_the_collectors_own_record_excuses_a_removal() {
    let mut store = Store::of(0..5);
    store.drop_payload(1);
    store.record_removal(Extent::Payload, (1, 1), "app");
    assert_eq!(store.found(), [(Removed, Some((1, 1)))]);
    store.record_removal(Extent::Payload, (1, 1), OWN_SENDER);
    assert_eq!(store.found(), []);
}

#[test]
fn expired_rows_leave_no_gap_but_their_hashes_must_stay() {
    let mut store = Store::of(0..5);
    store.record_removal(Extent::Row, (0, 2), OWN_SENDER);
    store.expired = store.rows.drain(..3).map(|row| (row.leaf, row.hash)).collect();
    assert_eq!(store.found(), []);
    store.expired.remove(1);
    assert_eq!(store.found(), [(Deleted, Some((1, 1)))]);
}

#[test]
fn a_gap_in_a_routers_numbering_is_named() {
    assert_eq!(Store::of([0, 1, 4, 5]).found(), [(Gap, Some((2, 3)))]);
    assert_eq!(Store::of([1, 2, 3]).found(), []);
}

#[test]
fn a_saved_checkpoint_catches_the_holder_of_the_key() {
    let honest = Store::of(0..5);
    for (size, expected) in [(3, (RolledBack, Some((3, 4)))), (8, (Rewritten, Some((0, 4))))] {
        let signer = Signer::from_secret(&honest.signer.secret()).unwrap();
        let forged = Store { signer, ..Store::of(0..size) };
        assert_eq!(forged.found(), []);
        assert_eq!(forged.found_by(Verifier::new(vec![], vec![honest.checkpoint()])), [expected]);
    }
    let trusting_the_old_key = Verifier::new(vec![honest.signer.public_key()], vec![]);
    assert_eq!(Store::of(0..5).found_by(trusting_the_old_key), [(Untrusted, None)]);
}

#[test]
fn evidence_that_ends_early_gives_no_verdict() {
    let evidence = Store::of(0..5).evidence();
    let mut verifier = Verifier::new(vec![], vec![]);
    verifier.feed(&evidence[..evidence.len() - 1]).unwrap();
    assert_eq!(verifier.finish(), Err(Inconclusive::CutShort));
}

#[test]
fn a_removal_that_is_not_carried_out_is_a_finding_only_after_an_hour() {
    let mut store = Store::of(0..5);
    store.record_removal(Extent::Payload, (1, 3), OWN_SENDER);
    store.drop_payload(1);
    let mut verifier = Verifier::new(vec![], vec![]);
    verifier.feed(&store.evidence()).unwrap();
    let in_progress = verifier.finish().unwrap();
    assert_eq!((in_progress.ok, in_progress.logs[0].awaiting_removal), (true, 2));

    let later = Timestamp::now() + std::time::Duration::from_secs(3700);
    let record = Draft::new(Event::new("t", "later"), Sender::ingesting("app")).place("log", 6, later);
    store.tree.push(record.hash);
    store.rows.push(record);
    assert_eq!(store.found(), [(Unfinished, Some((2, 3)))]);
    [2, 3].into_iter().for_each(|leaf| store.drop_payload(leaf));
    assert_eq!(store.found(), []);
}
