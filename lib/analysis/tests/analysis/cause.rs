use serde_json::{Value, json};

use crate::{chain_of, failed, ok, with};

fn cause(events: impl IntoIterator<Item = Value>) -> Option<usize> {
    chain_of(events).cause.map(|cause| cause.step)
}

fn sentence(events: impl IntoIterator<Item = Value>) -> String {
    chain_of(events).cause.unwrap().summary
}

#[test]
fn it_is_the_first_fault_that_no_retry_mended() {
    let run = [
        failed("search", json!({"q": "a"}), "timed out"),
        ok("search", json!({"q": "a"}), "found"),
        failed("refund", json!({}), "no balance"),
        ok("log", json!({}), "ok"),
        failed("notify", json!({}), "nothing to tell"),
    ];
    assert_eq!(cause(run.clone()), Some(2));
    assert_eq!(cause(run.into_iter().take(2)), None);
}

#[test]
fn a_corrected_call_mends_but_one_about_something_else_does_not() {
    let refund = |order: &str, amount: u32| json!({"order_id": order, "amount": amount});
    let too_much = || failed("refund", refund("SO-7", 900), "over the limit");
    assert_eq!(cause([too_much(), ok("refund", refund("SO-7", 400), "ok")]), None);
    assert_eq!(cause([too_much(), ok("refund", refund("SO-8", 400), "ok")]), Some(0));

    let (typo, found) =
        (failed("get", json!({"id": "SO7"}), "not found"), |id| ok("get", json!({"id": id}), id));
    assert_eq!(cause([typo.clone(), found("SO-7")]), None);
    assert_eq!(cause([found("SO-6"), typo, found("SO-8")]), Some(1), "one item of a batch");
}

#[test]
fn only_the_same_call_settles_an_unknown_outcome() {
    let unknown =
        || with(failed("pay", json!({"amount": 5}), "no reply"), json!({"code": "outcome_unknown"}));
    assert_eq!(
        sentence([unknown(), ok("pay", json!({"amount": 6}), "ok")]),
        "pay may or may not have happened: no reply."
    );
    assert_eq!(cause([unknown(), ok("pay", json!({"amount": 5}), "ok")]), None);
    let settled = with(ok("pay", json!({"amount": 5}), "ok"), json!({"action_id": "a"}));
    assert_eq!(cause([settled, with(unknown(), json!({"replay_of": "a"}))]), None);
}

#[test]
fn a_failed_parent_is_blamed_only_when_nothing_beneath_it_is() {
    let agent = json!({"tool": "agent", "kind": "span", "event_id": "p", "error": "gave up"});
    let child = |event| with(event, json!({"parent_id": "p"}));
    assert_eq!(cause([agent.clone(), child(failed("get", json!({}), "broken"))]), Some(1));
    assert_eq!(
        cause([agent, child(failed("get", json!({}), "busy")), child(ok("get", json!({}), 1))]),
        Some(0)
    );
}

#[test]
fn a_fault_inside_a_call_that_succeeded_is_none() {
    let request = json!({"tool": "GET /cache", "kind": "span", "parent_id": "p", "error": "404"});
    assert_eq!(cause([with(ok("get", json!({}), 1), json!({"event_id": "p"})), request]), None);
}

#[test]
fn a_loop_is_the_cause_unless_it_paid_off() {
    let check = |stock: u32| ok("stock.check", json!({}), stock);
    assert_eq!(sentence([0; 5].map(check)), "The agent went round in circles: stock.check, 5 times.");
    assert_eq!(cause([0, 0, 0, 0, 9].map(check)), None);
    assert_eq!(cause([0, 0, 0, 9].map(check)), None);
    let refused = with(failed("stock.check", json!({}), "Loop"), json!({"code": "loop_detected"}));
    assert_eq!(cause([check(0), check(0), check(0), refused]), Some(0));
}

#[test]
fn a_denial_names_the_nearest_policy_and_what_it_wanted() {
    let check = json!({"condition": "amount_lte", "wanted": 500, "seen": 900});
    let decision = json!({"effect": "deny", "considered": [{"policy": "small_refunds", "effect": "allow", "checks": [check]}]});
    assert_eq!(
        sentence([json!({"tool": "order.refund", "decision": decision})]),
        "order.refund was denied: the nearest policy, small_refunds, wants amount_lte 500 and saw 900."
    );
}

#[test]
fn the_sentence_is_one_safe_line_from_wherever_the_error_is() {
    let result = json!({"isError": true, "content": [{"type": "text", "text": "disk\n\u{1b}[2Jfull"}]});
    assert_eq!(sentence([ok("write", json!({}), result)]), "write failed: disk ␛[2Jfull.");
}

