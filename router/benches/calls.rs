//! A whole call to a tool that does nothing, with redaction, the explanation, the spool and SQLite all on.

#![allow(missing_docs, clippy::unwrap_used)]

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use reach_router::{Action, Caller, Code, Risk, Router, Sink, SinkError};
use reach_schemas::api::IngestReply;
use reach_schemas::ids::new_id;
use serde_json::json;

const POLICIES: &str = "
policies:
  - {name: small, effect: allow, namespace: order, scene: refunds, conditions: {role: support, amount_lte: 500}}";
/// Calls in a trace, so that the loop guard is at work as in a real run.
const TRACE_LENGTH: u64 = 20;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    order_id: String,
    amount: u64,
}

/// Stands for a collector on another machine.
struct Elsewhere;

#[async_trait]
impl Sink for Elsewhere {
    async fn send(&self, _: Bytes) -> Result<IngestReply, SinkError> {
        Ok(IngestReply::default())
    }
}

/// The time that `callers` tasks take to make `count` calls between them.
async fn time(router: &Router, tool: &'static str, callers: u64, count: u64) -> Duration {
    let began = Instant::now();
    let mut tasks = tokio::task::JoinSet::new();
    for caller in 0..callers {
        let router = router.clone();
        tasks.spawn(async move {
            let (agent, mut trace) = (Caller::new("bot", "support"), new_id());
            for (step, call) in (1..).zip((caller..count).step_by(callers as usize)) {
                let action =
                    Action::new(tool, json!({"order_id": format!("SO-{call}"), "amount": call % 500}));
                let mut action = action.in_trace(&trace).in_scene("refunds").for_user("u_204");
                action.idempotency_key = (tool == "order.refund").then(new_id);
                assert_eq!(router.call(&agent, action).await.code, Code::Ok);
                if step % TRACE_LENGTH == 0 {
                    trace = new_id();
                }
            }
        });
    }
    tasks.join_all().await;
    began.elapsed()
}

fn calls(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    // Beside the build, since the temporary folder may be in memory, where fsync costs nothing.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let nothing = |order: Order| async move { Ok((order.order_id, order.amount)) };
    let builder = Router::builder().tool("order.get", "", Risk::Read, nothing).tool(
        "order.refund",
        "",
        Risk::Write,
        nothing,
    );
    let builder = builder.policies_yaml(POLICIES).data_dir(folder.path()).sink(Arc::new(Elsewhere));
    let router = runtime.block_on(builder.build()).unwrap();

    let mut group = criterion.benchmark_group("call");
    group.throughput(Throughput::Elements(1));
    for (name, tool, callers) in
        [("read", "order.get", 1), ("write/1", "order.refund", 1), ("write/64", "order.refund", 64)]
    {
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|count| runtime.block_on(time(&router, tool, callers, count)));
        });
    }
    group.finish();
    runtime.block_on(router.shutdown());
}

criterion_group!(benches, calls);
criterion_main!(benches);
