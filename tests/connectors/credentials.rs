use axum::http::StatusCode;
use futures_util::future::join_all;
use reach_router::connectors::{Fault, Request};
use reach_schemas::Object;
use serde_json::json;

use super::rig::{Rig, Tool, Upstream};

fn tool_with(rig: &mut Rig, credential: &str, shop: &Upstream) -> Tool {
    rig.credentials = format!("{{shop: {credential}}}");
    rig.tool(&format!("endpoint: '{}', credentials: shop", shop.url))
}

async fn echo() -> Upstream {
    Upstream::start(|seen, _| format!("you sent {}{}", seen.header("authorization"), seen.header("x-key")))
        .await
}

/// Issues `issued-token-N`, but not for a stale user token.
async fn issuer(expires_in: &'static str) -> Upstream {
    Upstream::start(move |seen, count| match seen.text().contains("subject_token=stale") {
        true => (StatusCode::BAD_REQUEST, r#"{"error": "invalid_grant"}"#.to_owned()),
        false => (
            StatusCode::OK,
            format!(r#"{{"access_token": "issued-token-{count}", "expires_in": {expires_in}}}"#),
        ),
    })
    .await
}

fn oauth(rig: &Rig, issuer: &Upstream, keys: &str) -> String {
    rig.sandbox.write("secret", "p&ss");
    format!("{{file: secret, oauth: {{token_url: '{}', client_id: app, {keys}}}}}", issuer.url)
}

#[tokio::test]
async fn a_secret_is_sent_as_configured_and_never_comes_back() {
    let (mut rig, shop) = (Rig::new(), echo().await);
    rig.sandbox.write("key", "\u{feff}first-secret\r\n");
    for (keys, header, value) in [
        ("", "authorization", "Bearer first-secret"),
        ("header: X-Key", "x-key", "first-secret"),
        ("username: ann", "authorization", "Basic YW5uOmZpcnN0LXNlY3JldA=="),
    ] {
        let reply =
            tool_with(&mut rig, &format!("{{file: key, {keys}}}"), &shop).call(json!({})).await.unwrap();
        assert_eq!(shop.last().header(header), value);
        assert!(reply.as_str().unwrap().ends_with(" [REDACTED]"), "{reply}");
    }
}

#[tokio::test]
async fn a_missing_secret_fails_its_tool_and_a_rotated_one_is_noticed() {
    let (mut rig, shop) = (Rig::new(), echo().await);
    let error = tool_with(&mut rig, "{env: REACH_TEST_UNSET}", &shop).call(json!({})).await.unwrap_err();
    assert!(
        error.fault == Fault::NotSent && error.message.contains("REACH_TEST_UNSET is not set"),
        "{error}"
    );
    assert!(shop.seen().is_empty());

    let tool = tool_with(&mut rig, "{file: key}", &shop);
    for secret in ["first-secret", "second-secret"] {
        rig.sandbox.write("key", secret);
        let noticed = async {
            while tool.call(json!({})).await.unwrap() != "you sent Bearer [REDACTED]"
                || !shop.last().header("authorization").ends_with(secret)
            {
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(std::time::Duration::from_secs(60), noticed).await.unwrap();
    }
}

#[tokio::test]
async fn a_clients_token_is_fetched_once_and_outlives_a_reload() {
    let (mut rig, shop, issuer) = (Rig::new(), echo().await, issuer("\"3600\"").await);
    let credential = oauth(&rig, &issuer, "scope: a b");
    for _ in 0..2 {
        let tool = tool_with(&mut rig, &credential, &shop);
        for reply in join_all((0..20).map(|_| tool.call(json!({})))).await {
            assert_eq!(reply.unwrap(), "you sent Bearer [REDACTED]");
        }
    }
    assert_eq!((issuer.seen().len(), shop.last().header("authorization")), (1, "Bearer issued-token-0"));
    let asked = issuer.last();
    assert_eq!(
        (asked.text(), asked.header("authorization")),
        ("grant_type=client_credentials&scope=a+b", "Basic YXBwOnAlMjZzcw==")
    );
}

#[tokio::test]
async fn a_token_that_expired_or_was_refused_is_replaced() {
    let (mut rig, shop, brief) = (Rig::new(), echo().await, issuer("0").await);
    let credential = oauth(&rig, &brief, "client_auth: body");
    let tool = tool_with(&mut rig, &credential, &shop);
    for count in 0..2 {
        tool.call(json!({})).await.unwrap();
        assert_eq!(shop.last().header("authorization"), format!("Bearer issued-token-{count}"));
    }
    assert!(brief.last().text().ends_with("client_id=app&client_secret=p%26ss"));

    let strict =
        Upstream::start(|_, count| if count == 1 { StatusCode::OK } else { StatusCode::UNAUTHORIZED }).await;
    let credential = oauth(&rig, &issuer("3600").await, "");
    let tool = tool_with(&mut rig, &credential, &strict);
    tool.call(json!({})).await.unwrap();
    assert_eq!(strict.last().header("authorization"), "Bearer issued-token-1");
    assert_eq!(tool.call(json!({})).await.unwrap_err().fault, Fault::Rejected);
    assert_eq!(strict.seen().len(), 4, "a refusal is answered with one new token, and no more");
}

#[tokio::test]
async fn an_exchanged_token_serves_one_agent_and_one_user() {
    let (mut rig, shop, issuer) = (Rig::new(), echo().await, issuer("3600").await);
    let credential = oauth(&rig, &issuer, "grant: token_exchange, audience: shop");
    let (tool, args) = (tool_with(&mut rig, &credential, &shop), Object::new());
    let token_of = async |agent_id, user_id, user_token| {
        let sent = tool.send(Request { agent_id, user_id, user_token, ..Request::new(&args) }).await;
        sent.map(|_| shop.last().header("authorization").replace("Bearer issued-token-", ""))
            .map_err(|error| error.fault)
    };
    assert_eq!(token_of("bot", Some("ann"), Some("anns")).await.unwrap(), "0");
    let asked = issuer.last().text().replace("%3A", ":");
    assert!(
        asked.starts_with("grant_type=urn:ietf:params:oauth:grant-type:token-exchange&subject_token=anns&"),
        "{asked}"
    );
    assert!(
        asked.ends_with("subject_token_type=urn:ietf:params:oauth:token-type:access_token&audience=shop"),
        "{asked}"
    );
    assert_eq!(token_of("bot", Some("bo"), Some("bos")).await.unwrap(), "1");
    assert_eq!(token_of("bot", Some("ann"), Some("anns")).await.unwrap(), "0");
    assert_eq!(token_of("bot", Some("ann"), None).await.unwrap(), "0", "as after an approval");

    for (agent, user, token) in [
        ("other", Some("ann"), None),
        ("bot", Some("cy"), None),
        ("bot", None, Some("anns")),
        ("bot", Some("ann"), Some("stale")),
    ] {
        assert_eq!(token_of(agent, user, token).await, Err(Fault::Invalid), "{agent} {user:?} {token:?}");
    }
}

#[tokio::test]
async fn a_token_that_is_no_bearer_token_is_not_sent() {
    let (mut rig, shop) = (Rig::new(), echo().await);
    let issuer = Upstream::start(|_, _| r#"{"access_token": "issued-token", "token_type": "DPoP"}"#).await;
    let credential = oauth(&rig, &issuer, "");
    let error = tool_with(&mut rig, &credential, &shop).call(json!({})).await.unwrap_err();
    assert!(error.message.contains("type DPoP") && shop.seen().is_empty(), "{error}");
}

#[test]
fn a_queues_address_may_hold_no_login() {
    let mut rig = Rig::new();
    for url in ["nats://a-token@127.0.0.1", "ann:secret@127.0.0.1:4222"] {
        rig.services = format!("{{queue: {{nats: {{url: '{url}'}}}}}}");
        rig.refuses("connector: queue, subject: work", "holds a login");
    }
}
