use axum::http::StatusCode;
use reach_router::otel::TraceContext;
use reach_router::{Action, CallOptions, Caller, Router};
use reach_schemas::{Effect, Event, Status};
use serde_json::json;

use super::rig::Upstream;
use crate::support::{Sandbox, Server, eventually};

const TRACE: &str = "5c1d0e77a9b34f0c8e21d4a6b7f90311";
const PARENT: &str = "9a0b44c2e1d87f65";

/// Makes an allowed call beneath a caller's span and a denied one, and reads their spans as our own collector would.
async fn exported(otel_keys: &str) -> (Vec<Event>, Upstream) {
    let shop = Upstream::start(|_, _| r#"{"total": 12}"#).await;
    let receiver =
        Upstream::start(|_, count| if count == 0 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK })
            .await;
    let sandbox = Sandbox::new();
    sandbox.write("key", "receiver-key");
    let otel = format!("{{endpoint: '{}', credentials: key, {otel_keys}}}", receiver.url);
    sandbox.write("reach.yaml", format!("credentials: {{key: {{file: key}}}}\notel: {otel}"));
    let parameters = "{id: {type: string}, card: {type: string}}";
    let tool = format!(
        "{{name: get, namespace: order, endpoint: '{}', method: GET, parameters: {parameters}, sensitive: [card]}}",
        shop.url
    );
    sandbox.write("tools.yaml", format!("tools: [{tool}]"));
    sandbox.write(
        "policies.yaml",
        "policies: [{name: look, effect: allow, tool: order.get, conditions: {role: support}}]",
    );
    let router = Router::builder()
        .config_dir(sandbox.path())
        .data_dir(sandbox.path().join("data"))
        .build()
        .await
        .unwrap();

    let action = Action::new("order.get", json!({"id": "SO-7", "card": "gold"})).for_user("ann");
    let trace_context = TraceContext::parse(&format!("00-{TRACE}-{PARENT}-01"), Some("vendor=1"));
    let options = CallOptions { trace_context, ..CallOptions::default() };
    assert_eq!(
        router.call_with(&Caller::new("bot", "support"), action.clone(), options).await.trace_id,
        TRACE
    );
    let _ =
        router.call(&Caller::new("bot", "guest"), Action { trace_id: Some("订单 7".into()), ..action }).await;
    // A first try that fails is followed by another, which a shutdown might not wait for on a busy machine.
    let read = || {
        let posts = receiver.seen().into_iter().skip(1);
        posts
            .flat_map(|post| reach_analysis::read::otlp_protobuf(&post.body).unwrap().into_events())
            .collect::<Vec<_>>()
    };
    let events = tokio::task::block_in_place(|| {
        eventually("the spans", || Some(read()).filter(|events| events.len() == 2))
    });
    router.shutdown().await;
    assert_eq!(
        (&*receiver.last().line, receiver.last().header("authorization")),
        ("POST /v1/traces", "Bearer receiver-key")
    );
    (events, shop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_call_is_a_span_between_its_caller_and_its_tool() {
    let (events, shop) = exported("").await;
    let (allowed, denied) = (&events[0], &events[1]);
    assert_eq!(
        (&*allowed.trace_id, allowed.parent_id.as_deref(), &*allowed.tool),
        (TRACE, Some(PARENT), "order.get")
    );
    assert_eq!(
        shop.last().header("traceparent"),
        format!("00-{TRACE}-{}-01", allowed.event_id.as_ref().unwrap())
    );
    assert_eq!(shop.last().header("tracestate"), "vendor=1");
    assert_eq!((allowed.effect(), allowed.policy().as_deref()), (Effect::Allow, Some("look")));
    assert_eq!((allowed.agent_id.as_deref(), allowed.user_id.as_deref()), (Some("bot"), Some("ann")));
    assert_eq!(
        (&*denied.trace_id, denied.effect(), denied.effective_status()),
        ("订单 7", Effect::Deny, Status::Error)
    );
    assert!(!format!("{events:?}").contains("SO-7"), "arguments leave only when asked for");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn content_is_sent_when_asked_for_and_is_redacted() {
    let (events, _) = exported("content: true").await;
    assert_eq!(
        events[0].input_snapshot.as_ref().unwrap().to_value(),
        json!({"id": "SO-7", "card": "[REDACTED]"})
    );
    assert_eq!(events[0].output_snapshot.as_ref().unwrap().to_value(), json!({"total": 12}));
    assert!(!format!("{events:?}").contains("gold"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn what_the_settings_leave_open_comes_from_the_standard_variables() {
    let receiver = Upstream::start(|_, _| StatusCode::OK).await;
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url.as_str()),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=shop"),
        // Set for the agent's own exporter; ours speaks HTTP all the same.
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_SERVICE_NAME", "till"),
    ];
    let post = tokio::task::block_in_place(|| {
        let sandbox = Sandbox::new();
        sandbox.write("reach.yaml", "otel: {}");
        sandbox.write("tools.yaml", "tools: []");
        sandbox.write("policies.yaml", "policies: []");
        let server = Server::start_in(sandbox, &[], &variables);
        let key = server.add_key(&["bot", "--can", "call"]);
        server.post("/v1/actions", &key, &json!({"type": "order.get"})).expect(404);
        eventually("a span", || receiver.seen().pop())
    });
    assert_eq!((&*post.line, post.header("x-team")), ("POST /v1/traces", "shop"));
    let body = String::from_utf8_lossy(&post.body);
    assert!(body.contains("till") && body.contains("execute_tool order.get"), "{body}");
}
