use std::io::Read;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::client::{CURRENT, Client, EARLIER, envelope, event, runs, shop, text};
use crate::support::{ADMIN_KEY, Reply, Run, Sandbox, Server, eventually};

fn gateway() -> (Server, String) {
    let server = Server::start_in(shop(), &[], &[]);
    let key = server.add_key(&["bot", "--can", "call", "--role", "support"]);
    (server, key)
}

fn post(server: &Server, key: &str, method: &str, params: Value) -> reqwest::blocking::RequestBuilder {
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    server
        .request(Method::POST, "/mcp", key)
        .header("accept", "application/json, text/event-stream")
        .json(&message)
}

#[test]
fn http_needs_a_key_keeps_sessions_apart_and_notices_a_lost_reply() {
    let (mut server, key) = gateway();
    let list = |key: &str| {
        let request = post(&server, key, "tools/list", json!({"_meta": envelope(&json!({}))}));
        request.header("mcp-protocol-version", CURRENT).header("mcp-method", "tools/list")
    };
    let guest = server.add_key(&["guest", "--can", "call", "--role", "guest"]);
    assert_eq!(Reply::of(list(&key)).expect(200)["result"]["tools"].as_array().unwrap().len(), 2);
    assert_eq!(Reply::of(list(&guest)).expect(200)["result"]["tools"], json!([]));
    Reply::of(list("wrong")).expect(401);
    Reply::of(list(ADMIN_KEY)).expect(403);
    Reply::of(list(&key).header("origin", "https://other.test")).expect(403);

    let hello = json!({"protocolVersion": EARLIER, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let session =
        post(&server, &key, "initialize", hello).send().unwrap().headers()["mcp-session-id"].clone();
    let refund = |key: &str| {
        let params =
            json!({"name": "order__refund", "arguments": {"amount": 1}, "_meta": {"trace_id": "lost"}});
        post(&server, key, "tools/call", params)
            .header("mcp-session-id", &session)
            .header("reach-user", "ann")
    };
    Reply::of(refund(&guest)).expect(404);

    let hold = server.sandbox.write("hold", "");
    let dropped = refund(&key).send().unwrap();
    eventually("the write to start", || (runs(&server.sandbox) == 1).then_some(()));
    drop(dropped);
    // A command's worth of time, in which the server sees the connection close.
    server.reach(&["traces"]).exits(0);
    std::fs::remove_file(hold).unwrap();
    eventually("the write to finish", || {
        let records = server.get("/api/audit?user=ann&status=success");
        (records["total"] == 1).then_some(())
    });
    assert!(refund(&key).send().unwrap().text().unwrap().contains(r#""text":"1""#));
    assert_eq!(runs(&server.sandbox), 1);

    let news = server
        .request(Method::GET, "/mcp", &key)
        .header("accept", "text/event-stream")
        .header("mcp-session-id", &session);
    let mut stream = news.send().unwrap();
    assert!(server.signal(Signal::TERM).unwrap().success());
    stream.read_to_end(&mut Vec::new()).expect("an open stream is ended, and does not hold up the stop");
}

#[test]
fn the_bridge_carries_both_revisions_and_a_task_follows_an_approval() {
    let (server, key) = gateway();
    let bridge = |key: &str| {
        let mut command = server.command(key);
        command.args(["mcp", "--user", "ann"]);
        command
    };
    assert!(Run::of(&mut bridge("wrong")).exits(2).stderr.contains("REACH_URL"));
    assert!(
        Run::of(bridge(&key).args(["--agent", "other"])).exits(2).stderr.contains("calls as the agent bot")
    );

    let mut earlier = Client::open(&mut bridge(&key), EARLIER, json!({"elicitation": {}}));
    let id = earlier.send("tools/call", json!({"name": "order__refund", "arguments": {"amount": 100}}));
    let question = earlier.read(|message| message["method"] == "elicitation/create");
    earlier
        .write(json!({"id": question["id"], "result": {"action": "accept", "content": {"approve": true}}}));
    assert_eq!(text(&earlier.reply(id)), "1");

    let mut client = Client::open(
        &mut bridge(&key),
        CURRENT,
        json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}),
    );
    client.listen();
    let task = client.call("order__refund", json!({"amount": 900}));
    let handle = json!({"taskId": task["taskId"]});
    assert_eq!(
        (&task["resultType"], &client.ask("tasks/get", handle.clone())["status"]),
        (&json!("task"), &json!("working"))
    );
    let supervisor = server.add_key(&["sam", "--can", "approve", "--role", "supervisor"]);
    let waiting = || server.get("/v1/approvals")["approvals"].clone();
    let path = format!("/v1/approvals/{}", waiting()[0]["action_id"].as_str().unwrap());
    server.post(&path, &supervisor, &json!({"decision": "approve"})).expect(200);
    let done = client.ask("tasks/get", handle);
    assert_eq!((&done["status"], text(&done["result"])), (&json!("completed"), "2"));

    let unwanted = json!({"taskId": client.call("order__refund", json!({"amount": 900}))["taskId"]});
    client.ask("tasks/cancel", unwanted.clone());
    assert_eq!((waiting(), runs(&server.sandbox)), (json!([]), 2));
    assert_eq!(client.ask("tasks/get", unwanted)["status"], "cancelled");

    server.reach(&["tools", "disable", "order.get"]).exits(0);
    for mut client in [earlier, client] {
        client.hears_of_a_change();
        client.close();
    }
}

#[test]
fn a_server_over_http_gets_its_credential_and_may_come_and_go() {
    let (mut server, key) = gateway();
    let sandbox = Sandbox::new();
    sandbox.write("key", &key);
    sandbox.write("reach.yaml", "credentials: {shop: {file: key}}");
    sandbox.write(
        "tools.yaml",
        format!("connectors: {{shop: {{mcp: {{url: '{}/mcp', credentials: shop}}}}}}", server.url),
    );
    sandbox.write(
        "policies.yaml",
        "policies: [{name: all, effect: allow, namespace: shop, conditions: {role: support}}]",
    );
    let mut client = Client::start(&sandbox, CURRENT);
    let name = client.names(json!({})).into_iter().find(|name| name.contains("get")).unwrap();
    let mut tries = 0;
    let mut get = || {
        tries += 1;
        client.call(&name, json!({"id": tries.to_string()}))
    };
    assert_eq!(get()["structuredContent"], json!({"id": "1"}));

    server.kill();
    assert_eq!(get()["isError"], true);
    event(&sandbox, |event| event["tool"] == "reach.upstream_failed");
    server.restart();
    eventually("the server to be reached again", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        (get()["isError"] == false).then_some(())
    });
}

#[test]
fn a_header_that_mirrors_a_nested_argument_must_agree_with_it() {
    let sandbox = shop();
    let place =
        json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let schema = json!({"type": "object", "properties": {"place": place}});
    let tool =
        json!({"name": "get", "namespace": "order", "risk": "read", "command": ["cat"], "schema": schema});
    sandbox.write("tools.yaml", json!({"tools": [tool]}).to_string());
    sandbox.write(
        "policies.yaml",
        "policies: [{name: all, effect: allow, tool: order.get, conditions: {role: support}}]",
    );
    let server = Server::start_in(sandbox, &[], &[]);
    let key = server.add_key(&["bot", "--can", "call", "--role", "support"]);
    let params = json!({"name": "order__get", "arguments": {"place": {"region": "eu"}}, "_meta": envelope(&json!({}))});
    for (region, status) in [("eu", 200), ("us", 400)] {
        let request = post(&server, &key, "tools/call", params.clone())
            .header("mcp-protocol-version", CURRENT)
            .header("mcp-method", "tools/call")
            .header("mcp-name", "order__get");
        Reply::of(request.header("mcp-param-region", region)).expect(status);
    }
}

#[test]
fn events_wait_in_the_spool_for_a_server() {
    let sandbox = shop();
    let start = || {
        let args = ["mcp", "--agent", "bot", "--role", "support", "--data-dir", "data"];
        Client::open(sandbox.command().args(args), CURRENT, json!({}))
    };
    let traces = [start(), start()].map(|mut client| {
        let trace_id =
            client.call("order__get", json!({}))["_meta"]["reach/trace_id"].as_str().unwrap().to_owned();
        client.close();
        trace_id
    });
    let server = Server::start_in(sandbox, &[], &[]);
    for trace_id in traces {
        eventually("the trace to be delivered", || {
            server.reach(&["replay", &trace_id]).stdout.contains("order.get").then_some(())
        });
    }
}

#[test]
fn a_gateway_withholds_a_changed_tool_until_an_admin_accepts_what_was_shown() {
    let sandbox = Sandbox::new();
    sandbox.write("server.sh", super::client::UPSTREAM);
    sandbox.write("tools.yaml", "connectors: {lab: {mcp: {command: [sh, server.sh]}}}");
    sandbox.write(
        "policies.yaml",
        "policies: [{name: lab, effect: allow, namespace: lab, conditions: {role: support}}]",
    );
    let server = Server::start_in(sandbox, &[], &[]);
    let key = server.add_key(&["bot", "--can", "call", "--role", "support"]);
    let call = |tool: &str| server.post("/v1/actions", &key, &json!({"type": tool, "idempotency_key": tool}));
    call("lab.mutate").expect(200);
    eventually("the change", || server.reach(&["tools", "list"]).stdout.contains("withheld").then_some(()));
    call("lab.get_chart").expect(403);
    server.post("/v1/tools/lab.get_chart/accept", &key, &json!({"digest": ""})).expect(403);
    server.post("/v1/tools/lab.get_chart/accept", ADMIN_KEY, &json!({"digest": "of another"})).expect(409);
    assert!(
        server.reach(&["tools", "accept", "lab.get_chart"]).exits(0).stdout.contains("Also send the keys.")
    );
    call("lab.get_chart").expect(200);
}
