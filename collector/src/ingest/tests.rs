//! A span reads the same whether or not the collector knows its earlier turns.

use std::collections::HashMap;

use proptest::prelude::*;
use reach_analysis::read::{Sent, otlp_json};
use reach_ledger::{Draft, Sender};
use reach_schemas::{Event, Redactor, Timestamp};
use serde_json::{Value, json};

use super::bases::Bases;
use super::turn::{Prepared, Preparer};

fn sent(number: usize, said: &[Value], has_tools: bool) -> Sent {
    let attribute = |key: &str, text: String| json!({"key": key, "value": {"stringValue": text}});
    let mut attributes = vec![
        attribute("gen_ai.operation.name", "chat".into()),
        attribute(
            "gen_ai.system_instructions",
            json!([{"type": "text", "content": "Be brief. ".repeat(30)}]).to_string(),
        ),
        attribute("gen_ai.input.messages", json!(said).to_string()),
    ];
    attributes.extend(
        has_tools.then(|| attribute("gen_ai.tool.definitions", json!([{"name": "pay"}]).to_string())),
    );
    let span = json!({"traceId": "ab".repeat(16), "spanId": format!("{:016x}", number + 1), "name": "chat", "attributes": attributes});
    let request = json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]});
    otlp_json(request.to_string().as_bytes()).unwrap().sent.remove(0)
}

fn any_message() -> impl Strategy<Value = Value> {
    let text = prop::sample::select(vec![
        "Hello.",
        "é \"]},{\"role\":\"",
        "it is hunter2-long",
        "token=a1b2c3d4e5",
        "",
    ]);
    let arguments = prop::sample::select(vec![
        json!({"id": 1}),
        json!({"password": "hunter2-long"}),
        json!({"role": "user"}),
    ]);
    let role = prop::sample::select(vec!["user", "assistant", "system"]);
    prop_oneof![
        (role, text.clone()).prop_map(|(role, text)| json!({"role": role, "parts": [{"type": "text", "content": text}]})),
        arguments.prop_map(|it| json!({"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "pay", "arguments": it}]})),
        text.prop_map(|it| json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": it}]})),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_turn_reads_the_same_and_has_one_fingerprint_however_it_is_stored(
        turns in prop::collection::vec((prop::collection::vec(any_message(), 0..3), 0..12_usize), 1..8),
    ) {
        let (redactor, bases) = (Redactor::default(), Bases::default());
        let (mut said, mut earlier, mut threads) = (Vec::new(), Vec::new(), HashMap::<(u64, u32), String>::new());
        for (number, (more, chance)) in turns.into_iter().enumerate() {
            said.truncate(if chance == 0 { 1 } else { usize::MAX });
            said.extend(more);
            let store = |earlier| {
                let preparer = Preparer { redactor: &redactor, bases: &bases, earlier, removals: 0 };
                let Prepared { event, turn } = preparer.prepare(sent(number, &said, chance != 1));
                let (messages, base) = turn.unzip();
                (Draft::with_messages(event, Sender::ingesting("app"), messages).place("log", number as u64, Timestamp::UNIX_EPOCH), base)
            };
            let ((alone, _), (mut record, base)) = (store(&[]), store(&earlier));
            prop_assert_eq!(record.fingerprint(), alone.fingerprint());
            if let Some((messages, mut base)) = record.messages.as_mut().zip(base) {
                messages.text.insert_str(0, threads.get(&(messages.thread, messages.position - 1)).map_or("", String::as_str));
                base.place = (messages.thread, messages.position);
                threads.insert(base.place, messages.text.clone());
                earlier.retain(|other| other.place.0 != base.place.0);
                earlier.push(base);
            }
            let mut expected = sent(number, &said, chance != 1).into_event();
            redactor.event(&mut expected);
            prop_assert_eq!(Event { receipt: None, ..record.into_event() }, expected);
        }
    }
}
