use reach_router::{Action, Code};
use serde_json::json;

use super::rig::{ALLOW_ALL, Rig};

#[tokio::test]
async fn an_unknown_tool_brings_the_nearest_names_that_the_caller_may_reach() {
    let tools = "[{name: refund, namespace: order}, {name: refunds, namespace: order}, {name: refund, namespace: payroll}]";
    let rig = Rig::new(tools, ALLOW_ALL, "").await;
    let hint = async |action| {
        let message = rig.expect(Code::ToolNotFound, action).await.message;
        message.split_once(" Did you mean ").map(|(_, names)| names.to_owned()).unwrap_or_default()
    };
    let named = |name: &str| Action::new(name, json!({}));
    assert_eq!(hint(named("order.refnud")).await, "`order.refund` or `order.refunds`?");
    assert_eq!(hint(named("refund")).await, "`order.refund` or `order.refunds`?");
    assert_eq!(hint(named("order__refundss")).await, "`order__refunds` or `order__refund`?");
    assert!(!hint(named("payroll.refnud")).await.contains("payroll"));
    assert_eq!(hint(named("weather")).await, "");
    assert_eq!(hint(Action { version: Some("9".into()), ..named("order.refund") }).await, "");
}
