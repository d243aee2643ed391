use reach_analysis::{chains, diff, summary};
use reach_schemas::{Chain, Status};
use serde_json::{Value, json};

use crate::{chain_of, event, failed, ok, read_clean, said, with};

fn verdict(verdict: Value) -> Value {
    json!({"tool": "verdict", "kind": "verdict", "verdict": verdict})
}

/// The first run failed, and the others passed. All have the same request.
fn compared<const RUNS: usize>(runs: [Vec<Value>; RUNS]) -> Vec<Chain> {
    let events = runs.into_iter().enumerate().flat_map(|(number, calls)| {
        let steps = [said("Move SO-7 to Ayr")].into_iter().chain(calls).chain([verdict(json!(number > 0))]);
        steps.map(move |step| event(with(step, json!({"trace_id": format!("run{number}")}))))
    });
    chains(events)
}

fn cause<const RUNS: usize>(runs: [Vec<Value>; RUNS]) -> Option<(usize, String)> {
    compared(runs).swap_remove(0).cause.map(|cause| (cause.step, cause.summary))
}

fn book(args: Value) -> Value {
    ok("book", args, "done")
}

#[test]
fn the_latest_verdict_decides_the_status() {
    let fault = || failed("refund", json!({}), "declined");
    let chain =
        chain_of([verdict(json!({"passed": false})), fault(), verdict(json!("pass")), verdict(json!(0.3))]);
    assert_eq!((chain.status, &chain.cause, chain.steps.len()), (Status::Success, &None, 1));

    let judged = with(verdict(json!({"passed": false, "note": "wrong card"})), json!({"task": "t7"}));
    let chain = chain_of([ok("refund", json!({}), 1), judged]);
    assert_eq!((chain.status, chain.task.as_deref()), (Status::Error, Some("t7")));
    assert_eq!(summary(&chain).cause.as_deref(), Some("wrong card"));
    assert!(summary(&chain).failure.unwrap().ends_with("no fault seen. Its last write was refund."));
    assert_eq!(chain_of([fault(), verdict(json!({"score": 1}))]).status, Status::Error);
}

#[test]
fn a_verdict_that_is_added_to_a_transcript_changes_no_other_event() {
    let transcript =
        json!({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]});
    let labels = json!({"verdict": {"passed": true}, "task": "greet", "version": 2, "tags": ["night"]});
    let (before, after) =
        (read_clean(transcript.to_string()), read_clean(with(transcript, labels).to_string()));
    assert_eq!(before[..], after[..before.len()]);
    let line = summary(&reach_analysis::chain(after));
    assert_eq!(
        json!([line.passed, line.task, line.version, line.tags, line.steps]),
        json!([true, "greet", "2", ["night"], 1])
    );
}

#[test]
fn the_cause_is_the_first_write_that_no_passing_run_made() {
    let wrong = vec![
        ok("get_order", json!({"id": 1}), 1),
        ok("think", json!({"thought": "hm"}), ""),
        ok("transfer_to_billing", json!({}), ""),
        failed("book", json!({"seats": 9}), "full"),
        book(json!({"seats": 2.0, "tags": ["b", "a"]})),
        book(json!({"seats": 3, "bags": 1})),
    ];
    let runs = compared([
        wrong,
        vec![book(json!({"tags": ["a", "b"], "seats": 2}))],
        vec![book(json!({"seats": 3, "bags": 0}))],
    ]);
    let (chain, line) = (&runs[0], summary(&runs[0]));
    let cause = chain.cause.as_ref().unwrap();
    assert_eq!((cause.step, &*cause.summary), (6, "book differs from every passing run: bags is 1, not 0."));
    assert_eq!(
        json!(chain.findings),
        json!([{"kind": "unlike_passing", "step": 6, "summary": cause.summary, "args": ["bags"]}])
    );
    assert_eq!(
        line.cause.as_deref(),
        Some("book differs from every passing run in bags."),
        "it quotes no other run"
    );
    assert!(runs[1..].iter().all(|passed| passed.findings.is_empty() && passed.status == Status::Success));

    let partner = runs.iter().find(|run| Some(&run.trace_id) == chain.nearest_passing.as_ref()).unwrap();
    let diff = diff(chain, partner);
    assert_eq!(diff.rows[diff.first.unwrap()].left, Some(6));
}

