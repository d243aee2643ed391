//! An upstream on HTTP that turns requests away before they reach a tool.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::post;
use serde_json::{Value, json};

use super::client::{CURRENT, Client, EARLIER, text};
use crate::support::{Sandbox, eventually};

/// Issues numbered tokens and takes none below `oldest`. A call with `status` is answered with that, as by a proxy.
fn upstream(oldest: Arc<AtomicUsize>) -> axum::Router {
    let issued = Arc::new(AtomicUsize::new(0));
    let issue =
        async move || Json(json!({"access_token": issued.fetch_add(1, Ordering::Relaxed).to_string()}));
    let serve = async move |headers: HeaderMap, Json(request): Json<Value>| {
        let token = headers["authorization"].to_str().unwrap().trim_start_matches("Bearer ");
        if token.parse::<usize>().unwrap() < oldest.load(Ordering::Relaxed) {
            return Err(StatusCode::UNAUTHORIZED.into_response());
        }
        if let Some(status) = request["params"]["arguments"]["status"].as_u64() {
            let status = StatusCode::from_u16(status as u16).unwrap();
            let error =
                json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32603, "message": "broke"}});
            let has_body = request["params"]["arguments"]["body"] == true;
            return Err(if has_body {
                (status, Json(error)).into_response()
            } else {
                status.into_response()
            });
        }
        let result = match request["method"].as_str().unwrap() {
            "initialize" => {
                json!({"protocolVersion": EARLIER, "capabilities": {}, "serverInfo": {"name": "up", "version": "1"}})
            }
            "tools/list" => json!({"tools": [{"name": "save", "inputSchema": {"type": "object"}}]}),
            "tools/call" => json!({"content": [{"type": "text", "text": "saved"}]}),
            _ => return Err(StatusCode::ACCEPTED.into_response()),
        };
        Ok(Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})))
    };
    axum::Router::new().route("/token", post(issue)).route("/mcp", post(serve))
}

#[test]
fn a_refused_write_is_not_unknown_and_a_revoked_token_is_replaced() {
    let (runtime, oldest) = (tokio::runtime::Runtime::new().unwrap(), Arc::new(AtomicUsize::new(0)));
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, upstream(oldest.clone())).into_future());
    let sandbox = Sandbox::new();
    sandbox.write("secret", "the-clients-secret");
    let credential =
        json!({"file": "secret", "oauth": {"token_url": format!("{url}/token"), "client_id": "reach"}});
    sandbox.write("reach.yaml", json!({"credentials": {"up": credential}}).to_string());
    sandbox
        .write("tools.yaml", format!("connectors: {{up: {{mcp: {{url: '{url}/mcp', credentials: up}}}}}}"));
    sandbox.write(
        "policies.yaml",
        "policies: [{name: all, effect: allow, namespace: up, conditions: {role: support}}]",
    );

    let mut client = Client::start(&sandbox, CURRENT);
    let mut save = |args| text(&client.call("up__save", args)).to_owned();
    assert!(save(json!({"status": 413})).starts_with("upstream_error"));
    assert!(save(json!({"status": 502})).starts_with("outcome_unknown"));
    assert!(save(json!({"status": 500, "body": true})).starts_with("outcome_unknown"));
    assert!(save(json!({"status": 400, "body": true})).starts_with("upstream_error"));
    oldest.store(1, Ordering::Relaxed);
    assert!(save(json!({})).starts_with("upstream_error"));
    let mut tries = 0;
    eventually("a new token", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        tries += 1;
        (save(json!({"try": tries})) == "saved").then_some(())
    });
}
