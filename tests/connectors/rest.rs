use std::time::Duration;

use axum::http::StatusCode;
use reach_router::connectors::{Callback, Fault, Request};
use reach_schemas::Object;
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::rig::{Rig, Upstream};

#[tokio::test]
async fn each_argument_goes_only_where_the_tool_puts_it() {
    let shop = Upstream::start(|_, _| "ok").await;
    let mut rig = Rig::new();
    rig.services = format!("{{shop: {{rest: {{url: '{}/v2/', headers: {{X-Shop: east}}}}}}}}", shop.url);

    let get = rig.tool("connector: shop, endpoint: '/orders/{id}?tenant=7', method: get");
    get.call(json!({"id": "../a b?退#", "tags": ["x&y", 2], "name": null})).await.unwrap();
    assert_eq!(shop.last().line, "GET /v2/orders/..%2Fa%20b%3F%E9%80%80%23?tenant=7&tags=x%26y&tags=2");
    assert_eq!(shop.last().header("x-shop"), "east");

    let post = rig.tool("connector: shop, endpoint: orders, query: [tags], headers: {X-Name: 'for {name}'}");
    post.call(json!({"id": 7, "name": "Ann", "tags": true})).await.unwrap();
    let seen = shop.last();
    assert_eq!(
        (&*seen.line, seen.text(), seen.header("x-name")),
        ("POST /v2/orders?tags=true", r#"{"id":7}"#, "for Ann")
    );

    for (tool, args) in [
        (&get, json!({"id": ".."})),
        (&get, json!({"id": ""})),
        (&get, json!({})),
        (&get, json!({"id": 1, "tenant": 8})),
        (&post, json!({"name": "Ann\r\nX-Admin: 1"})),
    ] {
        assert_eq!(tool.call(args.clone()).await.unwrap_err().fault, Fault::Invalid, "{args}");
    }
    assert_eq!(shop.seen().len(), 2);
}

#[tokio::test]
async fn a_map_renames_both_ways_and_the_upstreams_name_is_no_way_round() {
    let shop = Upstream::start(|_, _| r#"{"list": [{"fullName": "fullName", "n": 1}]}"#).await;
    let tool = Rig::new().tool(&format!("endpoint: '{}/', map: {{name: fullName}}", shop.url));
    assert_eq!(
        tool.call(json!({"name": "Ann"})).await.unwrap(),
        json!({"list": [{"name": "fullName", "n": 1}]})
    );
    assert_eq!(shop.last().text(), r#"{"fullName":"Ann"}"#);
    assert_eq!(tool.call(json!({"name": "Ann", "fullName": "Bo"})).await.unwrap_err().fault, Fault::Invalid);
}

#[tokio::test]
async fn bodies_are_written_and_read_in_each_format() {
    let echo = Upstream::start(|seen, _| {
        ([("content-type", seen.header("content-type").to_owned())], seen.body.clone())
    })
    .await;
    let args = json!({"name": "a&b <退>", "tags": ["1", "2"]});
    for (format, sent) in [
        ("json", r#"{"name":"a&b <退>","tags":["1","2"]}"#),
        ("form", "name=a%26b+%3C%E9%80%80%3E&tags=1&tags=2"),
        ("xml", "<refund><name>a&amp;b &lt;退&gt;</name><tags>1</tags><tags>2</tags></refund>"),
    ] {
        let tool = Rig::new().tool(&format!("endpoint: '{}/', body: {format}", echo.url));
        assert_eq!(tool.call(args.clone()).await.unwrap(), args);
        assert!(echo.last().text().ends_with(sent), "{}", echo.last().text());
    }
    let text = Rig::new().tool(&format!("endpoint: '{}/{{id}}', method: PUT, body: text", echo.url));
    assert_eq!(text.call(json!({"id": 1, "name": "two\nlines"})).await.unwrap(), "two\nlines");
}

#[tokio::test]
async fn replies_are_read_as_servers_really_send_them() {
    let image = json!({"content": [{"type": "image", "mimeType": "image/png", "data": "iVBO"}]});
    let cases: [(&str, &[u8], _); 8] = [
        ("application/problem+json", b"\xef\xbb\xbf{\r\n\"a\": 1}\r\n", Some(json!({"a": 1}))),
        ("application/x-ndjson", b"{\"a\":1}\n{\"a\":2}\n", Some(json!([{"a": 1}, {"a": 2}]))),
        ("application/json", b"OK", Some(json!("OK"))),
        ("application/json", b"", Some(json!(null))),
        ("text/plain; charset=GBK", b"\xcd\xcb\xbf\xee", Some(json!("退款"))),
        (
            "text/xml",
            b"<?xml version='1.0' encoding='ISO-8859-1'?><r><a>\xe9</a></r>",
            Some(json!({"a": "é"})),
        ),
        ("image/png", b"\x89PN", Some(image)),
        ("application/json", b"{\"phone\": \"555", None),
    ];
    for (content_type, body, expected) in cases {
        let shop = Upstream::start(move |_, _| ([("content-type", content_type)], body)).await;
        let result = Rig::new().tool(&format!("endpoint: '{}'", shop.url)).call(json!({})).await;
        assert!(!result.as_ref().is_err_and(|error| error.message.contains("555")));
        assert_eq!(result.ok(), expected, "{content_type}");
    }
    let flood = Upstream::start(|_, _| vec![b'a'; 17 << 20]).await;
    let error = Rig::new().tool(&format!("endpoint: '{}'", flood.url)).call(json!({})).await.unwrap_err();
    assert!(error.message.contains("over 16 MiB"), "{error}");
}

#[tokio::test]
async fn an_error_says_whether_the_request_may_have_run() {
    let shop = Upstream::start(|seen, _| {
        let status = StatusCode::from_bytes(seen.line.rsplit('/').next().unwrap().as_bytes()).unwrap();
        (status, [("retry-after", "3")], "why")
    })
    .await;
    let tool = Rig::new().tool(&format!("endpoint: '{}/{{id}}'", shop.url));
    for (status, fault, retryable) in [
        (404, Fault::Rejected, false),
        (429, Fault::NotSent, true),
        (503, Fault::Failed, true),
        (504, Fault::Unknown, true),
    ] {
        let error = tool.call(json!({"id": status})).await.unwrap_err();
        assert_eq!(
            (error.fault, error.retryable, error.retry_after),
            (fault, retryable, Some(Duration::from_secs(3)))
        );
        assert!(error.message.contains(&status.to_string()) && error.message.ends_with("why"));
    }

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let tool =
        Rig::new().tool(&format!("endpoint: 'http://{}/pay?code=hunter2'", listener.local_addr().unwrap()));
    let hang_up = async move { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
    let error = tokio::join!(tool.call(json!({})), hang_up).0.unwrap_err();
    assert!(error.fault == Fault::Unknown && !error.message.contains("hunter2"), "{error}");

    // A port that is bound and not listening refuses connections, and no other test can take it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let tool = Rig::new().tool(&format!("endpoint: 'http://{}'", closed.local_addr().unwrap()));
    assert_eq!(tool.call(json!({})).await.unwrap_err().fault, Fault::NotSent);
    assert!(tool.0.probe().await.is_err());
}

#[tokio::test]
async fn only_a_read_with_no_credential_follows_a_redirect_and_only_on_its_own_host() {
    let elsewhere = Upstream::start(|_, _| "stolen").await;
    let away = elsewhere.url.clone();
    let shop = Upstream::start(move |seen, _| {
        let to = if seen.line.ends_with("/away") { away.clone() } else { "/new".into() };
        (
            if seen.line.ends_with("/new") { StatusCode::OK } else { StatusCode::TEMPORARY_REDIRECT },
            [("location", to)],
            "here",
        )
    })
    .await;
    let mut rig = Rig::new();
    rig.credentials = "{key: {file: key, header: X-Key}}".into();
    rig.sandbox.write("key", "k-1");
    let call = async |keys: &str, id: &str| {
        rig.tool(&format!("endpoint: '{}/{{id}}', {keys}", shop.url)).call(json!({"id": id})).await
    };

    assert_eq!(call("method: GET", "old").await.unwrap(), "here");
    for (keys, id) in
        [("method: GET", "away"), ("method: POST", "old"), ("method: GET, credentials: key", "old")]
    {
        assert!(call(keys, id).await.unwrap_err().message.contains("not followed"), "{keys}");
    }
    assert_eq!((shop.seen().len(), elsewhere.seen().len()), (5, 0));
}

#[tokio::test]
async fn accepted_work_is_pending_only_for_a_tool_that_will_hear_of_its_end() {
    let shop = Upstream::start(|_, _| (StatusCode::ACCEPTED, r#"{"job": 1}"#)).await;
    let (rig, args) = (Rig::new(), Object::new());
    let callback = Some(Callback { url: Some("http://gateway.test/v1/callbacks"), token: "t0" });
    let request = Request { action_id: "a1", idempotency_key: Some("k1"), callback, ..Request::new(&args) };
    let later = rig.tool(&format!("endpoint: '{}', callback: true", shop.url));
    assert_eq!(later.send(request).await.unwrap(), json!({"pending": {"job": 1}}));
    let seen = shop.last();
    assert_eq!(
        ["reach-action-id", "idempotency-key", "reach-callback-token"].map(|name| seen.header(name)),
        ["a1", "k1", "t0"]
    );
    assert_eq!(
        rig.tool(&format!("endpoint: '{}'", shop.url)).call(json!({})).await.unwrap(),
        json!({"job": 1})
    );
}

#[test]
fn mistakes_are_found_at_load() {
    let rig = Rig::new();
    rig.refuses("endpoint: 'http://{id}.shop.test/'", "not its host");
    rig.refuses("endpoint: 'http://shop.test{id}'", "not its host");
    rig.refuses("endpoint: 'http://shop.test/{order}'", "not one of its parameters");
    rig.refuses("endpoint: /orders", "not a URL");
    rig.refuses("endpoint: 'http://ann:pw@shop.test/'", "holds a password");
    rig.refuses("endpoint: 'http://shop.test/', credentials: nobody", "not an alias");
    rig.refuses("endpoint: 'http://shop.test/', command: [ls]", "only one of");
    rig.refuses("risk: read", "needs an `endpoint`");
}
