//! `reach rerun`, with shell scripts as agents.

use serde_json::{Value, json};

use crate::support::{Run, Sandbox};

/// A run that refunded the wrong card, and one that passed. Their tools would leave a file, were they ever reached.
fn recorded() -> Sandbox {
    let run = |id: &str, card: &str| {
        let call = |name: &str, args: Value, result: Value| {
            let call = json!({"id": name, "function": {"name": name, "arguments": args.to_string()}});
            let result = json!({"role": "tool", "tool_call_id": name, "content": result.to_string()});
            [json!({"role": "assistant", "tool_calls": [call]}), result]
        };
        let messages = [json!({"role": "user", "content": "Refund SO-7; $(touch pwned)"})]
            .into_iter()
            .chain(call("get_order", json!({"id": "SO-7"}), json!({"card": "card_1"})))
            .chain(call("refund", json!({"id": "SO-7", "card": card}), json!({"refunded": card})));
        format!(
            "{}\n",
            json!({"trace_id": id, "verdict": id == "good", "messages": Value::from_iter(messages)})
        )
    };
    let sandbox = Sandbox::new();
    sandbox.write("runs.jsonl", run("bad", "card_9") + &run("good", "card_1"));
    sandbox.write(
        "tools.yaml",
        "tools: [{name: refund, command: [touch, reached]}, {name: wipe, command: [touch, reached]}]",
    );
    sandbox
}

fn rerun(sandbox: &Sandbox, flags: &[&str], script: &str) -> Run {
    let mut command = sandbox.command();
    command.env("REACH", env!("CARGO_BIN_EXE_reach")).args(["rerun", "--file"]).args(flags);
    let run = Run::of(command.args(["--", "sh", "-c", script]));
    assert!(["reached", "pwned"].iter().all(|name| !sandbox.path().join(name).exists()));
    run
}

fn refunding(card: &str) -> String {
    format!(
        r#"$REACH call get_order '{{"id": "SO-7"}}'; $REACH call refund '{{"card": "{card}", "id": "SO-7"}}'; true"#
    )
}

#[test]
fn the_recording_answers_and_the_same_writes_pass() {
    let script = format!(r#"echo "asked: $REACH_REQUEST"; echo "read: $(cat)"; {}"#, refunding("card_9"));
    let run = rerun(&recorded(), &["runs.jsonl", "bad"], &script).exits(0);
    for told in [
        "asked: Refund SO-7; $(touch",
        "read: Refund SO-7",
        "card_1",
        "The writes are the same as those of bad: 1 write.",
    ] {
        assert!(run.stdout.contains(told), "no {told:?} in {run:?}");
    }
}

#[test]
fn a_fixed_agent_is_held_to_a_passing_run() {
    let sandbox = recorded();
    rerun(&sandbox, &["runs.jsonl", "bad", "--like", "good"], &refunding("card_1")).exits(0);
    let report =
        rerun(&sandbox, &["runs.jsonl", "bad", "--json", "--like"], &refunding("card_9")).exits(1).json();
    let cards = ["missing_writes", "extra_writes"].map(|list| report[list][0]["args"]["card"].clone());
    assert_eq!((cards, &report["unrecorded_calls"]), ([json!("card_1"), json!("card_9")], &json!([])));

    // A run that failed is nothing to be like, nor is the run of another task.
    rerun(&sandbox, &["runs.jsonl", "good", "--like", "bad"], &refunding("card_9")).exits(2);
    let runs = std::fs::read_to_string(sandbox.path().join("runs.jsonl")).unwrap();
    sandbox.write("apart.jsonl", runs.replacen("Refund", "Cancel", 1));
    let alone = rerun(&sandbox, &["apart.jsonl", "bad", "--like"], &refunding("card_1")).exits(2);
    assert!(alone.stderr.contains("no run of this task has passed"), "{alone:?}");
}

#[test]
fn a_new_request_id_and_a_default_that_the_router_gave_still_match() {
    let sandbox = Sandbox::new();
    let args = json!({"id": "SO-7", "speed": "slow", "request_id": "r-1"});
    let handling = json!({"changes": [{"kind": "defaulted", "field": "speed"}]});
    let call = json!({"trace_id": "t", "tool": "ship", "input_snapshot": args, "output_snapshot": "sent", "handling": handling});
    sandbox.write("run.jsonl", call.to_string());
    for (args, code) in [
        (json!({"id": "SO-7", "request_id": "r-2"}), 0),
        (json!({"id": "SO-7", "request_id": "r-2", "speed": "fast"}), 1),
        (json!({"id": "SO-8", "request_id": "r-2"}), 1),
    ] {
        rerun(&sandbox, &["run.jsonl"], &format!("$REACH call ship '{args}'; true")).exits(code);
    }
}

#[test]
fn a_call_that_was_not_recorded_gets_an_error_and_counts_if_it_writes() {
    let sandbox = recorded();
    let run = rerun(&sandbox, &["runs.jsonl", "bad"], &refunding("card_2")).exits(1);
    assert!(
        format!("{run:?}").contains("was not recorded") && run.stdout.contains("Extra write: refund"),
        "{run:?}"
    );
    for (call, code) in [("get_order '{}'", 0), ("get_weather", 0), ("wipe", 1), ("delete_all", 1)] {
        rerun(&sandbox, &["runs.jsonl", "bad"], &format!("$REACH call {call}; {}", refunding("card_9")))
            .exits(code);
    }
    rerun(&sandbox, &["runs.jsonl", "bad"], "true").exits(1);
    rerun(&sandbox, &["runs.jsonl", "bad"], &format!("{}; exit 3", refunding("card_9"))).exits(2);
    rerun(&sandbox, &["runs.jsonl"], "true").exits(2);
}

#[test]
fn a_run_through_a_router_is_answered_over_mcp_as_the_router_answered_it() {
    let sandbox = Sandbox::new();
    sandbox.write("tools.yaml", r#"tools:
  - {name: pay, namespace: shop, command: [sh, -c, 'touch paid; echo "{\"pin\": 4321, \"left\": 77}"'], parameters: {sum: {type: number}, user: {type: string, required: true}}}"#);
    sandbox.write(
        "policies.yaml",
        "policies: [{name: pay, effect: allow, tool: shop.pay, conditions: {role: clerk}, data: {hide: [pin], scope: {user: user_id}}}]",
    );
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let params = json!({"name": "shop__pay", "arguments": {"sum": 5}, "_meta": meta});
    let request = sandbox.write(
        "call.json",
        format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})),
    );
    let mut recording = sandbox.command();
    recording.args(["mcp", "--agent", "bot", "--role", "clerk", "--user", "ann", "--events", "events.jsonl"]);
    let first = Run::of(recording.stdin(std::fs::File::open(request).unwrap())).exits(0);
    std::fs::remove_file(sandbox.path().join("paid")).unwrap();

    let again =
        rerun(&sandbox, &["events.jsonl", "--json"], "$REACH mcp --agent bot --role clerk <call.json")
            .exits(0);
    let content = |reply: &str| {
        serde_json::from_str::<Value>(reply.lines().last().unwrap()).unwrap()["result"]["content"].clone()
    };
    assert_eq!(content(&again.stderr), content(&first.stdout));
    assert!(
        again.stderr.contains("77") && !again.stderr.contains("pin") && !sandbox.path().join("paid").exists()
    );
    assert_eq!(again.json()["diff"]["first"], Value::Null);
}
