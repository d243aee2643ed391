use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn redacted(text: &str) -> String {
    Redactor::default().text(text).into_owned()
}

fn redacted_json(redactor: &Redactor, text: &str) -> String {
    let mut json = Json::parse(text).unwrap();
    redactor.json(&mut json);
    json.to_string()
}

#[test]
fn known_shapes_are_masked() {
    let tail = "a1B2c3D4".repeat(5);
    let starts =
        ["sk-", "sk-ant-", "sk_live_", "ghp_", "github_pat_", "glpat-", "xoxb-", "AIza", "hf_", "npm_"];
    let mut secrets = starts.map(|start| format!("{start}{tail}")).to_vec();
    secrets.push(format!("AKIA{}", "QW7E".repeat(4)));
    secrets.push(format!("eyJ{tail}.eyJ{tail}.{tail}"));
    secrets.push(format!("-----BEGIN RSA {0}-----\n{tail}\n-----END RSA {0}-----", "PRIVATE KEY"));
    for secret in secrets {
        assert_eq!(redacted(&format!("密钥{secret} failed")), "密钥[REDACTED] failed");
    }
}

#[test]
fn secrets_are_masked_by_what_stands_before_them() {
    for template in [
        "curl -H 'Authorization: Bearer §' http://x",
        "Authorization: Basic §",
        "Cookie: §",
        "postgres://app:§@db/orders",
        "https://api.test/v1?access_token=§&page=2",
        "deploy --api-key § --force",
        "export DB_PASSWORD=§; run",
        "curl -s -u admin:§ http://x",
        "mysqldump -p§ -u root",
        "mysql -u root -p§ shop",
        "password: §\nuser: app",
        "x-api-key: §",
        r#"{"client_secret": "§", "n": 1}"#,
        r#"{\"password\":\"§\"}"#,
        r#"key="password=§""#,
        "Server=db;Pwd=§;",
    ] {
        let secret = if template.starts_with("Cookie") { "sid=hunter2x9" } else { "hunter2x9" };
        assert_eq!(redacted(&template.replace('§', secret)), template.replace('§', MARKER));
    }
}

#[test]
fn ordinary_text_is_left_alone() {
    for text in [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, order SO-7731-004",
        "550e8400-e29b-41d4-a716-446655440000 for ana@example.com",
        "find / -name mysql -print",
        "max_tokens=512 next_page_token=abc123def456",
        "task-queue-worker-number-twenty-seven and risk-assessment-for-quarter-2027",
        "token = lexer.next()\ndef login(password: str): if token == other: pass",
        "Unexpected token: expected a comma. The bearer instrument has no password set.",
        "PWD=/home/app API_KEY=$API_KEY sorted(key=len) http://localhost:8080/a@b git@example.com:a/b",
    ] {
        assert_eq!(redacted(text), text);
    }
}

#[test]
fn json_keeps_its_exact_text_around_a_secret() {
    let text = r#"{"n": 1.10, "apiKey": {"a": [1]}, "token": 3, "has_password": true, "Pass\u0077ord": 1234,
        "headers": [{"name": "X-Api-Key", "value": "abc"}, {"name": "Accept", "value": "json"}]}"#;
    let expected = concat!(
        r#"{"n":1.10,"apiKey":"[REDACTED]","token":3,"has_password":true,"Pass\u0077ord":"[REDACTED]","#,
        r#""headers":[{"name":"X-Api-Key","value":"[REDACTED]"},{"name":"Accept","value":"json"}]}"#
    );
    assert_eq!(redacted_json(&Redactor::default(), text), expected);
}

#[test]
fn the_operators_patterns_and_fields_apply() {
    let settings = RedactionSettings { patterns: vec![r"\b4\d{15}\b".into()], fields: vec!["tax_id".into()] };
    let redactor = Redactor::new(&settings).unwrap().with_secrets(["plain words".into()]);
    assert_eq!(
        redacted_json(&redactor, r#"{"TaxID":7,"card":4111111111111111,"note":"say plain words"}"#),
        r#"{"TaxID":"[REDACTED]","card":"[REDACTED]","note":"say [REDACTED]"}"#
    );
    assert!(Redactor::new(&RedactionSettings { patterns: vec!["(".into()], fields: vec![] }).is_err());
}

#[test]
fn a_secret_fields_value_is_masked_throughout_its_event() {
    let sent = json!({"trace_id": "t", "tool": "login", "input_snapshot": {"password": "swordfish", "pin": "904417"},
        "error": "swordfish was refused", "decision": {"checks": [{"seen": 904417}]}, "http.authorization": "xyz"});
    let mut event = Event::parse(&sent.to_string()).unwrap();
    Redactor::default().event_with_fields(&mut event, &["pin".into()]);
    let stored = Json::of(&event).to_string();
    assert!(["swordfish", "904417", "xyz"].iter().all(|secret| !stored.contains(secret)), "{stored}");
}

#[test]
fn a_reply_to_the_agent_loses_the_routers_credentials_and_nothing_else() {
    let mut json = Json::parse(r#"{"echo":"Bearer a\/b+c","token":"for-the-agent-1"}"#).unwrap();
    Redactor::default().with_secrets(["a/b+c".into()]).credentials_in(&mut json);
    assert_eq!(json.get(), r#"{"echo":"Bearer [REDACTED]","token":"for-the-agent-1"}"#);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_key_never_survives_and_a_second_pass_changes_nothing(
        before in r#"(token|key|password|[ =:"'\\@/退a1]|Bearer ){0,8}"#,
        after in r#"(token|secret|[ =:"'\\@/退a1]){0,8}"#,
    ) {
        let key = format!("ghp_{}", "Zq9".repeat(12));
        let text = json!({"note": format!("{before} {key} {after}")}).to_string();
        let once = redacted_json(&Redactor::default(), &text);
        prop_assert!(!once.contains(&key) && once.contains("note"));
        prop_assert_eq!(&redacted_json(&Redactor::default(), &once), &once);
    }
}

#[test]
fn an_echo_is_masked_however_it_is_quoted() {
    let mut event = crate::Event {
        input_snapshot: crate::Json::parse(r#"{"ssn": {"all": ["ZQ \"李/1"]}}"#).ok(),
        error: Some(
            r#"ZQ "李/1, ZQ \"李/1, ZQ \"\u674e/1, ZQ%20%22%E6%9D%8E%2F1, ZQ+%22%E6%9D%8E%2F1"#.into(),
        ),
        ..crate::Event::new("t", "look")
    };
    super::Redactor::default().event_with_fields(&mut event, &["ssn".into()]);
    assert_eq!(event.error.unwrap(), [super::MARKER; 5].join(", "));
}

#[test]
fn a_known_secret_is_masked_however_json_spells_it() {
    for (secret, spelt) in [("plain-value", r"pl\u0061in\u002dvalue"), ("a/b-é-value", r"a\/b-\u00e9-value")]
    {
        let redactor = Redactor::default().with_secrets([secret.to_owned()]);
        for text in [secret, spelt] {
            let output_snapshot = Json::parse(&format!(r#"{{"said": "it is {text}"}}"#)).ok();
            let mut event = Event { output_snapshot, ..Event::new("tr", "tool") };
            redactor.event_again(&mut event);
            assert_eq!(event.output_snapshot.unwrap().get(), r#"{"said": "it is [REDACTED]"}"#);
        }
    }
}
