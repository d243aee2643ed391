//! Scripted agents. A script stands in for a model: it says something, makes a call, and reacts to the outcome.

use anyhow::{Context, ensure};
use reach_client::Client;
use reach_schemas::approval::{Answer, ApprovalDecision};
use reach_schemas::ids::new_id;
use reach_schemas::keys::{Grant, Permission};
use reach_schemas::{Action, Actor, Code, Json, Outcome, Status};
use serde_json::{Value, json};

use super::guests::Guest;
use super::moved_house;

/// The buyer gives up here by itself, should the loop guard ever let it.
const MAX_RESTOCK_ROUNDS: usize = 30;

/// One run of one agent.
pub(super) struct Run<'a> {
    gateway: &'a Client,
    pub(super) trace_id: String,
    scene: &'static str,
    pub(super) user: &'static str,
}

impl<'a> Run<'a> {
    pub(super) fn new(gateway: &'a Client, scene: &'static str, user: &'static str) -> Self {
        Self { gateway, trace_id: format!("tr_{:.8}", new_id()), scene, user }
    }

    fn action(&self, thought: &str, tool: &str, args: Value) -> Action {
        Action {
            trace_id: Some(self.trace_id.clone()),
            session_id: Some(format!("chat-{}", self.user)),
            scene: Some(self.scene.into()),
            actor: Some(Actor { delegated_by: Some(self.user.into()), ..Actor::default() }),
            idempotency_key: Some(new_id()),
            model_output: (!thought.is_empty()).then(|| thought.into()),
            ..Action::new(tool, args)
        }
    }

    async fn call(&self, thought: &str, tool: &str, args: Value) -> anyhow::Result<Outcome> {
        Ok(self.gateway.call(&self.action(thought, tool, args)).await?)
    }

    /// A call that the script cannot go on without.
    pub(super) async fn read(&self, thought: &str, tool: &str, args: Value) -> anyhow::Result<Value> {
        let outcome = self.call(thought, tool, args).await?;
        ensure!(outcome.status == Status::Success, "the demo's call to {tool} failed: {}", outcome.message);
        outcome.data.as_ref().map(Json::to_value).context("the shop sent no data")
    }
}

/// The ids of the runs that the demo tells of.
pub(super) struct Featured {
    pub(super) wrong_address: String,
    pub(super) denied_refund: String,
}

/// Plays every scene.
pub(super) async fn play(admin: &Client, supervisor: &Client) -> anyhow::Result<Featured> {
    let support =
        admin.with_key(&add_agent_key(admin, "support-bot", Permission::Call, &["support"]).await?)?;
    let buyer = admin.with_key(&add_agent_key(admin, "restock-bot", Permission::Call, &["buyer"]).await?)?;
    let desktop =
        Guest::new(admin.url(), add_agent_key(admin, "mcp-desktop", Permission::Call, &["support"]).await?)?;
    let observed = Guest::new(admin.url(), add_agent_key(admin, "faq-bot", Permission::Ingest, &[]).await?)?;
    tokio::try_join!(
        refund_sent_twice(Run::new(&support, "order_refund", "u_117")),
        refund_in_chinese(Run::new(&support, "order_refund", "u_352")),
        carrier_is_down(Run::new(&support, "order_tracking", "u_118")),
        cancellation(Run::new(&support, "order_cancel", "u_419"), "SO-7788", Some(supervisor)),
        cancellation(Run::new(&support, "order_cancel", "u_420"), "SO-7790", None),
        restock_in_circles(Run::new(&buyer, "restock", "u_ops")),
        requests_in_words(Run::new(&buyer, "stock_by_intent", "u_ops2")),
        desktop.help_over_mcp(),
        observed.report_over_otlp(),
    )?;
    let denied_refund = refund_over_the_limit(Run::new(&support, "order_refund", "u_204")).await?;
    let host = admin.with_key(&add_agent_key(admin, "support-host", Permission::Ingest, &[]).await?)?;
    let evaluation = admin.with_key(&add_agent_key(admin, "nightly-eval", Permission::Ingest, &[]).await?)?;
    let keys = moved_house::Keys { agent: &support, host: &host, evaluation: &evaluation };
    Ok(Featured { wrong_address: moved_house::play(&keys).await?, denied_refund })
}

/// Returns the new agent's key.
async fn add_agent_key(
    admin: &Client,
    name: &str,
    can: Permission,
    roles: &[&str],
) -> anyhow::Result<String> {
    let roles = roles.iter().copied().map(String::from).collect();
    Ok(admin.add_key(&Grant { name: name.into(), can: vec![can], roles, ..Grant::default() }).await?.key)
}

