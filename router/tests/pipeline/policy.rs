use reach_router::{Action, Caller, Code};
use reach_schemas::Actor;
use serde_json::json;

use crate::rig::{ALLOW_ALL, Rig, TOOLS, agent, read, write};

#[tokio::test]
async fn a_denial_records_the_nearest_policy_and_the_values_wanted_and_seen() {
    let tools = "[{name: refund, namespace: order, parameters: {amount: {type: number}}}]";
    let policies = "[{name: small, effect: allow, tool: order.refund, scene: quote_creation, conditions: {role: support, amount_lte: 500}}]";
    let rig = Rig::new(tools, policies, "").await;
    rig.expect(Code::Ok, write(json!({"amount": 5})).in_scene("QuoteCreation")).await;
    let denied = rig.expect(Code::NoPolicy, write(json!({"amount": 800})).in_scene("QuoteCreation")).await;
    let event = rig.last_event_of(&denied).await;
    assert_eq!((&event["status"], &event["allowed"]), (&json!("error"), &json!(false)));
    let nearest = &event["decision"]["considered"][0];
    let failed = nearest["checks"].as_array().unwrap().iter().find(|check| check["passed"] == false).unwrap();
    assert_eq!(
        (&nearest["policy"], &failed["wanted"], &failed["seen"]),
        (&json!("small"), &json!(500), &json!(800))
    );
}

#[tokio::test]
async fn the_tool_gets_normalised_names_and_the_callers_scope_whatever_the_model_sent() {
    let tools = "[{name: get, namespace: order, risk: read, parameters: {order_id: {type: string, required: true}, customer_id: {type: string}}}]";
    let rig =
        Rig::new(tools, &ALLOW_ALL.replace("}}]", "}, data: {scope: {customer_id: user_id}}}]"), "").await;
    let outcome =
        rig.expect(Code::Ok, read(json!({"OrderID": "SO-7", "customerId": "bob"})).for_user("ann")).await;
    assert_eq!(rig.last_run().args, json!({"order_id": "SO-7", "customer_id": "ann"}));
    assert_eq!(
        (outcome.warnings.len(), rig.last_event_of(&outcome).await["input_snapshot"].take()),
        (2, rig.last_run().args)
    );
    assert!(
        rig.expect(Code::InvalidArguments, read(json!({})).for_user("ann"))
            .await
            .message
            .contains("order_id")
    );
    assert_ne!(rig.call(read(json!({"order_id": "SO-7", "customer_id": "bob"}))).await.code, Code::Ok);
    rig.expect(Code::InvalidArguments, read(json!(["SO-7"]))).await;
}

#[tokio::test]
async fn someone_elses_booking_is_denied_through_a_fact_that_the_caller_never_sees() {
    let tools = "
- {name: get, namespace: booking, risk: read, sensitive: [passport]}
- name: cancel
  namespace: booking
  parameters: {id: {type: string}, act: {type: string, default: none}}
  facts: {booking: {tool: booking.get, args: {id: args.id, act: args.act}}}";
    let policies = "[{name: own, effect: allow, tool: booking.cancel, conditions: {role: support, when: facts.booking.owner == user_id}}]";
    let rig = Rig::new(tools, policies, "").await;
    *rig.upstream.answers.lock() = json!({"booking.get": {"owner": "owner-ann", "passport": "P-123456"}});
    let cancel = |user, act| {
        Action::new("booking.cancel", json!({"id": "B-1", "act": act})).with_key(act).for_user(user)
    };

    let denied = rig.expect(Code::NoPolicy, cancel("bob", "none")).await;
    assert!(!format!("{denied:?}").contains("owner-ann"));
    let facts = rig.last_event_of(&denied).await["decision"]["input"]["facts"].take();
    assert_eq!(facts, json!({"booking": {"owner": "owner-ann", "passport": "[REDACTED]"}}));
    rig.expect(Code::PolicyDenied, cancel("owner-ann", "reject")).await;
    assert_eq!(rig.last_run().tool, "booking.get");
    rig.expect(Code::Ok, cancel("owner-ann", "none")).await;
}

#[cfg(unix)]
#[tokio::test]
async fn every_path_of_a_move_must_lie_in_the_allowed_folder() {
    let root = tempfile::tempdir().unwrap();
    let (inside, outside) = (root.path().join("in"), root.path().join("in-not"));
    std::fs::create_dir(&inside).unwrap();
    std::os::unix::fs::symlink(&outside, inside.join("link")).unwrap();
    let (inside, outside) = (inside.to_str().unwrap(), outside.to_str().unwrap());
    let tools = "[{name: refund, namespace: order, parameters: {from: {type: array}, to: {type: string}}, paths: [from, to]}]";
    let rig =
        Rig::new(tools, &ALLOW_ALL.replace("support", &format!("support, paths_under: ['{inside}']")), "")
            .await;
    let good = format!("{inside}/new/a.txt");
    rig.expect(Code::Ok, write(json!({"from": [good], "to": good}))).await;
    for bad in [
        format!("{outside}/a"),
        format!("{inside}/../a"),
        format!("{inside}/link/a"),
        "~/a".into(),
        "a".into(),
    ] {
        rig.expect(Code::NoPolicy, write(json!({"from": [good], "to": bad}))).await;
        rig.expect(Code::NoPolicy, write(json!({"from": [good, bad], "to": good}))).await;
    }
}

