//! Numbers that 64 bits cannot hold, on every way in and out.

use std::io::Write;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::StatusCode;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{CURRENT, Client, EARLIER, UPSTREAM, envelope, file};
use crate::support::{Reply, Run, Sandbox, Server, eventually};

const TOOLS: &str = "
connectors:
  lab: {mcp: {command: [sh, server.sh]}}
  web: {mcp: {url: URL/mcp}}
tools:
  - {name: look, namespace: bank, endpoint: 'URL/accounts/{n}', method: GET, parameters: {n: {type: integer}}}
  - name: pay
    namespace: bank
    endpoint: URL/payments
    method: POST
    parameters: {account: {type: integer}, rate: {type: number}}
    facts: {account: {tool: bank.look, args: {n: args.account}}}
  - {name: log, namespace: bank, command: [sh, -c, 'cat >>heard'], parameters: {account: {type: integer}, rate: {type: number}}}";

const POLICIES: &str = "
policies:
  - {name: all, effect: allow, namespace: bank, conditions: {role: support, rate_lt: 2}}
  - {name: asks, effect: approve, tool: bank.pay, conditions: {role: support, rate_gte: 2}}
  - {name: lab, effect: allow, namespace: lab, conditions: {role: support}}
  - {name: web, effect: allow, namespace: web, conditions: {role: support}}";

/// A REST service and an MCP server in one, which notes each request's path and body.
fn upstream(heard: Arc<Mutex<String>>) -> axum::Router {
    axum::Router::new().fallback(async move |uri: axum::http::Uri, body: String| {
        heard.lock().unwrap().push_str(&format!("{uri} {body}\n"));
        let request: Value = serde_json::from_str(&body).unwrap_or_default();
        let result = match request["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": EARLIER, "capabilities": {}, "serverInfo": {"name": "up", "version": "1"}})
            }
            Some("tools/list") => json!({"tools": [{"name": "save", "inputSchema": {"type": "object"}}]}),
            Some("notifications/initialized") => return Err(StatusCode::ACCEPTED),
            _ => json!({"content": []}),
        };
        Ok(Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})))
    })
}

#[test]
fn a_tool_gets_the_digits_that_were_sent() {
    let (runtime, heard) = (tokio::runtime::Runtime::new().unwrap(), Arc::<Mutex<String>>::default());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, upstream(heard.clone())).into_future());
    let sandbox = Sandbox::new();
    sandbox.write("server.sh", UPSTREAM);
    sandbox.write("tools.yaml", TOOLS.replace("URL", &url));
    sandbox.write("policies.yaml", POLICIES);
    let server = Server::start_in(sandbox, &[], &[]);
    let key = server.add_key(&["bot", "--can", "call", "--role", "support"]);

    let mut count = 100;
    let mut arrives = |way: &str, send: &mut dyn FnMut(&str)| {
        count += 1;
        let args = format!(r#"{{"account":123456789012345678{count},"rate":1.123456789012345678}}"#);
        send(&args);
        let all_heard = heard.lock().unwrap().clone() + &file(&server.sandbox, "heard");
        assert!(all_heard.contains(&args), "{way}: {all_heard}");
    };
    let request = |path: &str, body: Value, args: &str| {
        let request = server.request(Method::POST, path, &key).header("content-type", "application/json");
        request.body(body.to_string().replace("\"ARGS\"", args))
    };
    let post = |path: &str, body: Value, args: &str| Reply::of(request(path, body, args)).expect(200);

    for tool in ["bank.pay", "bank.log", "lab.get_env", "web.save"] {
        arrives(tool, &mut |args| {
            post("/v1/actions", json!({"type": tool, "payload": "ARGS", "idempotency_key": tool}), args);
        });
    }
    assert!(
        heard.lock().unwrap().contains("/accounts/123456789012345678101 "),
        "a fact is about the same id"
    );
    arrives("reach call", &mut |args| {
        Run::of(server.command(&key).args(["call", "bank.pay", args, "--key", "cli"])).exits(0);
    });
    for (way, slip) in [("openai", "}"), ("repaired", ",}")] {
        arrives(way, &mut |args| {
            let function = json!({"name": "bank__pay", "arguments": args.replace('}', slip)});
            post(
                "/v1/tool-calls?format=openai",
                json!({"tool_calls": [{"id": "c", "function": function}]}),
                args,
            );
        });
    }
    arrives("anthropic", &mut |args| {
        let block = json!({"type": "tool_use", "id": "c", "name": "bank__pay", "input": "ARGS"});
        post("/v1/tool-calls?format=anthropic", json!({"content": [block]}), args);
    });

    let params = json!({"name": "bank__pay", "arguments": "ARGS", "_meta": envelope(&json!({}))});
    let message = json!({"jsonrpc": "2.0", "id": 77, "method": "tools/call", "params": params});
    arrives("/mcp", &mut |args| {
        let call =
            request("/mcp", message.clone(), args).header("accept", "application/json, text/event-stream");
        let call = call.header("mcp-protocol-version", CURRENT).header("mcp-method", "tools/call");
        Reply::of(call.header("mcp-name", "bank__pay")).expect(200);
    });
    let (mut alone, mut bridge) = (Client::command(&server.sandbox), server.command(&key));
    for (way, command) in [("stdio", alone.args(["--data-dir", "alone"])), ("bridge", bridge.arg("mcp"))] {
        let mut client = Client::open(command, CURRENT, json!({}));
        arrives(way, &mut |args| {
            let line = message.to_string().replace("\"ARGS\"", args) + "\n";
            client.process.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
            client.reply(77);
        });
    }

    let args = r#"{"account":123456789012345678901,"rate":2.123456789012345678}"#;
    let action = json!({"type": "bank.pay", "payload": "ARGS", "idempotency_key": "asks"});
    let pending = Reply::of(request("/v1/actions", action.clone(), args)).expect(202);
    Reply::of(request("/v1/actions", action, &args.replace("901", "902"))).expect(409);
    let approver = server.add_key(&["sam", "--can", "approve"]);
    Run::of(server.command(&approver).args(["approvals", "approve", pending["action_id"].as_str().unwrap()]))
        .exits(0);
    eventually("the approved call", || heard.lock().unwrap().contains(args).then_some(()));
}
