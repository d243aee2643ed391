//! The stored formats, the tree and checkpoints, through the public API.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use reach_ledger::{
    Draft, Hash, NoteError, Prover, Record, Seal, Sender, SignedCheckpoint, Signer, Tree, is_consistent,
    is_included,
};
use reach_schemas::approval::{Approval, ApprovalState};
use reach_schemas::{Effect, Event, Status, Timestamp};
use sha2::{Digest, Sha256};

const REFUND: &str = r#"{"trace_id":"tr_1","tool":"order.refund","event_id":"e1","time":"2027-01-31T09:30:00.123456789Z",
"agent_id":"support-bot","role":"support","scene":"refund","user_id":"张三","session_id":"s1","action_id":"a1",
"source_id":"r1","seq":7,"code":"policy_denied","reach_policy":"small","allowed":false,"duration_ms":1.5,
"input_snapshot":{"amount":12345678901234567890123.10},"error":"too much","colour":[1,null]}"#;

const APPROVED: &str = r#"{"trace_id":"tr_1","tool":"order.refund","user_id":"ann","seq":1,"duration_ms":2,
"approval":{"state":"approved","approver":"sam","reason":"ann's lamp broke","extended_from":"a0"}}"#;

#[cfg(test)]
fn record(text: &str) -> Record {
    Draft::new(Event::parse(text).unwrap(), Sender::routing("app")).place(
        "log",
        3,
        Timestamp::constant(1_801_387_801, 0),
    )
}

#[test]
fn an_event_comes_back_as_it_was_sent() {
    for text in [REFUND, r#"{"trace_id":"t","tool":"x","event_id":"e","kind":"span","code":"own words"}"#] {
        let event = record(text).into_event();
        assert_eq!(event.receipt.as_ref().map(|receipt| (receipt.leaf, receipt.erased)), Some((3, false)));
        assert_eq!(Event { receipt: None, ..event }, Event::parse(text).unwrap());
    }
}

/// If this fails, stored data no longer verifies. Change the code, never these bytes.
#[test]
fn the_formats_never_change() {
    let salted =
        Record { identity_seal: Seal::Salt([1; 16]), payload_seal: Seal::Salt([2; 16]), ..record(REFUND) };
    let record = Record { format: 1, routed: false, ..salted.clone() };
    let payload = r#"{"error":"too much","reach_policy":"small","allowed":false,"input_snapshot":{"amount":12345678901234567890123.10},"colour":[1,null]}"#;
    assert_eq!(record.payload, payload);
    let leaf = [
        &b"\x01\x03log"[..],
        &3_u64.to_be_bytes(),
        &1_801_387_801_000_000_000_i64.to_be_bytes(),
        &1_801_387_800_123_456_789_i64.to_be_bytes(),
        b"\x01\x01",
        &1.5_f64.to_be_bytes(),
        b"\x01",
        &7_u64.to_be_bytes(),
        b"\x03app\x04tr_1\x02e1\x02a1\x00\x00\x02r1\x04call\x0bsupport-bot\x07support\x06refund",
        b"\x0corder.refund\x05small\x04deny\x05error\x0dpolicy_denied",
        &Sha256::digest([&[1; 16], "\x06张三\x02s1".as_bytes()].concat()),
        &Sha256::digest([&[2; 16], payload.as_bytes()].concat()),
    ];
    assert_eq!(record.leaf_hash(), Hash::of_leaf(&leaf.concat()));
    assert_ne!(Record { routed: true, ..record.clone() }.leaf_hash(), record.leaf_hash());

    let (envelope, parts) = leaf.split_at(leaf.len() - 2);
    let format_2 = |routing: &[u8], approver: &[u8]| {
        Hash::of_leaf(&[&[2], &envelope.concat()[1..], routing, &parts.concat(), approver].concat())
    };
    assert_eq!(salted.leaf_hash(), format_2(b"\x01\x00\x00", b""));
    let approved = Record {
        approval: Some(ApprovalState::Approved),
        extended_from: "a0".into(),
        approver: "sam".into(),
        approver_seal: Some(Seal::Salt([3; 16])),
        ..salted
    };
    let approver = Sha256::digest([&[3; 16][..], b"sam"].concat());
    assert_eq!(approved.leaf_hash(), format_2(b"\x01\x08approved\x02a0", &approver));
}

#[test]
fn a_routers_approver_is_a_part_of_its_own_and_a_claimed_one_is_not() {
    let read = |record: Record| record.into_event().approval.unwrap().decode().unwrap();
    let (whole, sent) = (record(APPROVED), Event::parse(APPROVED).unwrap());
    let approval = sent.approval.as_ref().unwrap().decode().unwrap();
    assert!(whole.approver == "sam" && !whole.payload.contains("sam"), "{whole:?}");
    assert_eq!(read(whole.clone()), approval);

    let without_payload = read(Record { payload: String::new(), ..whole.clone() });
    assert_eq!(without_payload, Approval { reason: None, ..approval.clone() });

    let hash = Sha256::digest([whole.approver_seal.unwrap().as_bytes(), b"sam"].concat());
    let seal = Some(Seal::Gone(Hash(hash.into())));
    let without_approver = Record { approver: String::new(), approver_seal: seal, ..whole.clone() };
    assert_eq!(
        (without_approver.leaf_hash(), without_approver.fingerprint()),
        (whole.hash, whole.fingerprint())
    );
    assert_eq!(read(without_approver), Approval { approver: None, ..approval });

    let claimed = Draft::new(sent, Sender::ingesting("app")).place("log", 0, Timestamp::now());
    assert_eq!((claimed.approval, claimed.approver_seal), (None, None));
    assert!(claimed.into_event().is_claim());
}

