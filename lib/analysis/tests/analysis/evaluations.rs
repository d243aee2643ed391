//! ATIF trajectories and Inspect's logs.

use reach_analysis::chain;
use serde_json::{Value, json};

use crate::histories::outline;
use crate::{read_clean, second};

#[test]
fn a_trajectorys_results_find_their_calls_and_its_sub_agents_their_parent() {
    let call = |id: &str| json!({"tool_call_id": id, "function_name": id, "arguments": {}});
    let inner = json!({"trajectory_id": "t2", "agent": {"name": "helper", "model_name": "small"},
        "steps": [{"source": "agent", "message": "Done", "metrics": {"prompt_tokens": 5, "cost_usd": 0.25}}]});
    let chain = chain(read_clean(json!({
        "schema_version": "ATIF-v1.7", "agent": {"name": "main", "model_name": "m"}, "final_metrics": {},
        "subagent_trajectories": [inner],
        "steps": [
            {"step_id": 1, "source": "user", "message": "Go"},
            {"step_id": 2, "source": "agent", "message": "", "tool_calls": [call("cd"), call("make"), call("ask")],
                "metrics": {"prompt_tokens": 10, "completion_tokens": 1, "cost_usd": 0.5},
                "observation": {"results": [
                    {"source_call_id": "ask", "subagent_trajectory_ref": [{"trajectory_id": "t2"}]},
                    {"content": "Error: no rule"},
                ]}},
            {"step_id": 3, "source": "agent", "tool_calls": [call("finish")], "metrics": {"cost_usd": 0}},
        ],
    }).to_string()));
    assert_eq!(
        (&*outline(&chain), chain.tokens, chain.cost_usd),
        ("m cd make! ask .helper ..small m finish", 16, Some(0.75))
    );
}

fn sample() -> Value {
    let reply = json!({"id": "a", "role": "assistant", "content": "attachment://words",
        "tool_calls": [{"id": "c", "function": "ask", "arguments": {}}]});
    let turn = |at: i64, span: &str, message: &Value| {
        json!({"event": "model", "span_id": span, "timestamp": second(at), "completed": second(at + 1),
            "output": {"model": "m", "choices": [{"message": message}], "usage": {"input_tokens": 10}}})
    };
    json!({
        "id": 7, "epoch": 1, "target": "", "scores": {"match": {"value": "C"}}, "attachments": {"words": "Long words"},
        "messages": [{"role": "user", "content": "Go"}, reply,
            {"role": "tool", "tool_call_id": "c", "content": "", "error": {"type": "timeout", "message": "too slow"}}],
        "events": [
            turn(0, "top", &reply),
            {"event": "span_begin", "id": "tool", "type": "tool", "name": "ask"},
            {"event": "tool", "id": "c", "completed": second(5)},
            {"event": "span_begin", "id": "agent", "parent_id": "tool", "type": "agent", "name": "helper"},
            turn(2, "agent", &json!({"id": "b", "role": "assistant", "content": "Inner"})),
        ],
    })
}

#[test]
fn an_inspect_sample_is_a_trace_with_its_verdict_times_and_sub_agents() {
    let chain = chain(read_clean(json!({"eval": {"task": "shop"}, "samples": [sample()]}).to_string()));
    assert_eq!((&*outline(&chain), chain.tokens), ("m ask! .helper ..m", 20));
    let (turn, call) = (&chain.steps[0], &chain.steps[1]);
    assert_eq!((chain.task.as_deref(), chain.passed()), (Some("7"), Some(true)));
    assert_eq!(turn.model_output.as_deref(), Some("Long words"));
    assert_eq!((call.error.as_deref(), call.duration_ms), (Some("too slow"), Some(4000.0)));
}

#[cfg(feature = "archives")]
#[test]
fn an_eval_file_reads_as_its_json_does_and_any_other_zip_is_refused() {
    use std::io::{Cursor, Write};

    let zip = |files: &[(&str, &Value)]| {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, content) in files {
            zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(content.to_string().as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    };
    let (header, sample) = (json!({"eval": {"task": "shop"}}), sample());
    let log = crate::with(header.clone(), json!({"samples": [sample]})).to_string();
    assert_eq!(
        read_clean(zip(&[("samples/7_epoch_1.json", &sample), ("header.json", &header)])),
        read_clean(&log)
    );
    assert_eq!(read_clean(zstd::encode_all(log.as_bytes(), 1).unwrap()), read_clean(&log));
    assert!(crate::read_all(zip(&[("a.json", &sample)])).1[0].to_string().contains("unpack it first"));
}