#[test]
fn or_else_the_write_that_all_of_them_made() {
    let (cancel, note) = (|| ok("cancel", json!({"id": 7}), 1), || ok("add_note", json!({}), 1));
    let passing = || [vec![note(), cancel()], vec![cancel()]];
    let missing = "It never made cancel(id=7), which every passing run made.";
    let [one, other] = passing();
    assert_eq!(cause([vec![ok("get", json!({}), 1)], one, other]), Some((1, missing.into())));
    let [one, other] = passing();
    let denied = vec![failed("cancel", json!({"id": 7}), "locked"), ok("get", json!({}), 1)];
    assert_eq!(cause([denied, one, other]), Some((1, format!("cancel failed: locked. {missing}"))));
    assert_eq!(cause([vec![], vec![note()], vec![cancel()]]), None);
}

#[test]
fn a_write_that_is_made_twice_is_the_cause() {
    let refund = || ok("refund", json!({"amount": 5}), 1);
    let twice = "refund(amount=5) was made more often than by any passing run.";
    assert_eq!(cause([vec![refund(), refund()], vec![refund()]]), Some((2, twice.into())));
}

#[test]
fn wording_new_ids_and_ignored_fields_are_not_blamed_for_a_wrong_value() {
    let run = |words: &str, ticket: &str, seats: u32, flight: Value| {
        vec![
            ok("create_ticket", json!({"text": words}), json!({"ticket_id": ticket})),
            ok("close_ticket", json!({"ticket_id": ticket}), 1),
            ok("change_flight", flight, 1),
            book(json!({"seats": seats})),
        ]
    };
    let passing = || run("They would like to move", "T-1", 2, json!({"number": 1, "origin": "GLA"}));
    assert_eq!(
        cause([run("The customer wants to move", "T-2", 3, json!({"number": 1})), passing()]).unwrap().0,
        4
    );
    let only_the_words = run("They will not be moving", "T-2", 2, json!({"number": 1, "origin": "GLA"}));
    assert_eq!(cause([only_the_words, passing()]).unwrap().0, 1);
}

#[test]
fn runs_of_other_tasks_are_not_compared() {
    let run = |id: &str, task: &str, passed: bool| {
        let labels = with(verdict(json!(passed)), json!({"task": task}));
        [said("Hi"), book(json!({"for": id})), labels].map(|step| event(with(step, json!({"trace_id": id}))))
    };
    let runs = chains([run("a", "one", false), run("b", "two", true)].into_iter().flatten());
    assert_eq!((runs[0].status, &runs[0].cause, &runs[0].nearest_passing), (Status::Error, &None, &None));
}

#[test]
fn like_failures_share_a_pattern() {
    let pattern = |user: &str, error: &str| {
        chain_of([failed("s3_put", json!({"user": user}), error)]).cause.unwrap().pattern
    };
    let wanted = "s3_put failed: No room for … in '…' (… bytes, ref …).";
    assert_eq!(pattern("Ann Lee", "No room for Ann Lee in '/a/b' (12 bytes, ref x-7f)"), wanted);
    assert_eq!(pattern("bob", "No room for bob in '/c' (9,000 bytes, ref 1)"), wanted);
}

#[test]
fn a_diff_pairs_shared_calls_and_opens_at_the_write() {
    let span = |name: &str| json!({"tool": name, "kind": "span"});
    let lookup = |mail: &str| ok("find_user", json!({"mail": mail}), mail);
    let left = chain_of([
        span("graph"),
        said("Go"),
        lookup("a@shop.test"),
        book(json!(1)),
        said("Ok"),
        ok("pay", json!(5), 1),
    ]);
    let right = chain_of([
        said("Go"),
        lookup("b@shop.test"),
        said("Well?"),
        said("Now"),
        book(json!(1)),
        ok("pay", json!(6), 1),
    ]);
    let diff = diff(&left, &right);
    assert!(diff.rows.iter().any(|row| (row.left, row.right) == (Some(3), Some(4))));
    assert_eq!(diff.summary, "They part at step 5, in the arguments of pay: 5 against 6.");
}

