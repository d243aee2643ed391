//! An upstream and a webhook in one, and a gateway in front of it.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};

use crate::support::{Reply, Sandbox, Server, eventually};

pub(super) const TOKEN: &str = "shop-credential-7c1e";

const TOOLS: &str = "
tools:
  - {name: get, namespace: order, endpoint: 'SHOP/orders/{id}', method: GET, parameters: {id: {type: string}}}
  - name: refund
    namespace: order
    endpoint: 'SHOP/refunds/{id}'
    method: POST
    credentials: shop
    parameters: {id: {type: string, required: true}, amount: {type: number, required: true}}
  - {name: ship, namespace: order, endpoint: SHOP/later, method: POST, callback: true, stuck_after: 1s}
  - {name: broken, namespace: order, endpoint: SHOP/broken, method: POST, credentials: shop}
  - {name: sign, namespace: order, command: [sh, -c, 'echo \"bad $1\" >&2; exit 3', sh, '--token={token}'],
     parameters: {token: {type: string}}}";

const POLICIES: &str = "
policies:
  - {name: orders, effect: allow, namespace: order, conditions: {role: support}}
  - {name: rated, effect: allow, tool: order.get, conditions: {role: guest}, resource_limits: {rate_per_minute: 1}}
  - {name: large, effect: approve, tool: order.refund, conditions: {role: support, amount_gt: 500}, approvers: [supervisor]}
  - {name: own, effect: approve, tool: order.refund, conditions: {role: support, id: own}, approvers: [user]}";

const SETTINGS: &str = "
credentials: {shop: {env: SHOP_TOKEN}}
alerts: [{events: [approval, pending_stuck, loop, breaker_open, denials], webhook: SHOP/hook}]";

#[derive(Clone)]
pub(super) struct Request {
    path: String,
    pub(super) headers: HeaderMap,
    pub(super) body: Value,
}

type Requests = Arc<Mutex<Vec<Request>>>;

pub(super) struct Shop {
    pub(super) server: Server,
    /// The key of the agent `bot`, whose role is `support`.
    pub(super) key: String,
    requests: Requests,
    _runtime: tokio::runtime::Runtime,
}

async fn answer(
    State(requests): State<Requests>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, axum::Json<Value>) {
    let (path, echo) = (
        uri.path().to_owned(),
        json!({"sent": headers.get("authorization").map(|value| value.to_str().unwrap())}),
    );
    let body = serde_json::from_slice(&body).unwrap_or_default();
    requests.lock().unwrap().push(Request { path: path.clone(), headers, body });
    match path.as_str() {
        "/refunds/hangs" => std::future::pending().await,
        "/broken" => (StatusCode::INTERNAL_SERVER_ERROR, echo.into()),
        "/later" => (StatusCode::ACCEPTED, json!({}).into()),
        _ => (StatusCode::OK, json!({"path": path}).into()),
    }
}

impl Shop {
    pub(super) fn open() -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, requests) = (format!("http://{}", listener.local_addr().unwrap()), Requests::default());
        runtime.spawn(
            axum::serve(listener, axum::Router::new().fallback(answer).with_state(requests.clone()))
                .into_future(),
        );

        let sandbox = Sandbox::new();
        for (name, text) in [("tools.yaml", TOOLS), ("policies.yaml", POLICIES), ("reach.yaml", SETTINGS)] {
            sandbox.write(name, text.replace("SHOP/", &format!("{url}/")));
        }
        let server = Server::start_in(sandbox, &[], &[("SHOP_TOKEN", TOKEN), ("REACH_LOG", "debug")]);
        let key = server.add_key(&["bot", "--can", "call", "--role", "support"]);
        Self { server, key, requests, _runtime: runtime }
    }

    pub(super) fn call(&self, action: Value) -> Reply {
        self.server.post("/v1/actions", &self.key, &action)
    }

    pub(super) fn requests(&self, path: &str) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| request.path == path).cloned().collect()
    }

    pub(super) fn alert(&self, kind: &str) -> Value {
        let is_kind = |request: &Request| request.body["event"] == kind;
        eventually(kind, || self.requests("/hook").into_iter().find(is_kind)).body
    }

    /// The chain of a trace, once its last step has this code.
    pub(super) fn chain(&self, trace_id: &str, code: &str) -> Value {
        eventually("the trace to reach the collector", || {
            let run = self.server.reach(&["replay", trace_id, "--json"]);
            let chain: Value = serde_json::from_str(&run.stdout).ok()?;
            (chain["steps"].as_array()?.last()?["code"] == code).then_some(chain)
        })
    }
}

pub(super) fn refund(id: &str, amount: u32) -> Value {
    json!({"type": "order.refund", "payload": {"id": id, "amount": amount}, "idempotency_key": id, "trace_id": id})
}
