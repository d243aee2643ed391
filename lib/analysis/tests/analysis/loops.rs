use std::time::Duration;

use proptest::prelude::*;
use reach_analysis::loops::{Call, Detector, Reply};
use reach_schemas::{Loop, LoopKind, Status};
use serde_json::{Value, json};

use crate::{chain_of, failed, ok, second, seeded, with};

fn the_loop(events: impl IntoIterator<Item = Value>) -> Loop {
    let [found] = chain_of(events).loops.try_into().unwrap();
    found
}

fn assert_no_loop(events: impl IntoIterator<Item = Value>) {
    assert_eq!(chain_of(events).loops, []);
}

fn polls(count: i64, pause: i64, answer: &str) -> impl Iterator<Item = Value> {
    (0..count).map(move |n| {
        with(
            ok("job.status", json!({"id": 1}), json!({"status": answer})),
            json!({"time": second(n * pause)}),
        )
    })
}

fn page(number: u32) -> Value {
    ok("list", json!({"page": number}), format!("items of page {number}"))
}

#[test]
fn the_same_call_is_warned_and_then_refused() {
    let call = |n| ok("get", json!({"id": 1}), json!({"stock": 0, "request_id": n, "at": second(n)}));
    assert_no_loop((0..2).map(call));
    assert_eq!(the_loop((0..3).map(call)).stop_at, None);
    let found = the_loop((0..6).map(call));
    assert_eq!(
        (found.kind, found.stop_at, found.summary.as_str()),
        (LoopKind::Repeat, Some(3), "get, 6 times")
    );
}

#[test]
fn a_cycle_has_its_steps_and_its_waste() {
    let round = [ok("stock.check", json!({}), 0), ok("purchase.create", json!({}), "noted")];
    let calls = [page(1)].into_iter().chain(round.into_iter().cycle().take(28));
    let found =
        the_loop(calls.zip(0..).map(|(call, n)| with(call, json!({"time": second(n), "tokens": 10}))));
    assert_eq!((found.kind, found.period, found.stop_at), (LoopKind::Cycle, 2, Some(5)));
    assert_eq!(found.steps, (1..29).collect::<Vec<_>>());
    assert_eq!(found.summary, "stock.check ▶ purchase.create, 14 times");
    assert_eq!((found.wasted_ms, found.wasted_tokens), (26_000.0, 260));
}

#[test]
fn cycles_of_any_short_period_are_found() {
    for period in [2, 3, 5, 8, 40] {
        let found = the_loop((0..period * 4).map(|n| ok(&format!("tool{}", n % period), json!({}), "same")));
        assert_eq!((found.period, found.steps.len(), found.stop_at), (period, period * 4, Some(period * 2)));
    }
}

#[test]
fn the_same_error_is_warned_of_but_a_new_call_always_runs() {
    let found = the_loop((0..8).map(|n| failed("query", json!({"try": n}), "no table `users`")));
    assert_eq!((found.kind, found.stop_at, found.steps.len()), (LoopKind::SameError, None, 8));
    assert_no_loop((0..8).map(|n| failed("query", json!({"try": n}), &format!("no column {n}"))));
}

#[test]
fn a_passing_fault_may_be_retried_a_few_times() {
    let busy = || failed("get", json!({}), "503 Service Unavailable");
    assert_no_loop([busy(), busy(), busy(), ok("get", json!({}), 1)]);
    assert_eq!(the_loop((0..10).map(|_| busy())).stop_at, Some(6));
}

#[test]
fn paced_polling_goes_on_within_its_budget() {
    assert_no_loop(polls(12, 300, "running"));
    assert_no_loop(polls(12, 300, "green"));
    assert_no_loop(polls(300, 10, "running"));
    let found = the_loop(polls(20, 300, "running"));
    assert_eq!((found.kind, found.stop_at), (LoopKind::Polling, Some(14)));
}

#[test]
fn a_replay_has_the_poll_budget_that_the_router_recorded() {
    let under = |seconds: u64| {
        let limits = json!({"handling": {"limits": [{"limit": "poll_budget_s", "max": seconds}]}});
        polls(20, 300, "running").map(move |poll| with(poll, limits.clone()))
    };
    assert_no_loop(under(7200));
    assert_eq!(the_loop(under(1800)).stop_at, Some(8));
}

