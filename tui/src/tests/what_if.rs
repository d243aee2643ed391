//! Deciding a trace again under local policies.

use std::sync::Arc;

use super::{Driver, shop};
use crate::app::Message;
use crate::{LocalPolicies, Options};

fn rules(limit: u32) -> Message {
    Message::Rules(Ok(Arc::new(shop::rules(limit))))
}

#[tokio::test]
async fn follows_each_edit_and_keeps_the_last_good_policies() {
    let mut driver = Driver::shop(Some("tr_clean")).await;
    driver.send(rules(500)).await.sees("change no step").press("i").await.is_on("assistant");
    driver.send(rules(100)).await.sees("change 1 step").press("i").await.is_on("⇒ deny order.refund");
    driver.sees("amount_lte: wanted 100, saw 120");
    driver
        .send(Message::Rules(Err(reach_policy::ConfigError::new("policies.yaml:3: bad"))))
        .await
        .sees("policies.yaml:3: bad")
        .is_on("⇒ deny");
    driver.send(rules(500)).await.lacks("policies.yaml:3").lacks("⇒ deny");
}

#[tokio::test]
async fn a_test_case_expects_what_the_local_policies_decide() {
    let folder = tempfile::tempdir().unwrap();
    let local = LocalPolicies { dir: folder.path().into(), read: |_| Ok(shop::rules(1000)) };
    let options = Options { trace: Some("tr_denied".into()), what_if: Some(local), ..Options::default() };
    let mut driver = Driver::open(shop::chains(), options).await;
    driver.send(rules(1000)).await.press("T").await.sees("Added a case that expects allow");
    driver.press("T").await.sees("has this case already");
    let cases = std::fs::read_to_string(folder.path().join("policy-tests.yaml")).unwrap();
    assert!(cases.contains("order.refund") && cases.contains("900") && cases.contains("allow"), "{cases}");
    assert_eq!(cases.matches("tool: order.refund").count(), 1, "{cases}");
}

#[tokio::test]
async fn a_lowered_sum_is_a_change() {
    let policies = "policies:
  - {name: read_orders, effect: allow, tool: order.get, conditions: {role: support}}
  - {name: small_refunds, effect: allow, tool: order.refund, conditions: {role: support},
     resource_limits: {max_sum: {amount: 5}, window: 1d}}";
    let rules = Message::Rules(Ok(Arc::new(reach_policy::Rules::from_yaml(shop::TOOLS, policies).unwrap())));
    let mut driver = Driver::shop(Some("tr_clean")).await;
    driver.send(rules).await.sees("change 1 step").press("i").await.is_on("⇒ deny order.refund");
    driver.sees("max_sum.amount");
}