#[test]
fn a_write_is_told_by_the_router_the_hint_the_name_and_the_command() {
    let shell = |command: &str| ok("Bash", json!({"command": command}), "");
    let named = |name: &str| ok(name, json!({}), 1);
    for (call, writes) in [
        (named("refund"), true),
        (named("transfer_to_account"), true),
        (named("transfer_to_human_agents"), false),
        (named("listAirports"), false),
        (with(named("weather"), json!({"annotations": {"readOnlyHint": true}})), false),
        (
            with(named("get_token"), json!({"decision": {"effect": "allow", "input": {"risk": "write"}}})),
            true,
        ),
        (with(named("think"), json!({"decision": {"effect": "allow", "input": {"risk": "write"}}})), false),
        (shell("cd src && git diff | head"), false),
        (shell("ls > files"), true),
        (shell("find . -name '*.o' -delete"), true),
    ] {
        assert_eq!(chain_of([call.clone()]).steps[0].writes, writes, "{call}");
    }
    let diff = diff(&chain_of([named("cancel")]), &chain_of([named("think")]));
    assert_eq!(diff.summary, "They part at step 0: only the first calls cancel.");
}

#[test]
fn a_name_that_begins_as_a_read_or_a_thought_may_end_as_a_write() {
    let writes = |tool: &str, args: Value| chain_of([ok(tool, args, 1)]).steps[0].writes;
    let changing = "update_plan upgrade_plan finish_order check_in check_out search_and_replace get_or_create_user \
        read_and_delete calculate_and_charge respond_to_invite answer_ticket status_update wait_list_add";
    for tool in changing.split(' ') {
        assert!(writes(tool, json!({"plan": "gold"})), "{tool}");
    }
    let harmless = "get_name_and_address check_in_stock get_commit search_and_list calculate_total AskUserQuestion \
        TodoWrite ExitPlanMode final_answer mcp__notes__think update_plan";
    for tool in harmless.split(' ') {
        assert!(!writes(tool, json!({"plan": ["look", "mend"]})), "{tool}");
    }
    for (tool, sql, is_write) in [
        ("query_db", "DELETE FROM orders", true),
        ("query", "with old as (select 1) update orders\nset paid = 1", true),
        ("run_sql", "select * from notes where text = 'delete from x'", false),
        ("run_sql", "call close_year()", true),
    ] {
        assert_eq!(writes(tool, json!({"sql": sql})), is_write, "{sql}");
    }
}

#[test]
fn a_value_that_each_call_makes_anew_is_never_the_cause() {
    let run = |request: &str, key: &str, bags: u8| {
        vec![book(json!({"order": "SO-7", "request_id": request, "key": key})), book(json!({"bags": bags}))]
    };
    let keys = ["0192aaaa-bb1c-7000-8000-000000000001", "0192aaaa-bb1c-7000-8000-000000000002"];
    assert_eq!(cause([run("a1", keys[0], 3), run("b2", keys[1], 4)]).unwrap().0, 2);
    assert_eq!(cause([run("a1", keys[0], 3), run("b2", keys[1], 3)]), None);
}

#[test]
fn runs_that_differ_only_in_order_or_in_which_new_thing_they_used_have_a_cause() {
    let summary = |runs: [Vec<Value>; 2]| cause(runs).unwrap().1;
    let stops = |stops: [&str; 2]| vec![book(json!({"stops": stops}))];
    assert!(summary([stops(["Ely", "Rye"]), stops(["Rye", "Ely"])]).contains("stops[0] is Ely, not Rye"));

    let (pay, ship) = (|| ok("pay", json!({}), 1), || ok("ship", json!({}), 1));
    assert!(summary([vec![ship(), pay()], vec![pay(), ship()]]).starts_with("ship() came before pay()"));

    let drafts = |ids: [&str; 2], sent: usize| {
        let draft = |to: &str, id: &str| ok("create_draft", json!({"to": to}), json!({"id": id}));
        vec![draft("ann", ids[0]), draft("bob", ids[1]), ok("send", json!({"id": ids[sent]}), 1)]
    };
    assert_eq!(cause([drafts(["d1", "d2"], 0), drafts(["d3", "d4"], 1)]).unwrap().0, 3);
    assert_eq!(cause([drafts(["d1", "d2"], 1), drafts(["d3", "d4"], 1)]), None);
}

#[test]
fn long_values_are_quoted_where_they_part() {
    let link =
        |end: &str| vec![book(json!({"url": format!("https://shop.test/{}/{end}", "deep/".repeat(12))}))];
    let (_, summary) = cause([link("old"), link("new")]).unwrap();
    assert!(summary.contains("/old, not …") && summary.ends_with("/new."), "{summary}");
}
