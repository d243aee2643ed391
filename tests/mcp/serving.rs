use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use super::client::{CURRENT, Client, EARLIER, POLICIES, envelope, event, file, runs, shop, text};
use crate::support::eventually;

fn refund(amount: u32) -> Value {
    json!({"name": "order__refund", "arguments": {"amount": amount}})
}

#[test]
fn every_revision_sees_only_its_tools_and_gets_refusals_as_results() {
    let sandbox = shop();
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", EARLIER, CURRENT] {
        let mut client = Client::start(&sandbox, version);
        assert_eq!(client.names(json!({})), ["order__get", "order__refund"], "{version}");
        let found = client.call("order__get", json!({"id": "退款"}));
        assert_eq!((&found["isError"], &found["structuredContent"]), (&json!(false), &json!({"id": "退款"})));
        for (tool, arguments, code) in [
            ("admin__purge", json!({}), "no_policy"),
            ("order__refund", json!({"amount": 5000}), "policy_denied"),
            ("order__refund", json!({"amount": "lots"}), "invalid_arguments"),
            ("order__nothing", json!({}), "tool_not_found"),
        ] {
            let refusal = client.call(tool, arguments);
            assert!(refusal["isError"] == true && text(&refusal).starts_with(code), "{refusal}");
        }
        client.close();
    }
    assert_eq!(runs(&sandbox), 0);
    assert_eq!(event(&sandbox, |event| event["tool"] == "admin.purge")["status"], "error");
}

#[test]
fn a_change_of_policy_is_announced() {
    for version in [EARLIER, CURRENT] {
        let sandbox = shop();
        let mut client = Client::start(&sandbox, version);
        client.listen();
        assert_eq!(client.names(json!({})).len(), 2);
        let opened = "\n  - {name: admin, effect: allow, namespace: admin, conditions: {role: support}}";
        sandbox.write("policies.yaml", format!("{POLICIES}{opened}"));
        client.hears_of_a_change();
        assert!(client.names(json!({})).contains(&"admin__purge".into()));
    }
}

#[test]
fn an_inferred_trace_stops_a_loop_and_grants_nothing() {
    let sandbox = shop();
    let mut client = Client::start(&sandbox, CURRENT);
    let results: Vec<Value> = (0..12).map(|_| client.call("order__get", json!({"id": "same"}))).collect();
    assert!(
        results
            .iter()
            .all(|result| result["_meta"]["reach/trace_id"] == results[0]["_meta"]["reach/trace_id"])
    );
    assert!(
        results.iter().any(|result| result["content"][1]["text"]
            .as_str()
            .is_some_and(|text| text.starts_with("Warning")))
    );
    assert!(text(&results[11]).starts_with("loop_detected"), "{}", results[11]);
    assert_eq!(client.call("order__note", json!({}))["isError"], true);

    let meta = json!({"reach/session_id": "chat-1", "traceparent": "00-5c1d0e77a9b34f0c8e21d4a6b7f90311-9a0b44c2e1d87f65-01"});
    let named = client.ask("tools/call", json!({"name": "order__get", "_meta": meta}));
    assert_eq!(named["_meta"]["reach/trace_id"], "5c1d0e77a9b34f0c8e21d4a6b7f90311");
    assert!(client.names(json!({"_meta": meta})).contains(&"order__note".into()));
    assert_eq!(client.ask("tools/call", json!({"name": "order__note", "_meta": meta}))["isError"], false);
}

#[test]
fn a_write_without_a_key_joins_its_like_until_a_reply_is_delivered() {
    let sandbox = shop();
    let mut client = Client::start(&sandbox, EARLIER);
    assert_eq!([0; 2].map(|_| text(&client.ask("tools/call", refund(1))).to_owned()), ["1", "2"]);

    let hold = sandbox.write("hold", "");
    let given_up = client.send("tools/call", refund(2));
    eventually("the write to start", || (runs(&sandbox) == 3).then_some(()));
    client.cancel(given_up);
    client.ask("ping", json!({}));
    std::fs::remove_file(hold).unwrap();
    let finished = event(&sandbox, |event| event["kind"] == "call" && event["input_snapshot"]["amount"] == 2);
    assert_eq!(finished["status"], "success", "cancellation never reaches a started write");
    assert_eq!([0; 2].map(|_| text(&client.ask("tools/call", refund(2))).to_owned()), ["3", "4"]);

    let mut keyed = refund(3);
    keyed["_meta"] = json!({"reach/idempotency_key": "k"});
    assert_eq!([0; 2].map(|_| text(&client.ask("tools/call", keyed.clone())).to_owned()), ["5", "5"]);
}

