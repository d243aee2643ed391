//! Reading files, building chains, and the loop guard's cost for one call.

use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput};
use reach_analysis::loops::{Call, Detector, Reply};
use reach_analysis::read;
use reach_schemas::Event;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

const WORDS: [&str; 8] = ["the", "order", "was", "shipped", "to", "warehouse", "customer", "refund"];
const READ_COUNT: u64 = 10_000;

/// About 700 bytes that differ for each seed.
fn prose(seed: u64) -> String {
    let word = |place: u64| match xxh3_64(&(seed * 128 + place).to_le_bytes()) as usize {
        random if random.is_multiple_of(16) => format!("SO-{}", random % 100_000),
        random => WORDS[(random >> 8) % WORDS.len()].into(),
    };
    (0..100).map(word).collect::<Vec<_>>().join(" ")
}

fn event(number: u64) -> Value {
    json!({
        "trace_id": "bench", "event_id": number, "tool": format!("tool{}", number % 7), "agent_id": "bot",
        "time": 1_800_000_000_000 + number * 50, "duration_ms": 20, "allowed": true,
        "status": if number.is_multiple_of(50) { "error" } else { "success" },
        "input_snapshot": {"order_id": number}, "output_snapshot": {"note": prose(number)},
    })
}

fn otlp_request(number: u64) -> Value {
    let text = |key: &str, text: String| json!({"key": key, "value": {"stringValue": text}});
    let attributes = [
        text("gen_ai.tool.name", "order.get".into()),
        text("gen_ai.tool.call.arguments", json!({"order_id": number}).to_string()),
        text("gen_ai.tool.call.result", prose(number)),
    ];
    let span = json!({"traceId": "1", "spanId": format!("{:016x}", number + 1), "attributes": attributes});
    json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
}

fn lines(count: u64, record: fn(u64) -> Value) -> String {
    (0..count).map(|number| format!("{}\n", record(number))).collect()
}

fn reading(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("read");
    group.throughput(Throughput::Elements(READ_COUNT));
    for (name, file) in [("events", lines(READ_COUNT, event)), ("otlp_json", lines(READ_COUNT, otlp_request))]
    {
        group
            .bench_function(name, |bencher| bencher.iter(|| read::events(file.as_bytes()).flatten().count()));
    }
}

fn chains(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("chain");
    for count in [10, 10_000, 100_000] {
        let events: Vec<Event> = read::events(lines(count, event).as_bytes()).flatten().collect();
        group.throughput(Throughput::Elements(count)).sample_size(10);
        group.bench_function(BenchmarkId::from_parameter(count), |bencher| {
            bencher.iter_batched(|| events.clone(), reach_analysis::chain, BatchSize::LargeInput);
        });
    }
}

fn guard(criterion: &mut Criterion) {
    let arguments: Vec<String> = (0..1000).map(|number| json!({"order_id": number}).to_string()).collect();
    let mut next = arguments.iter().map(String::as_str).cycle();
    let mut detector = Detector::default();
    criterion.bench_function("guard/one_call", |bencher| {
        bencher.iter(|| {
            let call = Call::new("order.get", next.next()).by("bot");
            black_box(detector.check(&call, None));
            detector.record(&call, Reply::new(Some(r#"{"status":"paid","amount":120}"#), false), None)
        });
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    reading(&mut criterion);
    chains(&mut criterion);
    guard(&mut criterion);
    criterion.final_summary();
}