#[test]
fn a_destroyed_payload_leaves_the_leaf_and_the_envelope() {
    let whole = record(REFUND);
    let hash = Sha256::digest([whole.payload_seal.as_bytes(), whole.payload.as_bytes()].concat());
    let gone =
        Record { payload: String::new(), payload_seal: Seal::Gone(Hash(hash.into())), ..whole.clone() };
    assert_eq!((gone.leaf_hash(), gone.fingerprint()), (whole.hash, 0));

    let forged = Record { payload: "{}".into(), ..gone.clone() };
    assert_ne!(forged.leaf_hash(), whole.hash, "a payload beside a hash is not covered by it");

    let event = gone.into_event();
    assert_eq!((event.effect(), event.effective_status()), (Effect::Deny, Status::Error));
    assert_eq!((event.policy().as_deref(), event.input_snapshot), (Some("small"), None));
    assert!(event.receipt.unwrap().erased);
}

#[test]
fn a_withheld_event_verifies_and_names_nobody() {
    let mut draft = Draft::new(Event::parse(REFUND).unwrap(), Sender::routing("app"));
    draft.withhold();
    let record = draft.place("log", 0, Timestamp::now());
    assert_eq!(record.leaf_hash(), record.hash);
    assert_eq!([record.user_id, record.session_id, record.payload].concat(), "");
}

#[test]
fn a_resend_has_the_same_fingerprint_and_a_conflict_another() {
    let untimed = r#"{"trace_id":"t","tool":"x","event_id":"e"}"#;
    let later = Draft::new(Event::parse(untimed).unwrap(), Sender::routing("app")).place(
        "other",
        9,
        Timestamp::now(),
    );
    assert_eq!(later.fingerprint(), record(untimed).fingerprint());
    assert_ne!(record(REFUND).fingerprint(), record(&REFUND.replace("too much", "fine")).fingerprint());
}

#[test]
fn far_times_are_clamped_before_hashing() {
    for time in ["1600-01-01T00:00:00Z", "9000-01-01T00:00:00Z"] {
        let record = record(&format!(r#"{{"trace_id":"t","tool":"x","time":"{time}"}}"#));
        let mut bytes = Vec::new();
        record.encode(&mut bytes);
        assert_eq!(Record::decode(&mut &bytes[..]), Ok(record));
    }
}

#[test]
fn checkpoints_survive_an_editor_but_not_an_edit() {
    let (signer, mut tree) = (Signer::generate(), Tree::default());
    tree.push(Hash::of_leaf(b"one"));
    let notes = [signer.sign("a", &tree).unwrap(), signer.sign("b", &Tree::default()).unwrap()];
    let saved = format!("\u{feff}{}\n\n{}", notes[0], notes[1]).trim_end().replace('\n', "\r\n");
    assert_eq!(SignedCheckpoint::parse_all(&saved).unwrap(), notes);

    let same_key = Signer::from_secret(&signer.secret()).unwrap().public_key();
    let trusted = [Signer::generate().public_key(), same_key];
    assert_eq!(notes[0].open(&trusted).unwrap().root, tree.root());
    assert!(notes[0].open(&trusted[..1]).is_err());
    let edited = SignedCheckpoint::try_from(notes[0].to_string().replace("\n1\n", "\n2\n")).unwrap();
    assert!(edited.open(&trusted).is_err());
    assert_eq!(SignedCheckpoint::parse_all(&format!("{}junk\n", notes[0])), Err(NoteError::Malformed(6)));
}

/// RFC 6962, section 2.1, word for word.
fn reference_root(leaves: &[Hash]) -> Hash {
    match leaves {
        [] => Hash(Sha256::digest([]).into()),
        [only] => *only,
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            Hash(
                Sha256::digest([&[1][..], &reference_root(left).0, &reference_root(right).0].concat()).into(),
            )
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn proofs_lead_to_the_reference_root(size in 1..200_u64, pick: u64) {
        let leaves: Vec<_> = (0..size).map(|leaf| Hash::of_leaf(&leaf.to_be_bytes())).collect();
        let (leaf, root) = (pick % size, reference_root(&leaves));
        let mut prover = Prover::new(size, vec![leaf], vec![leaf + 1]).unwrap();
        leaves.iter().for_each(|&hash| prover.push(hash));
        let proofs = prover.finish().unwrap();
        prop_assert_eq!(proofs.root, root);
        prop_assert!(is_included(leaves[leaf as usize], leaf, size, root, &proofs.inclusion[0]));
        prop_assert!(!is_included(Hash::of_leaf(b"other"), leaf, size, root, &proofs.inclusion[0]));
        let old_root = reference_root(&leaves[..=leaf as usize]);
        prop_assert!(is_consistent(leaf + 1, old_root, size, root, &proofs.consistency[0]));
        prop_assert!(!is_consistent(leaf + 1, Hash::default(), size, root, &proofs.consistency[0]));
    }

    #[test]
    fn no_flipped_bit_goes_unnoticed(place: usize, bit in 0..8_u8, text in prop::sample::select(&[REFUND, APPROVED][..])) {
        let (record, mut bytes) = (record(text), Vec::new());
        record.encode(&mut bytes);
        let place = place % bytes.len();
        bytes[place] ^= 1 << bit;
        if let Ok(read) = Record::decode(&mut &bytes[..]) {
            prop_assert!(read == record || read.leaf_hash() != read.hash);
        }
        prop_assert!(Record::decode(&mut &bytes[..place]).is_err());
    }
}