#[tokio::test]
async fn an_emergency_deny_stops_a_namespace_while_narrower_allows_exist() {
    let narrow = "{name: narrow, effect: allow, tool: order.get, conditions: {role: support}}";
    let rig = Rig::new(TOOLS, &format!("[{narrow}]"), "").await;
    rig.expect(Code::Ok, read(json!({}))).await;
    rig.edit_policies(&format!(
        "[{narrow}, {{name: stop, effect: deny, namespace: order, conditions: {{role: '*'}}}}]"
    ))
    .await;
    rig.expect(Code::PolicyDenied, read(json!({}))).await;
}

#[tokio::test]
async fn a_policy_copied_without_its_role_opens_no_tickets() {
    let rig = Rig::plain().await;
    rig.edit_policies(&ALLOW_ALL.replace(
        "}]",
        "},\n  {name: copy, effect: allow, tool: order.refund, conditions: {operation: single}}]",
    ))
    .await;
    let error = rig.router.config_error().unwrap();
    assert!(error.contains("policies.yaml:2") && error.contains("role"), "{error}");
    for _ in 0..10_000 {
        assert_eq!(
            rig.router.call(&Caller::new("crawler", "guest"), write(json!({}))).await.code,
            Code::NoPolicy
        );
    }
    rig.expect(Code::Ok, write(json!({}))).await;
    assert_eq!(rig.runs(), 1);
}

#[tokio::test]
async fn a_test_agent_cannot_reprice_production_in_bulk() {
    let tools = "[{name: reprice, namespace: catalog, operations: [single, batch]}]";
    let policies = "
- {name: staging, effect: allow, tool: catalog.reprice, scene: staging, conditions: {role: tester}}
- {name: live, effect: allow, tool: catalog.reprice, scene: production, conditions: {role: '*', operation: single},
   resource_limits: {max_calls: 2, window: 1h}}
- {name: bulk, effect: allow, tool: catalog.reprice, scene: production, conditions: {role: pricing}}";
    let rig = Rig::new(tools, policies, "").await;
    let reprice = |scene, operation: &str| Action {
        tool: Some("catalog.reprice".into()),
        operation: Some(operation.into()),
        ..write(json!({})).in_scene(scene)
    };
    let tester = Caller::new("test-bot", "tester");
    let pinned = Caller { scenes: vec!["staging".into()], ..tester.clone() };
    let posing = Some(Actor { id: Some("pricing-bot".into()), ..Actor::default() });
    for (caller, action, code) in [
        (&pinned, reprice("staging", "batch"), Code::Ok),
        (&pinned, reprice("production", "single"), Code::PolicyDenied),
        (&tester, reprice("production", "batch"), Code::NoPolicy),
        (
            &tester,
            Action { role: Some("pricing".into()), ..reprice("production", "batch") },
            Code::PolicyDenied,
        ),
        (&tester, Action { actor: posing, ..reprice("production", "single") }, Code::PolicyDenied),
        (&tester, reprice("production", "single"), Code::Ok),
        (&tester, reprice("production", "single"), Code::Ok),
        (&tester, reprice("production", "single"), Code::BudgetExceeded),
    ] {
        assert_eq!(rig.router.call(caller, action).await.code, code);
    }
    assert_eq!(rig.runs(), 3);
}

#[tokio::test]
async fn a_caller_that_is_pinned_to_users_acts_for_no_other() {
    let rig = Rig::plain().await;
    let pinned =
        |users: &[&str]| Caller { users: users.iter().map(ToString::to_string).collect(), ..agent() };
    let own = rig.router.call(&pinned(&["ann"]), write(json!({}))).await;
    assert_eq!(rig.last_event_of(&own).await["user_id"], "ann");
    assert_eq!(
        rig.router.call(&pinned(&["ann"]), read(json!({})).for_user("bob")).await.code,
        Code::PolicyDenied
    );
    assert_eq!(rig.router.call(&pinned(&["ann", "eve"]), read(json!({}))).await.code, Code::PolicyDenied);
    assert_eq!(rig.router.outcome(&pinned(&["bob"]), &own.action_id).await.unwrap(), None);
}
