use proptest::prelude::*;
use reach_analysis::{changed_fields, diff};
use reach_schemas::Json;
use reach_schemas::chain::Aspect;
use serde_json::{Value, json};

use crate::{chain_of, failed, ok, seeded, with};

fn run(middle: Value) -> reach_schemas::Chain {
    chain_of([ok("get", json!({}), 1), middle, ok("notify", json!({}), 1)])
}

#[test]
fn the_first_difference_is_named() {
    let refund = || ok("refund", json!({"amount": 120}), json!({"ts": 1, "id": "R-1"}));
    for (other, aspect, detail) in [
        (with(refund(), json!({"tool": "cancel"})), Aspect::Tool, "refund against cancel"),
        (
            with(refund(), json!({"input_snapshot": {"amount": 900}})),
            Aspect::Arguments,
            "amount 120 against 900",
        ),
        (with(refund(), json!({"allowed": false, "reach_policy": "stop"})), Aspect::Decision, "deny by stop"),
        (
            with(refund(), json!({"output_snapshot": {"ts": 2, "id": "R-2"}})),
            Aspect::Result,
            r#"id "R-1" against "R-2""#,
        ),
        (failed("refund", json!({"amount": 120}), "busy"), Aspect::Result, "success against busy"),
    ] {
        let diff = diff(&run(refund()), &run(other));
        assert_eq!((diff.first, diff.rows.len(), diff.rows[1].differs[0]), (Some(1), 3, aspect));
        assert!(diff.summary.contains(detail), "{}", diff.summary);
    }
}

#[test]
fn an_extra_step_does_not_shift_the_rest() {
    let call = |id: u32| ok("get", json!({"id": id}), id);
    let diff = diff(&chain_of([1, 3, 4].map(call)), &chain_of([1, 2, 3, 4].map(call)));
    assert_eq!(diff.rows.iter().filter(|row| !row.differs.is_empty()).count(), 1);
    assert_eq!(diff.summary, "They part at step 1: only the second calls get.");
}

#[test]
fn noise_and_a_models_wording_do_not_count() {
    let result = |id: u32| run(ok("refund", json!({}), json!({"request_id": id})));
    assert_eq!(diff(&result(1), &result(2)).first, None);
    let turn = |words: &str| run(json!({"tool": "model", "kind": "model", "output_snapshot": words}));
    assert_eq!(diff(&turn("Sure."), &turn("Of course.")).first, None);
}

#[test]
fn changed_fields_have_paths_also_inside_a_string() {
    let left = Json::of(r#"{"items": [{"sku": "A"}], "same": 1}"#);
    let right = Json::from(json!({"same": 1, "items": [{"sku": "B"}, 2]}));
    let changes = changed_fields(Some(&left), Some(&right));
    assert_eq!(changes.iter().map(|change| &change.path).collect::<Vec<_>>(), ["items[0].sku", "items[1]"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_step_appears_once_and_in_order(runs in prop::array::uniform2(prop::collection::vec((0..3_u8, 0..3_u8), 0..12))) {
        let [left, right] = runs.clone().map(|run| chain_of(run.iter().map(|(tool, args)| ok(&tool.to_string(), json!(args), 0))));
        let diff = diff(&left, &right);
        prop_assert!(diff.rows.iter().filter_map(|row| row.left).eq(0..left.steps.len()));
        prop_assert!(diff.rows.iter().filter_map(|row| row.right).eq(0..right.steps.len()));
        prop_assert_eq!(diff.first.is_none(), runs[0] == runs[1]);
    }
}