#[test]
fn a_write_whose_client_died_finishes_and_only_a_retry_in_its_session_gets_the_result() {
    for (session, count) in [("first", 1), ("another", 2)] {
        let (sandbox, mut retry) = (shop(), refund(1));
        retry["_meta"] = json!({"session_id": session});
        let hold = sandbox.write("hold", "");
        let mut first =
            Client::command(&sandbox).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut params = refund(1);
        params["_meta"] = envelope(&json!({}));
        params["_meta"]["session_id"] = "first".into();
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        writeln!(first.stdin.as_mut().unwrap(), "{request}").unwrap();
        eventually("the write to start", || (runs(&sandbox) == 1).then_some(()));
        drop((first.stdout.take(), first.stdin.take()));

        let mut second = Client::start(&sandbox, EARLIER);
        std::fs::remove_file(hold).unwrap();
        assert!(first.wait().unwrap().success());
        assert_eq!((text(&second.ask("tools/call", retry)), runs(&sandbox)), (&*count.to_string(), count));
    }
}

#[test]
fn the_user_is_asked_within_a_session() {
    let sandbox = shop();
    let mut client = Client::open(&mut Client::command(&sandbox), EARLIER, json!({"elicitation": {}}));
    for (answer, start) in [
        (json!({"action": "decline"}), "approval_rejected"),
        (json!({"action": "accept", "content": {"approve": false}}), "approval_rejected"),
        (json!({"action": "accept", "content": {"approve": true}}), "1"),
    ] {
        let trace = json!({"trace_id": answer.to_string()});
        let id = client.send(
            "tools/call",
            json!({"name": "order__refund", "arguments": {"amount": 100}, "_meta": trace}),
        );
        let question = client.read(|message| message["method"] == "elicitation/create");
        assert!(question["params"]["message"].as_str().unwrap().contains(r#"{"amount":100}"#));
        client.write(json!({"id": question["id"], "result": answer}));
        let result = client.reply(id);
        assert!(text(&result).starts_with(start), "{result}");
    }
    assert_eq!(runs(&sandbox), 1);
}

#[test]
fn the_user_is_asked_without_a_session_and_can_approve_only_what_is_theirs() {
    let sandbox = shop();
    let start = |user| {
        Client::open(Client::command(&sandbox).args(["--user", user]), CURRENT, json!({"elicitation": {}}))
    };
    let (mut ann, mut bo) = (start("ann"), start("bo"));
    let answered = |action_id: &Value| {
        let mut params = refund(100);
        params["requestState"] = action_id.clone();
        params["inputResponses"] = json!({"approve": {"action": "accept", "content": {"approve": true}}});
        params
    };
    let question = ann.ask("tools/call", refund(100));
    assert_eq!(question["inputRequests"]["approve"]["method"], "elicitation/create");
    assert_eq!(
        ann.ask("tools/call", refund(100))["requestState"],
        question["requestState"],
        "a retry joins the approval"
    );
    assert_eq!(bo.ask("tools/call", answered(&question["requestState"]))["error"]["code"], -32602);

    let supervisors = ann.ask("tools/call", refund(900));
    assert!(supervisors["isError"] == true && text(&supervisors).starts_with("pending"), "{supervisors}");
    assert_eq!(
        ann.ask("tools/call", answered(&supervisors["_meta"]["reach/action_id"]))["error"]["code"],
        -32602
    );
    assert_eq!(runs(&sandbox), 0);

    assert_eq!(
        [0; 2].map(|_| text(&ann.ask("tools/call", answered(&question["requestState"]))).to_owned()),
        ["1", "1"]
    );
    assert_eq!(event(&sandbox, |event| event["kind"] == "approval")["approval"]["approver"], "ann");
}

#[test]
fn it_says_what_it_lacks() {
    let sandbox = shop();
    assert!(sandbox.reach(&["mcp"]).exits(2).stderr.contains("--agent and --role"));
    let elsewhere = sandbox.reach(&["mcp", "--agent", "a", "--role", "r", "--config-dir", "state"]);
    assert!(elsewhere.exits(2).stderr.contains("reach init"));
}

#[test]
fn a_result_that_came_through_the_progress_tool_counts_as_delivered() {
    let sandbox = shop();
    let tools = format!(
        "{}\n  - {{name: later, namespace: order, command: [cat], callback: true}}",
        file(&sandbox, "tools.yaml")
    );
    sandbox.write("tools.yaml", tools);
    let mut client = Client::start(&sandbox, EARLIER);
    let hold = sandbox.write("hold", "");
    let given_up = client.send("tools/call", refund(1));
    let action_id = event(&sandbox, |event| event["kind"] == "started")["action_id"].clone();
    client.cancel(given_up);
    client.ask("ping", json!({}));
    std::fs::remove_file(hold).unwrap();
    event(&sandbox, |event| event["kind"] == "call");
    assert_eq!(
        client.call("reach__progress", json!({"action_id": action_id}))["structuredContent"]["data"],
        "1"
    );
    assert_eq!(text(&client.ask("tools/call", refund(1))), "2");
}
