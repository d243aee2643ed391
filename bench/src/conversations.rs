//! Seeded runs of a support agent as frameworks send them: each turn of the model repeats the whole conversation.

use bytes::Bytes;
use opentelemetry_proto::tonic::trace::v1::Span;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::text::Words;
use crate::wire::{otlp_attributes, otlp_request};

const INSTRUCTIONS_BYTES: usize = 6000;
const TURNS: usize = 12;
/// Every other turn asks for a tool.
pub(crate) const SPANS_PER_RUN: usize = TURNS + TURNS / 2;
const RUNS_AT_ONCE: usize = 20;
const SPANS_PER_REQUEST: usize = 100;
const FIRST_START: u64 = 1_767_225_600_000_000_000;

pub(crate) fn trace_id(run: usize) -> [u8; 16] {
    SmallRng::seed_from_u64(run as u64).random()
}

/// The requests that carry so many runs, twenty at a time and turn by turn.
pub(crate) fn bodies(seed: u64, runs: usize) -> Vec<Bytes> {
    let (words, mut random) = (Words::new(seed), SmallRng::seed_from_u64(seed));
    let instructions =
        message("system", json!({"type": "text", "content": words.prose(&mut random, INSTRUCTIONS_BYTES)}));
    let mut bodies = Vec::new();
    for together in Vec::from_iter(0..runs).chunks(RUNS_AT_ONCE) {
        let mut spans = Vec::from_iter(
            together.iter().flat_map(|&run| spans_of(run, &instructions, &words, &mut random)),
        );
        spans.sort_by_key(|span| span.start_time_unix_nano);
        bodies.extend(spans.chunks(SPANS_PER_REQUEST).map(|spans| otlp_request(spans.to_vec())));
    }
    bodies
}

fn message(role: &str, part: Value) -> String {
    json!({"role": role, "parts": [part]}).to_string()
}

fn spans_of(run: usize, instructions: &str, words: &Words, random: &mut SmallRng) -> Vec<Span> {
    let (mut said, mut tags) = (vec![instructions.to_owned()], Vec::new());
    let text = |random: &mut SmallRng, bytes| json!({"type": "text", "content": words.prose(random, bytes)});
    for turn in 0..TURNS {
        let (asks_for_tool, id) = (turn % 2 == 0, format!("call_{:016x}", random.random::<u64>()));
        said.extend(asks_for_tool.then(|| message("user", text(random, 120))));
        let (tool, args) = (
            words.word(200 + turn),
            json!({"reservation_id": format!("R{}", random.random_range(0..100_000))}),
        );
        let call = json!({"type": "tool_call", "id": id, "name": tool, "arguments": args.to_string()});
        let reply = message("assistant", if asks_for_tool { call } else { text(random, 400) });
        tags.push(vec![
            ("gen_ai.operation.name", "chat".into()),
            ("gen_ai.request.model", "model".into()),
            ("gen_ai.input.messages", format!("[{}]", said.join(","))),
            ("gen_ai.output.messages", format!("[{reply}]")),
        ]);
        said.push(reply);
        if asks_for_tool {
            let result = words.rows(random, 700).to_string();
            said.push(message("tool", json!({"type": "tool_call_response", "id": id, "response": result})));
            tags.push(vec![
                ("gen_ai.operation.name", "execute_tool".into()),
                ("gen_ai.tool.name", tool.into()),
                ("gen_ai.tool.call.arguments", args.to_string()),
                ("gen_ai.tool.call.result", result),
            ]);
        }
    }
    let span = |(step, tags): (usize, Vec<(&str, String)>)| {
        let start = FIRST_START + run as u64 * 1_000_000 + step as u64 * 100_000_000;
        Span {
            trace_id: trace_id(run).into(),
            span_id: random.random::<[u8; 8]>().into(),
            name: "span".into(),
            start_time_unix_nano: start,
            end_time_unix_nano: start + 50_000_000,
            attributes: otlp_attributes(tags),
            ..Span::default()
        }
    };
    tags.into_iter().enumerate().map(span).collect()
}