/// A clean run. The agent misspells an argument and repeats a write, and the router mends both.
async fn refund_sent_twice(run: Run<'_>) -> anyhow::Result<()> {
    let order = run
        .read("The lamp arrived cracked. I'll look up the order.", "order.get", json!({"orderId": "SO-7702"}))
        .await?;
    let args = json!({"order_id": "SO-7702", "amount": order["total"], "reason": "arrived cracked"});
    let refund =
        run.action("It is paid for and small enough, so I'll refund it in full.", "order.refund", args);
    let _ = run.gateway.call(&refund).await?;
    let _ = run
        .gateway
        .call(&Action { model_output: Some("I'll send it again, to be sure.".into()), ..refund })
        .await?;
    let text = format!("I have refunded {} for your lamp.", order["total"]);
    run.read("Now I'll tell the customer.", "chat.reply", json!({"text": text})).await.map(drop)
}

async fn refund_in_chinese(run: Run<'_>) -> anyhow::Result<()> {
    let order = run
        .read("用户说：水壶漏水，请帮我申请退款。先查订单。", "order.get", json!({"order_id": "SO-7731"}))
        .await?;
    let args = json!({"order_id": "SO-7731", "amount": order["total"], "reason": "水壶漏水"});
    let refund = run.read("金额不大，可以直接全额退款。", "order.refund", args).await?;
    let text = format!("已为您退款 {} 元。", refund["refunded"]);
    run.read("告知用户结果。", "chat.reply", json!({"text": text})).await.map(drop)
}

async fn refund_over_the_limit(run: Run<'_>) -> anyhow::Result<String> {
    let thought =
        "The espresso machine leaks, and the customer wants their money back. I'll look up the order.";
    let order = run.read(thought, "order.get", json!({"order_id": "SO-7745"})).await?;
    let args = json!({"order_id": "SO-7745", "amount": order["total"], "reason": "leaks from the base"});
    let refund =
        run.call("The order is theirs and is paid for. I'll refund all of it.", "order.refund", args).await?;
    let (thought, text) = match refund.status {
        Status::Success => ("That worked.", "Your refund is on its way."),
        _ => ("The refund was refused, so I'll apologise.", "I'm sorry, I cannot refund this order."),
    };
    run.read(thought, "chat.reply", json!({"text": text})).await?;
    Ok(run.trace_id)
}

async fn carrier_is_down(run: Run<'_>) -> anyhow::Result<()> {
    let order =
        run.read("They ask where their bookshelf is.", "order.get", json!({"order_id": "SO-7760"})).await?;
    run.call("I'll ask the carrier.", "shipping.track", json!({"parcel_id": order["parcel_id"]}))
        .await
        .map(drop)
}

/// Without a supervisor, the request is left for the person at the debugger to decide.
async fn cancellation(run: Run<'_>, order_id: &str, supervisor: Option<&Client>) -> anyhow::Result<()> {
    run.read(
        "They have changed their mind. I'll check the order.",
        "order.get",
        json!({"order_id": order_id}),
    )
    .await?;
    let asked = run
        .call("It has not shipped, so I'll cancel it.", "order.cancel", json!({"order_id": order_id}))
        .await?;
    if let Some(supervisor) = supervisor {
        let yes = ApprovalDecision {
            decision: Answer::Approve,
            reason: Some("Not shipped yet.".into()),
            extend: false,
            any: Vec::new(),
        };
        let _ = supervisor.decide_approval(&asked.action_id, &yes).await?;
    }
    Ok(())
}

async fn restock_in_circles(run: Run<'_>) -> anyhow::Result<()> {
    for _ in 0..MAX_RESTOCK_ROUNDS {
        let stock = run.call("先查一下电热水壶的库存。", "stock.check", json!({"sku": "KT-200"})).await?;
        if stock.code == Code::LoopDetected {
            break;
        }
        let order = json!({"sku": "KT-200", "quantity": 50});
        if run.call("库存低于下限，再采购 50 台。", "purchase.create", order).await?.code
            == Code::LoopDetected
        {
            break;
        }
    }
    Ok(())
}

/// Words alone run a read. For a write they only bring candidates, and the agent has to name one.
async fn requests_in_words(run: Run<'_>) -> anyhow::Result<()> {
    let ask = async |words: &str, args: &Value| {
        let named = run.action("I don't know the tool's name, so I'll say what I need.", "", args.clone());
        run.gateway.call(&Action { tool: None, intent: Some(words.into()), ..named }).await
    };
    let _ = ask("How many units are in the warehouse?", &json!({"sku": "DL-110"})).await?;
    let order = json!({"sku": "DL-110", "quantity": 20});
    let offer = ask("Get more from the supplier", &order).await?.data.unwrap_or_default().to_value();
    let tool = offer["candidates"][0]["tool"].as_str().context("the router offered no tool")?;
    run.read("Nothing ran, but the first candidate is what I meant.", tool, order).await.map(drop)
}
