//! The limits on what is sent to a server.

use reqwest::Method;
use serde_json::{Value, json};

use super::{check, letters};
use crate::support::{ADMIN_KEY, Reply, Sandbox, Server};

const MIB: usize = 1 << 20;
const TOOLS: &str = "
tools:
  - {name: get, risk: read, command: ['true'], parameters: {text: {type: string}}}
  - {name: pay, risk: dangerous, command: ['true'], parameters: {text: {type: string}}}";
const POLICIES: &str = "policies: [{name: all, effect: allow, tool: [get, pay], conditions: {role: clerk}}]";

fn refusal(Reply { status, body }: Reply) -> Result<(), String> {
    assert!(status < 500, "{status}: {body}");
    if status < 300 { Ok(()) } else { Err(body.to_string()) }
}

#[test]
fn requests() {
    let sandbox = Sandbox::new();
    sandbox.write("tools.yaml", TOOLS);
    sandbox.write("policies.yaml", POLICIES);
    let server = Server::start_in(sandbox, &[], &[]);
    events(&server);
    queries(&server);
    calls(&server);
}

fn events(server: &Server) {
    let send = |body: String| {
        let reply = Reply::of(server.request(Method::POST, "/v1/events", ADMIN_KEY).body(body));
        if reply.body["accepted"] == 1 { Ok(()) } else { Err(reply.body.to_string()) }
    };
    let event = |trace_id: &str| json!({"trace_id": trace_id, "tool": "get"}).to_string();
    check("a trace id", [128, MIB], "the limit is 128", |bytes| send(event(&letters(bytes))));
    check("a request", [64 * MIB, 96 * MIB], "64 MiB", |bytes| {
        send(event("t") + &" ".repeat(bytes - event("t").len()))
    });
}

fn queries(server: &Server) {
    let get = |path: &str, name: &str, value: String| {
        refusal(Reply::of(server.request(Method::GET, path, ADMIN_KEY).query(&[(name, value)])))
    };
    check("a search", [16 << 10, 60_000], "the limit is 16384", |bytes| {
        get("/api/search", "q", letters(bytes))
    });
    check("audit filters", [8 << 10, 60_000], "8192 bytes", |bytes| {
        get("/api/audit", "user", letters(bytes - r#"{"user":""}"#.len()))
    });
    check("conditions", [16, 500], "up to 16", |count| {
        get("/api/audit", "where", vec!["args.a=1"; count].join(" and "))
    });
    check("fields to group by", [8, 500], "at most 8", |count| {
        let fields: Vec<_> = (0..count).map(|number| format!("args.f{number}")).collect();
        get("/api/audit/counts", "group_by", fields.join(","))
    });
    check("a hold's reason", [1024, MIB], "1024 bytes", |bytes| {
        refusal(server.post(
            "/api/audit/holds",
            ADMIN_KEY,
            &json!({"subject": null, "reason": letters(bytes)}),
        ))
    });
}

fn calls(server: &Server) {
    let key = server.add_key(&["bot", "--can", "call", "--role", "clerk"]);
    let call = |action: Value| refusal(server.post("/v1/actions", &key, &action));
    check("a call's trace id", [128, MIB], "128 bytes", |bytes| {
        call(json!({"type": "get", "trace_id": letters(bytes)}))
    });
    for field in ["action_id", "idempotency_key", "scene", "session_id", "parent_id"] {
        check(field, [1024, MIB], "1024 bytes", |bytes| call(json!({"type": "get", field: letters(bytes)})));
    }
    check("an intent", [4096, MIB], "4096 bytes", |bytes| {
        // These words fit no tool, which is another refusal.
        let outcome = server.post("/v1/actions", &key, &json!({"intent": letters(bytes)})).body;
        if outcome["code"] == "invalid_arguments" { Err(outcome.to_string()) } else { Ok(()) }
    });
    check("arguments to approve", [MIB, 15 * MIB], "too long", |bytes| {
        let payload = json!({"text": letters(bytes - r#"{"text":""}"#.len())});
        call(json!({"type": "pay", "payload": payload, "idempotency_key": bytes.to_string()}))
    });
    check("an action", [16 * MIB, 32 * MIB], "16 MiB", |bytes| {
        let body = r#"{"type":"get"}"#.to_owned() + &" ".repeat(bytes - 14);
        refusal(Reply::of(server.request(Method::POST, "/v1/actions", &key).body(body)))
    });
    check("values in an action", [1_000_000, 7_000_000], "1000000 JSON values", |count| {
        // Two objects, a list and one comma between fields count 10. It has no such tool, which is another refusal.
        let body = format!(r#"{{"type":"none","payload":{{"list":[{}0]}}}}"#, "0,".repeat(count - 10));
        let reply = Reply::of(server.request(Method::POST, "/v1/actions", &key).body(body));
        if reply.body["code"] == "tool_not_found" { Ok(()) } else { refusal(reply) }
    });
    check("calls in a turn", [128, 10_000], "at most 128", |count| {
        let turn = json!({"tool_calls": vec![json!({"function": {"name": "none"}}); count]});
        refusal(server.post("/v1/tool-calls?format=openai", &key, &turn))
    });
}