#[test]
fn a_tool_that_sleeps_between_polls_is_no_loop() {
    let sleep = |n: i64| {
        with(
            ok("sleep", json!({"s": 60}), "done"),
            json!({"time": second(n * 62 + 1), "duration_ms": 60_000}),
        )
    };
    assert_no_loop(polls(20, 62, "running").zip((0..).map(sleep)).flat_map(<[Value; 2]>::from));
}

#[test]
fn polling_with_no_pause_is_warned_and_then_refused() {
    let found = the_loop(polls(1500, 0, "running"));
    assert_eq!((found.kind, found.stop_at, found.steps.len()), (LoopKind::Polling, Some(7), 1500));
}

#[test]
fn a_refused_poller_may_go_on_once_it_pauses_until_its_own_budget_ends() {
    let mut detector = Detector::with_poll_budget(Duration::from_secs(60));
    let call = Call::new("job.status", Some("{}"));
    let mut runs = |at| {
        let runs = detector.check(&call, Some(second(at))).is_none();
        if runs {
            detector.record(&call, Reply::new(Some("\"pending\""), false), Some(second(at)));
        }
        runs
    };
    assert_eq!((0..30).filter(|at| runs(*at)).count(), 7);
    assert!(runs(40) && runs(50) && runs(95));
    assert!(!runs(120));
    assert_eq!(detector.polled_for(), Some(Duration::from_secs(66)));
}

#[test]
fn paging_and_batch_work_are_no_loops_until_they_wrap_round() {
    assert_no_loop((1..=50).map(page));
    assert_no_loop((0..200).map(|n| ok("move", json!({"from": format!("{n}.txt")}), "moved")));
    let routine =
        |n| [page(n), ok("lock", json!({}), true), ok("sync", json!({}), true), ok("lock", json!({}), true)];
    assert_no_loop((0..50).flat_map(routine));
    let found = the_loop([1, 2, 3, 1, 2, 3, 1].map(page));
    assert_eq!((found.kind, found.period, found.stop_at), (LoopKind::Paging, 3, Some(6)));
}

#[test]
fn running_a_test_again_after_an_edit_is_no_loop() {
    assert_no_loop(
        (0..20).flat_map(|n| [ok("edit", json!({"line": n}), ""), failed("test", json!({}), "1 failed")]),
    );
}

#[test]
fn what_is_not_a_new_identical_call_is_left_alone() {
    let call = || ok("get", json!({"id": 1}), "same");
    assert_no_loop((0..10).map(|_| with(call(), json!({"event_id": "resent"}))));
    assert_no_loop((0..10).map(|_| with(call(), json!({"replay_of": "first"}))));
    assert_no_loop((0..10).map(|n| with(call(), json!({"agent_id": n}))));
    assert_no_loop(
        (0..10).map(|_| with(call(), json!({"allowed": true, "status": "error", "code": "rate_limited"}))),
    );
    for args in [Value::Null, json!("__REDACTED__"), json!({"query": "[REDACTED]"})] {
        assert_no_loop((0..10).map(|_| ok("get", args.clone(), "same")));
        assert_no_loop((0..10).map(|_| failed("get", args.clone(), "same")));
    }
}

#[test]
fn a_call_that_was_denied_runs_once_it_is_allowed() {
    let denied = || with(failed("pay", json!({}), "denied"), json!({"allowed": false}));
    let chain = chain_of([denied(), denied(), ok("pay", json!({}), "paid")]);
    assert_eq!((chain.loops[0].stop_at, chain.status), (None, Status::Success));
}