#[test]
fn another_tool_can_fix_a_failure_by_doing_the_same_job() {
    let not_found = || failed("find_user_by_email", json!({"email": "a@x.test"}), "user not found");
    assert_eq!(cause([not_found(), ok("find_users_by_zip", json!({"zip": "1"}), "u_1")]), None);
    assert_eq!(cause([not_found(), ok("get_weather", json!({}), "rain")]), Some(0));
    let broken = failed("find_user_by_email", json!({"email": "a@x.test"}), "connection refused");
    assert_eq!(cause([broken, ok("get_user", json!({"id": 1}), "u_1")]), Some(0));

    let edit = || failed("Edit", json!({"file_path": "a.md"}), "read the file first");
    let on = |tool, path| ok(tool, json!({"path": path}), "ok");
    assert_eq!(cause([edit(), on("Read", "a.md"), on("Write", "a.md")]), None);
    assert_eq!(cause([edit(), on("Read", "a.md"), on("Write", "b.md"), on("delete_file", "a.md")]), Some(0));

    let order = || json!({"order_id": "SO-7"});
    assert_eq!(cause([failed("refund", order(), "declined"), ok("add_note", order(), "ok")]), Some(0));
    let denied = with(edit(), json!({"allowed": false}));
    assert_eq!(cause([denied, on("Write", "a.md")]), Some(0), "a way round a denial does not undo it");
}

#[test]
fn a_404_beneath_a_span_that_succeeded_is_no_fault_and_a_500_is() {
    let root = || json!({"tool": "POST /", "kind": "span", "event_id": "p"});
    let request = |status| json!({"tool": "GET", "kind": "span", "parent_id": "p", "status": "error", "http.status_code": status});
    assert_eq!((cause([root(), request(404)]), cause([root(), request(500)])), (None, Some(1)));
}

#[test]
fn a_result_can_fail_a_call_that_its_router_or_its_sender_called_a_success() {
    let refund = |more| with(ok("refund", json!({}), json!({"success": false, "reason": "expired"})), more);
    assert_eq!(sentence([refund(json!({}))]), "refund failed: expired.");
    assert_eq!(cause([refund(json!({"status": "success", "code": "ok"}))]), Some(0));
    assert_eq!(cause([refund(json!({"status": "success"}))]), None);

    let rule = |tool: &str, result: &reach_schemas::Json| tool == "pay" && result.to_value()["rc"] == 9;
    let analyser =
        reach_analysis::Analyser { errors_when: Some(std::sync::Arc::new(rule)), ..Default::default() };
    let paid = crate::event(with(ok("pay", json!({}), r#"{"rc": 9}"#), json!({"status": "success"})));
    assert!(analyser.chain(vec![paid]).cause.is_some());
}

#[test]
fn a_shell_command_is_fixed_by_its_job_and_a_probe_needs_no_fix() {
    let broke = |command: &str| failed("bash", json!({"command": command}), "exit code 1");
    let ran = |command: &str| ok("bash", json!({"command": command}), "");
    assert_eq!(cause([broke("git push"), ran("ls"), ran("git commit -m 'x'"), ran("make")]), Some(0));
    assert_eq!(cause([broke("git push"), ran("git pull && git push -u origin a")]), None);
    assert_eq!(cause([broke("pytest"), ran("cat a.py | head")]), Some(0));
    assert_eq!(cause([broke("pytest"), ran("python -m unittest")]), None);
    assert_eq!(cause([broke("cd src && grep -r todo .")]), None);
    assert_eq!(cause([with(broke("cat .env"), json!({"allowed": false}))]), Some(0));
}

#[test]
fn a_corrected_path_or_a_long_write_fixes_a_failure() {
    let list = |path: &str| json!({"path": path});
    assert_eq!(
        cause([failed("list", list("src"), "The path must be absolute"), ok("list", list("/src"), "a")]),
        None
    );
    let write = ok("Write", json!({"content": "x".repeat(9000), "file_path": "a"}), "ok");
    assert_eq!(cause([failed("Edit", json!({"file_path": "a"}), "stale"), write]), None);
}

#[test]
fn a_call_that_the_user_stopped_is_no_fault_once_the_run_goes_on() {
    let stopped = || ok("deploy", json!({}), "aborted by user after 1.5s");
    assert_eq!(
        (cause([stopped(), json!({"tool": "m", "kind": "model"})]), cause([stopped()])),
        (None, Some(0))
    );
}
