//! Holds the table and the debugger's chain together, over events in any order and from several senders.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use reach_ledger::{Draft, Record, Sender};
use reach_schemas::audit::CLAIMS_FIELD;
use reach_schemas::{Event, Step, Timestamp};
use serde_json::{Value, json};

use super::*;

const SENDERS: [Sender<'static>; 4] = [
    Sender::routing("gateway-1"),
    Sender::routing("gateway-2"),
    Sender::ingesting("app"),
    Sender::ingesting("web"),
];

/// Everything that is ever said of a call.
fn sayings() -> Vec<Value> {
    let approved = json!({"state": "approved", "approver": "sam"});
    vec![
        json!({"status": "pending", "code": "approval_required", "approval": {"state": "pending"}}),
        json!({"kind": "approval", "status": "pending", "approval": approved}),
        json!({"kind": "approval", "status": "error", "approval": {"state": "rejected", "approver": "lee"}}),
        json!({"kind": "started"}),
        json!({"status": "pending", "code": "ok"}),
        json!({"status": "pending"}),
        json!({"status": "success", "code": "ok"}),
        json!({"status": "success", "approval": approved}),
        json!({"status": "success", "replay_of": "other"}),
        json!({"status": "error", "code": "rate_limited"}),
        json!({"status": "error", "code": "upstream_error"}),
        json!({"status": "error", "code": "outcome_unknown"}),
        json!({"allowed": false}),
        json!({"error": "broken", "code": "own words"}),
    ]
}

fn event() -> impl Strategy<Value = (Event, Sender<'static>)> {
    let ids = (0..3_u8, prop::option::weighted(0.9, 0..12_u8), prop::option::of(0..20_u64));
    let rest = (prop::option::weighted(0.9, 0..4_i64), prop::option::weighted(0.2, 0..2_u8));
    (prop::sample::select(sayings()), 0..SENDERS.len(), ids, rest).prop_map(
        |(mut said, sender, (action, id, seq), (second, user))| {
            let fields = json!({
                "trace_id": "t", "tool": "pay", "action_id": action, "event_id": id, "source_id": "r", "seq": seq,
                "time": second.map(|second| Timestamp::from_second(second).unwrap()), "user_id": user,
            });
            said.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            let event = Event::parse(&said.to_string()).unwrap();
            // The collector takes these two kinds from routers alone.
            (event.clone(), SENDERS[if event.kind == EventKind::Call { sender } else { sender % 2 }])
        },
    )
}