#[test]
fn agents_that_delegate_in_a_circle_are_stopped() {
    let nested = |agents: &'static str| {
        agents.chars().zip(0_u32..).map(|(agent, n)| {
            let ids = json!({"agent_id": agent, "action_id": n, "parent_id": n.checked_sub(1)});
            with(ok("delegate", json!({"task": n}), "done"), ids)
        })
    };
    assert_no_loop(nested("abcdefg"));
    assert_no_loop(nested("aba"));
    let found = the_loop(nested("ababab"));
    assert_eq!(
        (found.kind, found.stop_at, found.summary.as_str()),
        (LoopKind::Delegation, Some(4), "a ▶ b, 3 times")
    );
    assert_eq!(the_loop(nested("abcabc")).stop_at, Some(5));

    let hand_over = |n: u32| with(ok("transfer", json!({}), "done"), json!({"agent_id": n % 2}));
    assert_eq!(the_loop((0..6).map(hand_over)).kind, LoopKind::Delegation);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_chain_stops_where_the_live_guard_would_have(calls in prop::collection::vec((0..3_u8, 0..2_u8, any::<bool>()), 0..40)) {
        let mut detector = Detector::default();
        let (mut refused_at, mut was_warned) = (None, false);
        for (index, (args, result, fails)) in calls.iter().enumerate() {
            let call = Call::new("tool", Some(&args.to_string()));
            if detector.check(&call, None).is_some() {
                prop_assert!(was_warned && calls[..index].iter().any(|earlier| earlier.0 == *args));
                refused_at = Some(index);
                break;
            }
            was_warned |= detector.record(&call, Reply::new(Some(&result.to_string()), *fails), None).is_some();
        }
        let events = calls.iter().map(|(args, result, fails)| {
            with(ok("tool", json!(args), *result), json!({"status": if *fails { "error" } else { "success" }}))
        });
        let loops = chain_of(events).loops;
        prop_assert_eq!(loops.iter().filter_map(|found| found.stop_at).min(), refused_at);
        prop_assert_eq!(loops.is_empty(), !was_warned);
    }
}

/// Plays one call again and again, at these seconds, and says which tries ran.
fn tries_that_run(call: Call, answer: impl Fn(i64) -> &'static str, times: &[i64]) -> Vec<i64> {
    let mut detector = Detector::default();
    let runs = |time: &i64| {
        let now = reach_schemas::Timestamp::from_second(*time).ok();
        let is_allowed = detector.check(&call, now).is_none();
        if is_allowed {
            detector.record(&call, Reply::new(Some(answer(*time)), false), now);
        }
        is_allowed
    };
    times.iter().copied().filter(runs).collect()
}

#[test]
fn time_spent_in_a_call_counts_as_a_pause() {
    for (seconds, answer) in
        [(6, "The build has been going for a while now, and it is still running on two machines."), (120, "")]
    {
        assert_no_loop((0..12).map(|n| {
            let timing = json!({"time": second(n * (seconds + 1)), "duration_ms": seconds * 1000});
            with(ok("wait", json!({"job": 1}), answer), timing)
        }));
    }
}

#[test]
fn a_refused_read_is_let_through_after_a_pause_that_doubles_and_a_new_answer_ends_the_loop() {
    let status = Call::new("git_status", Some("{}"));
    let every_second: Vec<i64> = (0..20).collect();
    assert_eq!(tries_that_run(status.reading(true), |_| "clean", &every_second), [0, 1, 2, 4, 8, 16]);
    assert_eq!(tries_that_run(status, |_| "clean", &every_second), [0, 1, 2], "a write gets no such try");

    let changes_at_ten = |time| if time < 10 { "clean" } else { "modified: a.rs" };
    let at_a_models_pace = [0, 3, 6, 9, 12, 15, 18, 21];
    assert_eq!(
        tries_that_run(status.reading(true), changes_at_ten, &at_a_models_pace),
        [0, 3, 6, 9, 15, 18, 21]
    );
}

#[test]
fn a_replay_knows_what_the_live_guard_knew() {
    let calls = |extra: fn(i64) -> Value| {
        (0..6)
            .map(move |n| with(with(ok("get", json!({}), "same"), json!({"time": second(n * 3)})), extra(n)))
    };
    assert_eq!(the_loop(calls(|_| json!({}))).stop_at, Some(3));
    assert_eq!(
        the_loop(calls(|_| json!({"decision": {"effect": "allow", "input": {"risk": "read"}}}))).stop_at,
        Some(4)
    );
    assert_eq!(the_loop(calls(|_| json!({"handling": {"loops": "warn"}}))).stop_at, None);
    assert_no_loop(calls(|_| json!({"handling": {"loops": "off"}})));
    assert_no_loop(calls(|n| json!({"handling": {"follows_user_message": n % 2 == 0}})));
}
