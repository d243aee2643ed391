//! How long the debugger takes to open a file and to draw a frame: `cargo bench -p reach-tui`.
//!
//! A frame here is a key, the update and the drawing of a 200×50 buffer; writing to a terminal is left out.

#![allow(clippy::unwrap_used, missing_docs)]

use std::sync::Arc;

use criterion::{Criterion, criterion_group, criterion_main};
use crossterm::event::{Event, KeyCode};
use reach_tui::{Debugger, Options, Source, TraceFile};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

fn events(results: impl Iterator<Item = Value>) -> Vec<u8> {
    let event = |(step, result): (usize, Value)| {
        let event = json!({"trace_id": "bench", "tool": format!("shop.tool_{}", step % 17), "agent_id": "bot", "allowed": true,
            "reach_policy": "reads", "time": 1_800_000_000_000 + step as u64 * 40, "duration_ms": step % 37,
            "input_snapshot": {"order_id": format!("SO-{step}"), "page": step % 9}, "output_snapshot": result});
        format!("{event}\n")
    };
    results.enumerate().map(event).collect::<String>().into_bytes()
}

fn order(number: usize) -> Value {
    json!({"id": number, "state": "paid", "note": format!("客户要求退款, ticket {:x}", number * 7919), "items": [{"sku": "KB-1", "qty": number % 5}]})
}

fn open(runtime: &Runtime, bytes: &[u8]) -> Debugger {
    let source = Source::File(Arc::new(TraceFile::read("bench".into(), bytes).unwrap()));
    runtime.block_on(async {
        let mut debugger =
            Debugger::new(source, Options { trace: Some("bench".into()), ..Options::default() });
        debugger.input(Event::Resize(200, 50));
        debugger.settle().await;
        debugger
    })
}

/// Presses the keys in turn, with a frame after each.
fn frames(criterion: &mut Criterion, name: &str, debugger: &mut Debugger, keys: &str) {
    let mut keys = keys.chars().cycle();
    criterion.bench_function(name, |bencher| {
        bencher.iter(|| {
            debugger.input(Event::Key(KeyCode::Char(keys.next().unwrap()).into()));
            debugger.frame()
        });
    });
}

fn debugger(criterion: &mut Criterion) {
    let runtime = Runtime::new().unwrap();
    let file = events((0..10_000).map(order));
    criterion.bench_function("first frame, 10,000 steps", |bencher| {
        bencher.iter_with_large_drop(|| {
            let debugger = open(&runtime, &file);
            (debugger.frame(), debugger)
        })
    });

    let mut long = open(&runtime, &events((0..100_000).map(order)));
    frames(criterion, "frame, 100,000 steps, scrolling", &mut long, &("j".repeat(500) + &"k".repeat(500)));
    frames(criterion, "frame, 100,000 steps, jumping", &mut long, "gG,");

    let rows = json!({"rows": (0..100_000).map(order).collect::<Vec<_>>()});
    let mut large = open(&runtime, &events([rows, json!("word ".repeat(2_000_000))].into_iter()));
    frames(criterion, "frame, selecting a 10 MB result", &mut large, "jk");
}

criterion_group!(benches, debugger);
criterion_main!(benches);
