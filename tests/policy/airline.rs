//! examples/airline, through the real router, in front of a service that checks nothing.

use reach_router::{Action, Caller, Code, Router};
use serde_json::{Value, json};

use super::Service;
use crate::support::Sandbox;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/airline");

#[test]
fn its_own_cases_pass_and_lint_finds_nothing() {
    for command in ["test", "lint", "review"] {
        Sandbox::new().reach(&["policy", command, "--config-dir", EXAMPLE]).exits(0);
    }
}

#[test]
fn only_what_the_rules_permit_reaches_the_airline() {
    let records: Value = serde_json::from_str(include_str!("../../examples/airline/records.json")).unwrap();
    let airline = Service::start(move |request, _| {
        let mut path = request.line.split('/').skip(1);
        records.get(path.next()?)?.get(path.next()?).cloned()
    });
    let tools =
        include_str!("../../examples/airline/tools.yaml").replace("http://127.0.0.1:9000", &airline.url);
    let (sandbox, runtime) = (Sandbox::new(), tokio::runtime::Runtime::new().unwrap());
    let building = Router::builder().config_dir(EXAMPLE).tools_yaml(tools).data_dir(sandbox.path()).build();
    let router = runtime.block_on(building).unwrap();
    let call = |user: &str, tool: &str, payload: Value| {
        let key = format!("{tool} {payload}");
        let action = Action::new(tool, payload).for_user(user).with_key(key);
        runtime.block_on(router.call(&Caller::new("desk", "agent"), action))
    };

    let (cancel, certificate) = ("airline.booking.cancel", "airline.booking.issue_certificate");
    for (user, tool, payload, code) in [
        ("ada", "airline.booking.get_booking", json!({"booking_id": "B1"}), Code::Ok),
        ("eve", "airline.booking.get_booking", json!({"booking_id": "B1"}), Code::PolicyDenied),
        ("eve", "records.booking", json!({"booking_id": "B1"}), Code::NoPolicy),
        ("eve", cancel, json!({"booking_id": "B2", "cause": "other"}), Code::PolicyDenied),
        ("ada", cancel, json!({"booking_id": "B9", "cause": "other"}), Code::PolicyDenied),
        ("ada", cancel, json!({"booking_id": "B1", "cause": "flight_cancelled"}), Code::NoPolicy),
        ("ada", cancel, json!({"booking_id": "B2", "cause": "other"}), Code::Ok),
        ("eve", certificate, json!({"booking_id": "B3", "dollars": 100}), Code::PolicyDenied),
        ("ada", certificate, json!({"booking_id": "B1", "dollars": 100}), Code::NoPolicy),
        ("ada", certificate, json!({"booking_id": "B2", "dollars": 500}), Code::NoPolicy),
        ("ada", certificate, json!({"booking_id": "B2", "dollars": 200}), Code::Ok),
    ] {
        let outcome = call(user, tool, payload.clone());
        assert_eq!(outcome.code, code, "{user} {tool} {payload}: {}", outcome.message);
        assert!(user == "ada" || !outcome.message.contains("ada"), "{}", outcome.message);
    }
    let profile = call("eve", "airline.get_customer", json!({"customer_id": "ada"})).data.unwrap().to_value();
    assert_eq!(profile, json!({"tier": "regular", "bookings": ["B3"]}));
    let writes: Vec<String> = airline.posts().into_iter().map(|request| request.line).collect();
    assert_eq!(writes, ["POST /bookings/B2/cancel", "POST /bookings/B2/certificates"]);
    runtime.block_on(router.shutdown());
}
