//! Events as senders really write them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use reach_schemas::limits::MAX_VALUE_BYTES;
use reach_schemas::{Effect, Event, EventError, Json, Status};

fn with(fields: &str) -> Result<Event, EventError> {
    Event::parse(&format!(r#"{{"trace_id": "t", "tool": "order.get", {fields}}}"#))
}

#[test]
fn loose_spellings_give_the_same_event() {
    let clean =
        with(r#""user_id": "204", "time": "2027-01-31T09:30:00Z", "status": "success", "duration_ms": 18"#);
    let loose =
        with(r#""user_id": 204, "time": 1801387800000, "status": "OK", "duration_ms": "18", "scene": null"#);
    assert_eq!(loose.unwrap(), clean.unwrap());
    assert_eq!(with(r#""user_id": 204.0"#), with(r#""user_id": "204""#));
    assert_eq!(with(r#""user_id": "2.0""#).unwrap().user_id.unwrap(), "2.0");
}

#[test]
fn tokens_count_however_they_are_written() {
    for tokens in ["5", "5.0", r#""5""#, r#"{"input": 2.0, "output": "3", "total": null}"#] {
        let event = with(&format!(r#""tokens": {tokens}"#)).unwrap();
        assert_eq!(event.tokens.unwrap().decode().map(|tokens| tokens.total), Some(5), "{tokens}");
    }
}

#[test]
fn numbers_and_unknown_fields_are_kept_exactly() {
    let event =
        with(r#""input_snapshot": [18446744073709551617, 1.10], "cost": 0.30, "attempts": 3"#).unwrap();
    let text = Json::of(&event).to_string();
    for kept in ["[18446744073709551617, 1.10]", r#""cost":0.30"#, r#""attempts":3"#] {
        assert!(text.contains(kept), "{kept} is not in {text}");
    }
}

#[test]
fn a_refusal_names_its_cause() {
    let cause = |text: &str| Event::parse(text).unwrap_err().to_string();
    assert_eq!(cause(r#"{"tool": "a"}"#), "`trace_id` is missing");
    assert!(cause("tool=a").starts_with("not JSON"));
    assert!(
        cause(&format!(r#"{{"tool": "a", "trace_id": "{}"}}"#, "x".repeat(129))).contains("the limit is 128")
    );
    assert!(
        with(r#""time": "01/02/2027""#)
            .unwrap_err()
            .to_string()
            .starts_with(r#"`time`: "01/02/2027" is not"#)
    );
}

#[test]
fn a_denial_or_a_failed_result_is_never_a_success() {
    for fields in [
        r#""allowed": false, "status": "success""#,
        r#""decision": {"effect": "deny"}"#,
        r#""output_snapshot": "Error: no such order""#,
        r#""output_snapshot": {"content": [], "isError": true}"#,
    ] {
        assert_eq!(with(fields).unwrap().effective_status(), Status::Error, "{fields}");
    }
    let unseen = with(r#""output_snapshot": "no errors""#).unwrap();
    assert_eq!((unseen.effective_status(), unseen.effect()), (Status::Success, Effect::Unchecked));
}

#[test]
fn only_the_value_over_the_limit_is_cut() {
    let mut event = with(r#""input_snapshot": {"id": 7}"#).unwrap();
    event.output_snapshot = Some(Json::of(&"x".repeat(MAX_VALUE_BYTES + 1)));
    event.cut_to_limits();
    assert!(event.output_snapshot.unwrap().get().contains("[cut: 16777217 bytes, sha256 "));
    assert_eq!(event.input_snapshot.unwrap().get(), r#"{"id": 7}"#);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_was_read_is_written_and_read_again_unchanged(
        fields in prop::collection::vec((
            "user_id|time|kind|status|error|seq|allowed|duration_ms|input_snapshot|decision|warnings|receipt|other",
            r#"null|true|-?[1-9][0-9]{0,20}(\.[0-9]{1,3})?|"(error|model|退款|\\ud83d|\\n|2027-01-31)?"|\[1,\n"a"\]|\{"a":\{\}\}"#,
        ), 1..4),
    ) {
        let fields: Vec<_> = fields.iter().map(|(name, value)| format!(r#""{name}": {value}"#)).collect();
        if let Ok(event) = with(&fields.join(",")) {
            let text = Json::of(&event);
            prop_assert!(!text.get().contains('\n'));
            prop_assert_eq!(Event::parse(text.get()), Ok(event));
        }
    }
}