fn stored(events: Vec<(Event, Sender<'_>)>) -> Vec<Record> {
    let place = |((event, sender), leaf): ((Event, Sender<'_>), u64)| {
        Draft::new(event, sender).place("log", leaf, Timestamp::from_second(1000 + leaf as i64).unwrap())
    };
    events.into_iter().zip(0..).map(place).collect()
}

fn rows_of(records: &[Record], is_new: impl Fn(&Row) -> bool) -> Vec<ActionRow> {
    let (events, mut rows) = (Vec::from_iter(records.iter().cloned().map(Row::from)), Vec::new());
    let routers = &Format1Routers::default();
    Fold { routers, naming: Naming::among(&events, routers), version: 0 }.rows(&events, is_new, &mut rows);
    rows.sort_by_key(|row| row.leaf);
    rows
}

fn shown_at(rows: &[ActionRow], time: i64) -> Vec<u64> {
    rows.iter()
        .filter(|row| {
            let mut spans = row.shown_earlier.iter().copied().chain([(row.shown_from, row.shown_until)]);
            spans.any(|(from, until)| (from..until).contains(&time))
        })
        .map(|row| row.leaf)
        .collect()
}

fn agrees(step: &Step, row: &ActionRow) -> bool {
    let approver = step.approval.as_ref().and_then(|approval| approval.approver.as_deref());
    step.status.as_str() == row.action_status
        && step.code.as_deref().and_then(Code::named) == Code::named(&row.action_code)
        && approver.unwrap_or_default() == row.answered_by
        && step.approval.as_ref().map_or("", |approval| approval.state.as_str()) == row.approval_state
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_step_of_the_chain_is_a_record_of_the_table(events in prop::collection::vec(event(), 1..14)) {
        let records = stored(events);
        let rows = rows_of(&records, |_| true);
        let chain = reach_analysis::chain(records.iter().cloned().map(Record::into_event).collect());
        let mut accounted_for = 0;
        for step in &chain.steps {
            let is_its = |row: &&ActionRow| Some(&records[row.leaf as usize].action_id) == step.id.as_ref();
            let shown: Vec<_> = rows.iter().filter(|row| row.shown_until == FOR_EVER).filter(is_its).collect();
            let record = shown.iter().find(|row| agrees(step, row));
            prop_assert!(record.is_some(), "{step:#?} is none of {shown:#?}");
            // Any further record is another time that a router ran the tool, or denied the call.
            let has_run = |row: &ActionRow| row.recorded_by == "router" && row.code != "rate_limited";
            prop_assert!(shown.len() == 1 || shown.iter().filter(|row| has_run(row)).count() >= shown.len() - 1);
            let has_claims = shown.iter().flat_map(|row| &row.beside).any(|(_, leaf)| !records[*leaf as usize].routed);
            prop_assert!(!step.extra.contains_key(CLAIMS_FIELD) || has_claims);
            accounted_for += shown.len();
        }
        prop_assert_eq!(accounted_for, shown_at(&rows, FOR_EVER - 1).len());
    }

    #[test]
    fn no_other_sender_changes_or_hides_what_a_router_recorded(events in prop::collection::vec(event(), 1..14)) {
        let records = stored(events);
        let of_routers: Vec<_> = records.iter().filter(|record| record.routed).cloned().collect();
        let state = |rows: Vec<ActionRow>| -> Vec<_> {
            let shown = rows.into_iter().filter(|row| row.shown_until == FOR_EVER && row.recorded_by == "router");
            shown.map(|row| (row.leaf, row.action_status, row.action_code, row.answered_by, row.for_user)).collect()
        };
        let rows = rows_of(&records, |_| true);
        prop_assert!(rows.iter().all(|row| row.recorded_by == "router" || row.answered_by.is_empty()));
        prop_assert_eq!(state(rows), state(rows_of(&of_routers, |_| true)));
    }

    #[test]
    fn writing_only_what_each_arrival_changes_gives_the_same_table(
        events in prop::collection::vec(event(), 1..14),
        batch in 1..4_usize,
    ) {
        let (records, mut table) = (stored(events), std::collections::BTreeMap::new());
        for start in (0..records.len()).step_by(batch) {
            let so_far = &records[..records.len().min(start + batch)];
            table.extend(rows_of(so_far, |row| row.leaf >= start as u64).into_iter().map(|row| (row.leaf, row)));
        }
        prop_assert_eq!(Vec::from_iter(table.into_values()), rows_of(&records, |_| true));
    }

    #[test]
    fn a_later_page_sees_no_record_that_the_first_did_not(events in prop::collection::vec(event(), 2..14), cut: usize) {
        let records = stored(events);
        let then = &records[..1 + cut % records.len()];
        let frozen_at = Row::from(then[then.len() - 1].clone()).received_at;
        let (first, later) = (rows_of(then, |_| true), rows_of(&records, |_| true));
        prop_assert_eq!(shown_at(&later, frozen_at), shown_at(&first, frozen_at));
    }
}

#[test]
fn a_write_that_may_have_run_is_never_hidden_by_another_try() {
    let unknown = ("error", "outcome_unknown");
    let cases = [
        (
            vec![(0, "call", "rate_limited"), (5, "started", ""), (5, "call", "outcome_unknown")],
            vec![unknown],
        ),
        (
            vec![(0, "started", ""), (0, "call", "outcome_unknown"), (5, "call", "rate_limited")],
            vec![unknown],
        ),
        (vec![(0, "started", ""), (0, "call", "upstream_error"), (5, "started", "")], vec![unknown]),
        (vec![(0, "started", ""), (0, "call", "rate_limited")], vec![("error", "rate_limited")]),
        (
            vec![(0, "call", "rate_limited"), (5, "call", "approval_required")],
            vec![("pending", "approval_required")],
        ),
        (vec![(0, "started", ""), (0, "call", "ok"), (5, "started", "")], vec![("success", "ok"), unknown]),
        (vec![(0, "started", ""), (5, "started", ""), (5, "call", "ok")], vec![unknown, ("success", "ok")]),
        // After a crash, a router sends again the ending that it may not have spooled.
        (vec![(0, "started", ""), (0, "call", "ok"), (0, "call", "ok")], vec![("success", "ok")]),
    ];
    for (said, expected) in cases {
        let event = |(seq, &(second, kind, code)): (usize, &(i64, &str, &str))| {
            let status = match code {
                "ok" => "success",
                "" | "approval_required" => "pending",
                _ => "error",
            };
            let time = Timestamp::from_second(second).unwrap();
            let text = json!({"trace_id": "t", "tool": "pay", "action_id": "a", "kind": kind, "code": code,
                              "status": status, "time": time, "source_id": "r", "seq": seq});
            (Event::parse(&text.to_string()).unwrap(), SENDERS[0])
        };
        let in_order: Vec<_> = said.iter().enumerate().map(event).collect();
        for events in [in_order.clone(), in_order.into_iter().rev().collect()] {
            let mut rows = rows_of(&stored(events), |_| true);
            rows.retain(|row| row.shown_until == FOR_EVER);
            rows.sort_by_key(|row| row.listed_at);
            let shown: Vec<_> =
                rows.iter().map(|row| (row.action_status.as_str(), row.action_code.as_str())).collect();
            assert_eq!(shown, expected, "{said:?}");
        }
    }
}

fn from(sender: usize, mut fields: Value) -> (Event, Sender<'static>) {
    fields["trace_id"] = "t".into();
    fields.as_object_mut().unwrap().entry("tool").or_insert("pay".into());
    (Event::parse(&fields.to_string()).unwrap(), SENDERS[sender])
}

#[test]
fn a_denial_or_another_tools_call_is_not_hidden_by_a_later_call_under_its_id() {
    let call = |second, mut fields: Value| {
        fields["time"] = json!(Timestamp::from_second(second).unwrap());
        (fields["action_id"], fields["source_id"]) = ("step-1".into(), format!("r{second}").into());
        from(0, fields)
    };
    let later = || call(9, json!({"status": "success", "code": "ok"}));
    for earlier in [
        json!({"allowed": false, "code": "no_policy"}),
        json!({"tool": "get", "error": "x", "code": "timeout"}),
    ] {
        assert_eq!(
            shown_at(&rows_of(&stored(vec![call(0, earlier), later()]), |_| true), FOR_EVER - 1),
            [0, 1]
        );
    }
}

#[test]
fn a_user_is_inherited_only_from_a_word_that_counts_and_a_session_only_by_its_own_user() {
    let owners = |records: &[Record]| -> Vec<String> {
        rows_of(records, |_| true).iter().map(|row| format!("{}/{}", row.for_user, row.in_session)).collect()
    };
    let mut records = stored(vec![
        from(2, json!({"user_id": "planted", "session_id": "planted"})),
        from(2, json!({})),
        from(0, json!({})),
        from(0, json!({"user_id": "ann"})),
        from(0, json!({"user_id": "bob", "session_id": "his"})),
    ]);
    assert_eq!(owners(&records), ["planted/planted", "planted/planted", "ann/", "ann/", "bob/his"]);

    let (event, sender) = from(0, json!({"user_id": "erased"}));
    let mut late = Draft::new(event, sender);
    late.withhold();
    records.push(late.place("log", 5, Timestamp::from_second(2000).unwrap()));
    assert_eq!(owners(&records)[5], "/");
}
