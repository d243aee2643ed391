//! A whole embedding: one tool, one policy, and a file of events.
#![allow(clippy::print_stdout)]

use reach_router::{Action, Caller, Risk, Router};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    order_id: String,
    amount: f64,
}

const POLICIES: &str = "
policies:
  - {name: small_refunds, effect: allow, tool: order.refund, conditions: {role: support, amount_lte: 500}}";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let refund = |args: Refund| async move { Ok(json!({"order": args.order_id, "refunded": args.amount})) };
    let router = Router::builder()
        .tool("order.refund", "Refund part or all of a paid order.", Risk::Write, refund)
        .policies_yaml(POLICIES)
        .data_dir("reach-data")
        .event_file("reach-data/events.jsonl") // Open it with `reach replay --file`.
        .build()
        .await?;

    let agent = Caller::new("support-bot", "support");
    // The second call gets the outcome of the first, and runs nothing. The third is denied.
    for (key, amount) in [("first", 120), ("first", 120), ("second", 900)] {
        let action = Action::new("order.refund", json!({"order_id": "SO-7", "amount": amount}));
        let outcome = router.call(&agent, action.with_key(key).in_trace("tr_41c").for_user("u_204")).await;
        println!("{}: {} {:?}", outcome.code, outcome.message, outcome.warnings);
    }
    router.shutdown().await;
    Ok(())
}
