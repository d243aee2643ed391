//! Coding agents' histories.

use std::fs::{self, File};
use std::path::Path;

use proptest::prelude::*;
use reach_analysis::read::Reader;
use reach_analysis::{chain, chains};
use reach_schemas::{Chain, Event, Status, Step, StepKind, Timestamp};
use serde_json::{Value, json};

use crate::{read_all, read_clean, second, seeded, with};

const SESSION: &str = "00000000-0000-4000-8000-00000000000a";
const RESUMED: &str = "00000000-0000-4000-8000-000000000001";

fn text(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// Each step as its tool, after a dot for each step above it, and before a mark if it is pending or failed.
pub(crate) fn outline(chain: &Chain) -> String {
    let describe = |step: &Step| {
        let depth = std::iter::successors(step.parent, |parent| chain.steps[*parent].parent).count();
        let mark = match step.status {
            Status::Success => "",
            Status::Pending => "?",
            Status::Error => "!",
        };
        format!("{}{}{mark}", ".".repeat(depth), step.tool)
    };
    chain.steps.iter().map(describe).collect::<Vec<_>>().join(" ")
}

pub(crate) fn read_path(path: &Path) -> (Vec<Chain>, Vec<String>) {
    let (mut reader, mut events) = (Reader::default(), Vec::new());
    for input in reader.inputs(path).unwrap() {
        events.extend(reader.events(&input, File::open(&input.path).unwrap()).map(Result::unwrap));
    }
    (chains(events), reader.notes())
}

fn read_files(files: &[(&str, String)]) -> (Vec<Chain>, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    read_path(folder.path())
}

fn claude(number: i64, role: &str, content: Value) -> Value {
    json!({"type": role, "uuid": format!("{number:036}"), "parentUuid": format!("{:036}", number - 1),
        "sessionId": SESSION, "timestamp": second(number), "message": {"role": role, "content": content}})
}

fn claude_reply(number: i64, id: &str, block: Value) -> Value {
    let mut line = claude(number, "assistant", json!([block]));
    let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 99, "output_tokens": number});
    line["message"] = with(line["message"].take(), json!({"id": id, "model": "m", "usage": usage}));
    line
}

fn claude_call(number: i64, reply: &str, id: &str, tool: &str) -> Value {
    claude_reply(
        number,
        reply,
        json!({"type": "tool_use", "id": id, "name": tool, "input": {"prompt": "Look"}}),
    )
}

fn claude_result(number: i64, id: &str, result: &str) -> Value {
    claude(number, "user", json!([{"type": "tool_result", "tool_use_id": id, "content": result}]))
}

fn claude_sub_agent(marks: Value) -> Vec<Value> {
    let lines = [
        with(claude(4, "user", json!("Look")), json!({"parentUuid": null})),
        claude_call(5, "inner", "grep", "Grep"),
        claude_result(6, "grep", "found"),
    ];
    lines.map(|line| with(line, marks.clone())).into()
}

/// A history whose `Task` call has `between` as its lines.
fn claude_history(between: Vec<Value>) -> Vec<Value> {
    let start = [
        json!({"type": "permission-mode", "sessionId": SESSION}),
        claude(1, "user", json!("Find it")),
        claude_reply(2, "a", json!({"type": "text", "text": "On it"})),
        claude_call(3, "a", "task", "Task"),
    ];
    let end =
        [claude_result(7, "task", "done"), claude_reply(8, "b", json!({"type": "text", "text": "Found"}))];
    start.into_iter().chain(between).chain(end).collect()
}

fn as_progress(inner: Value) -> Value {
    let uuid = format!("p{}", inner["timestamp"]);
    json!({"type": "progress", "parentUuid": null, "uuid": uuid, "sessionId": SESSION, "parentToolUseID": "task",
        "data": {"type": "agent_progress", "agentId": "x1", "message": inner}})
}

#[test]
fn claude_codes_sub_agents_lie_under_their_call_however_they_were_written() {
    let inline = claude_history(claude_sub_agent(json!({"isSidechain": true})));
    let progress = claude_history(claude_sub_agent(json!({})).into_iter().map(as_progress).collect());
    let own_file = (
        "s/subagents/agent-x1.jsonl",
        text(&claude_sub_agent(json!({"isSidechain": true, "agentId": "x1"}))),
    );
    for files in [
        vec![("s.jsonl", text(&inline))],
        vec![("s.jsonl", text(&progress))],
        vec![("s.jsonl", text(&claude_history(vec![]))), own_file.clone()],
        vec![("s.jsonl", text(&progress)), own_file.clone()],
    ] {
        let (chains, notes) = read_files(&files);
        let [chain] = chains.try_into().unwrap();
        assert_eq!((&*outline(&chain), notes), ("m Task .sub-agent ..m ..Grep m", vec![]));
        assert_eq!((chain.tokens, chain.session_id.as_deref()), (103 + 105 + 108, Some(SESSION)));
        assert_eq!((chain.steps[1].time, chain.steps[1].duration_ms), (Some(second(3)), Some(4000.0)));
        assert!(chain.steps.iter().all(|step| step.warnings.is_empty() && !step.parallel));
    }
}

#[test]
fn what_is_not_read_is_counted_and_is_no_error() {
    let mut lines =
        claude_history(vec![json!({"type": "hologram"}), claude_reply(4, "a", json!({"type": "smell"}))]);
    lines[6]["toolUseResult"] = json!({"agentId": "elsewhere"});
    let history = format!("{{\"type\": \"hologram\"}}\n{}{{\"type\": \"us", text(&lines));
    let (chains, notes) = read_files(&[("s.jsonl", history), ("notes.md", "# Notes\nText\n".into())]);
    assert_eq!(outline(&chains[0]), "m Task smell m");
    assert_eq!(
        notes,
        [
            "passed over 3 records: a last line that is cut short or still being written, unknown type `hologram` (2)",
            "passed over 1 file that holds no run: notes.md",
            "1 sub-agent is in files that were not given; name the folder that holds the history to include them",
        ]
    );
}

#[test]
fn a_resumed_or_rewound_conversation_doubles_nothing_and_loses_no_call() {
    let first = claude_history(vec![]);
    let rewound = [
        with(claude(9, "user", json!("No, this")), json!({"parentUuid": null})),
        claude_call(10, "c", "ls", "Bash"),
    ];
    let resumed = [first.clone(), rewound.into()].concat();
    assert_eq!(outline(&chain(read_clean(text(&first) + &text(&resumed)))), "m Task m m Bash?");

    let renamed = text(&resumed).replace(SESSION, RESUMED);
    let (chains, _) = read_files(&[("1.jsonl", text(&first)), ("2.jsonl", renamed)]);
    assert_eq!(chains.iter().map(outline).collect::<Vec<_>>(), ["m Task m", "m Bash?"]);
}

#[test]
fn only_the_users_own_message_ends_a_loop() {
    let has_loop = |said: Value| {
        let round = |round: i64| {
            let (at, id) = (round * 3, round.to_string());
            [
                claude(at, "user", said.clone()),
                claude_call(at + 1, &id, &id, "Bash"),
                claude_result(at + 2, &id, "same"),
            ]
        };
        !chain(read_clean(text(&(1..9).flat_map(round).collect::<Vec<_>>()))).loops.is_empty()
    };
    let reminder = json!({"type": "text", "text": "<system-reminder>Keep going</system-reminder>"});
    assert!(has_loop(json!([reminder])) && !has_loop(json!([reminder, {"type": "text", "text": "Try now"}])));
}

fn codex(number: i64, kind: &str, payload: Value) -> Value {
    json!({"timestamp": second(number), "type": kind, "payload": payload})
}

fn codex_call(number: i64, id: &str, tool: &str) -> Value {
    codex(
        number,
        "response_item",
        json!({"type": "function_call", "call_id": id, "name": tool, "arguments": "{}"}),
    )
}

fn codex_result(number: i64, id: &str, output: &str) -> Value {
    codex(number, "response_item", json!({"type": "function_call_output", "call_id": id, "output": output}))
}

fn codex_count(number: i64, total: i64) -> Value {
    let info =
        json!({"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": 10}});
    codex(number, "event_msg", json!({"type": "token_count", "info": info}))
}

#[test]
fn codex_counts_each_reply_once_and_a_forked_sub_agent_copies_nothing() {
    let parent = vec![
        codex(0, "session_meta", json!({"id": "main"})),
        codex(0, "turn_context", json!({"model": "m"})),
        codex(1, "response_item", json!({"type": "message", "role": "user", "content": "Go"})),
        codex(1, "event_msg", json!({"type": "user_message", "message": "Go"})),
        codex_count(2, 10),
        codex_call(2, "1", "shell"),
        codex_count(2, 10),
        codex_result(3, "1", "Process exited with code 2"),
        codex_call(4, "2", "spawn_agent"),
        codex_count(4, 7),
        codex_result(5, "2", r#"{"agent_id": "child"}"#),
    ];
    let header = json!({"id": "child", "forked_from_id": "main", "agent_role": "explorer",
        "source": {"subagent": {"thread_spawn": {"parent_thread_id": "main"}}}});
    let failure = json!({"type": "mcp_tool_call_end", "call_id": "3", "result": {"Err": "no"}});
    let own = vec![
        codex_call(6, "3", "ask"),
        codex_count(6, 17),
        codex(7, "event_msg", failure),
        codex_result(7, "3", "no"),
    ];
    let child = [vec![codex(5, "session_meta", header)], parent.clone(), own].concat();
    let (chains, notes) =
        read_files(&[("rollout-1.jsonl", text(&parent)), ("rollout-2.jsonl", text(&child))]);
    assert_eq!(
        (&*outline(&chains[0]), chains[0].tokens, notes),
        ("m shell! m spawn_agent .explorer ..m ..ask!", 30, vec![])
    );
}

#[test]
fn a_codex_thread_that_was_resumed_into_a_new_file_repeats_nothing() {
    let first =
        [codex(0, "session_meta", json!({"id": "old"})), codex_call(1, "1", "first"), codex_count(1, 10)];
    let header = [codex(2, "session_meta", json!({"id": "new"}))];
    let resumed = [&header[..], &first, &[codex_call(3, "2", "second"), codex_count(3, 20)]].concat();
    let (chains, _) = read_files(&[("rollout-1.jsonl", text(&first)), ("rollout-2.jsonl", text(&resumed))]);
    let seen: Vec<_> = chains.iter().map(|chain| (outline(chain), chain.tokens)).collect();
    assert_eq!(seen, [("assistant first?".into(), 10), ("assistant second?".into(), 10)]);
}

#[test]
fn codexs_changing_durations_and_chunk_ids_hide_no_loop() {
    let outputs: [fn(i64) -> String; 2] = [
        |round| json!({"output": "no", "metadata": {"exit_code": 0, "duration_seconds": round}}).to_string(),
        |round| {
            format!(
                "Chunk ID: a{round}f\nWall time: 0.{round} seconds\nProcess exited with code 0\nOutput:\n"
            )
        },
    ];
    for output in outputs {
        let lines = (0..8)
            .flat_map(|round| [codex_call(round, "c", "shell"), codex_result(round, "c", &output(round))]);
        assert_eq!(chain(read_clean(text(&lines.collect::<Vec<_>>()))).loops.len(), 1, "{}", output(0));
    }
}

#[test]
fn codexs_first_rollouts_and_its_exec_stream_open() {
    let bare = [
        json!({"id": "old", "timestamp": second(0), "instructions": null}),
        json!({"record_type": "state"}),
        codex_call(1, "1", "shell")["payload"].take(),
    ];
    assert_eq!(outline(&chain(read_clean(text(&bare)))), "assistant shell?");

    let command =
        json!({"id": "item_0", "type": "command_execution", "command": "make", "status": "in_progress"});
    let asked =
        json!({"id": "item_1", "type": "mcp_tool_call", "tool": "ask", "arguments": {"q": 1}, "result": {}});
    let chain = chain(read_clean(text(&[
        json!({"type": "thread.started", "thread_id": "t"}),
        json!({"type": "item.started", "item": command}),
        json!({"type": "item.completed", "item": with(command.clone(), json!({"exit_code": 2, "status": "failed"}))}),
        json!({"type": "item.completed", "item": asked}),
        json!({"type": "turn.completed", "usage": {"input_tokens": 7, "output_tokens": 2}}),
    ])));
    assert_eq!((&*outline(&chain), chain.tokens), ("assistant command_execution! assistant ask", 9));
    assert_eq!(chain.steps[1].args.as_ref().unwrap().get(), r#"{"command":"make"}"#);
}

fn gemini_call(id: &str, status: &str, output: &str) -> Value {
    json!({"id": id, "name": id, "args": {}, "status": status,
        "result": [{"functionResponse": {"id": id, "response": {"output": output}}}]})
}

fn gemini_reply(number: i64, calls: &[Value]) -> Value {
    json!({"id": number, "type": "gemini", "timestamp": second(number), "model": "m", "content": "", "toolCalls": calls,
        "tokens": {"input": 10, "output": 2, "thoughts": 3, "total": 15}})
}

#[test]
fn geminis_last_version_counts_but_a_rewind_or_a_rewrite_loses_no_result() {
    let header = json!({"sessionId": SESSION, "projectHash": "p"});
    let delegate = with(gemini_call("ask", "success", "whole"), json!({"agentId": "child"}));
    let lines = [
        header.clone(),
        json!({"id": "u", "type": "user", "timestamp": second(1), "content": [{"text": "Go"}]}),
        gemini_reply(2, &[]),
        gemini_reply(2, &[delegate.clone(), gemini_call("rm", "cancelled", "")]),
        json!({"$set": {"messages": [gemini_reply(2, &[gemini_call("ask", "success", "masked")])]}}),
        json!({"$rewindTo": "u"}),
    ];
    let child = [json!({"sessionId": "child", "projectHash": "p", "kind": "subagent"}), gemini_reply(3, &[])];
    let (chains, _) =
        read_files(&[("session.jsonl", text(&lines)), (&format!("{SESSION}/child.jsonl"), text(&child))]);
    assert_eq!((&*outline(&chains[0]), chains[0].tokens), ("m ask .sub-agent ..m rm! rewind", 30));
    assert_eq!(chains[0].steps[1].result.as_ref().unwrap().get(), "\"whole\"");

    let whole = with(header, json!({"messages": [lines[1], lines[3]]}));
    assert_eq!(outline(&chain(read_clean(format!("{whole:#}")))), "m ask rm!");
}

#[cfg(unix)]
#[test]
fn a_gemini_history_opens_without_its_header() {
    let prompt = json!({"id": "u", "type": "user", "timestamp": second(0), "content": [{"text": "Go"}]});
    let lines = text(&[prompt, gemini_reply(1, &[gemini_call("ls", "success", "a")])]);
    assert_eq!(outline(&chain(read_clean(&lines))), "m ls");
    let (events, errors) = read_all(format!("Hash\": \"p\"}}\n{lines}"));
    assert_eq!((&*outline(&chain(events)), errors.len()), ("m ls", 1));
}

#[test]
fn claude_codes_result_lines_give_the_runs_error_tokens_and_cost() {
    let result = |subtype: &str, cost: f64, written: u32| {
        json!({"type": "result", "subtype": subtype, "session_id": SESSION, "total_cost_usd": cost,
            "usage": {"input_tokens": 100, "output_tokens": 50}, "modelUsage": {"m": {"outputTokens": written}}})
    };
    let reply =
        |number: i64| claude_reply(number, &number.to_string(), json!({"type": "text", "text": "So"}));
    let seen = |lines: &[Value]| {
        let chain = chain(read_clean(text(lines)));
        (outline(&chain), chain.tokens, chain.cost_usd)
    };
    assert_eq!(seen(&[result("success", 0.25, 50)]), ("result".into(), 150, Some(0.25)));
    // The second gives running totals, or else is that of another process.
    for (written, cost) in [(100, 0.75), (50, 1.0)] {
        let lines =
            [reply(1), result("success", 0.25, 50), reply(2), result("error_max_turns", 0.75, written)];
        assert_eq!(seen(&lines), ("m result m result!".into(), 300, Some(cost)));
    }
}

#[test]
fn a_resumed_copy_counts_once_though_its_ids_are_no_uuids() {
    let first = text(&claude_history(vec![])).replace(&"0".repeat(30), "");
    let (chains, _) = read_files(&[("1.jsonl", first.clone()), ("2.jsonl", first.replace(SESSION, RESUMED))]);
    assert_eq!(chains.iter().map(outline).collect::<Vec<_>>(), ["m Task m"]);
}

#[test]
fn a_codex_rollout_that_is_read_again_in_any_company_stays_as_it_was() {
    let header = |id: &str| codex(0, "session_meta", json!({"id": id}));
    let turn = |at: i64| {
        [codex_call(at, &at.to_string(), "ls"), codex_count(at, at), codex_result(at, &at.to_string(), "a")]
    };
    let parent = text(&[header("old")]) + &text(&turn(1));
    assert_eq!(chain(read_clean(parent.repeat(2))), chain(read_clean(&parent)));

    let prompt = codex(2, "response_item", json!({"role": "user", "content": "More"}));
    let fork = text(&[header("new")]) + &parent + &text(&[prompt]) + &text(&turn(3));
    let (mut reader, mut events) = (Reader::default(), read_clean(&fork));
    for file in [&parent, &fork] {
        events.extend(reader.events(&Default::default(), file.as_bytes()).map(Result::unwrap));
    }
    assert_eq!(chains(events)[0], chain(read_clean(&fork)));
}

#[test]
fn a_link_out_of_a_folder_is_not_followed() {
    let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(outside.path().join("s.jsonl"), text(&claude_history(vec![]))).unwrap();
    std::os::unix::fs::symlink(outside.path(), inside.path().join("folder")).unwrap();
    std::os::unix::fs::symlink(outside.path().join("s.jsonl"), inside.path().join("file")).unwrap();
    let (chains, notes) = read_path(inside.path());
    assert!(chains.is_empty() && notes[0].starts_with("passed over 2 files"), "{notes:?}");
}

/// Histories of each agent, in which a move is a kind of line and a small number that serves as its id.
fn generated(moves: &[(u8, u8)]) -> [Vec<Value>; 4] {
    let mut histories = [
        vec![],
        vec![codex(0, "session_meta", json!({"id": "s"}))],
        vec![json!({"sessionId": "s", "projectHash": "p"})],
        vec![json!({"type": "thread.started", "thread_id": "s"})],
    ];
    let (mut reply, mut calls) = (0, Vec::new());
    for (at, &(kind, id)) in (1..).zip(moves) {
        let (id, result) = (id.to_string(), format!("result {at}"));
        let item = |stage: &str, item: Value| json!({"type": format!("item.{stage}"), "item": with(item, json!({"id": id}))});
        if kind < 2 {
            (reply, calls) = (at, Vec::new());
        }
        let lines = match kind {
            0 => [
                claude(at, "user", json!("Go")),
                codex(at, "response_item", json!({"role": "user", "content": "Go"})),
                json!({"id": format!("u{at}"), "type": "user", "timestamp": second(at), "content": "Go"}),
                json!({"type": "turn.started"}),
            ],
            1 => [
                claude_reply(at, &reply.to_string(), json!({"type": "text", "text": "So"})),
                codex_count(at, at),
                gemini_reply(reply, &calls),
                item("completed", json!({"type": "agent_message", "text": "So"})),
            ],
            2 => {
                calls.push(gemini_call(&format!("{at}"), "executing", ""));
                [
                    claude_call(at, &reply.to_string(), &id, "Task"),
                    codex_call(at, &id, "shell"),
                    gemini_reply(reply, &calls),
                    item("started", json!({"type": "command_execution", "command": "ls"})),
                ]
            }
            3 => {
                calls
                    .iter_mut()
                    .for_each(|call| *call = gemini_call(call["id"].as_str().unwrap(), "success", &result));
                [
                    claude_result(at, &id, &result),
                    codex_result(at, &id, &result),
                    gemini_reply(reply, &calls),
                    item("completed", json!({"type": "command_execution", "command": "ls", "exit_code": 0})),
                ]
            }
            _ => [
                with(
                    claude_sub_agent(json!({}))[at as usize % 3].take(),
                    json!({"isSidechain": true, "agentId": id, "uuid": at.to_string()}),
                ),
                codex(at, "event_msg", json!({"type": "turn_aborted"})),
                json!({"$set": {"lastUpdated": Timestamp::UNIX_EPOCH}}),
                json!({"type": "turn.completed", "usage": {"input_tokens": at}}),
            ],
        };
        histories.iter_mut().zip(lines).for_each(|(history, line)| history.push(line));
    }
    histories
}

/// Each step with its parent's id. A message that is still unanswered has no time, so where it stands may differ.
fn steps_of(events: Vec<Event>) -> Vec<(Option<String>, Step)> {
    let steps = chain(events).steps;
    let without_places = |step: &Step| {
        let parent = step.parent.and_then(|parent| steps[parent].id.clone());
        (parent, Step { index: 0, parent: None, turn: None, ..step.clone() })
    };
    let mut steps: Vec<_> = steps.iter().map(without_places).collect();
    steps.sort_by_key(|(_, step)| step.id.clone().filter(|_| step.tool == "unanswered message"));
    steps
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn importing_a_history_as_it_grows_gives_the_same_as_importing_it_once(
        moves in prop::collection::vec((0_u8..5, 0_u8..3), 1..14),
    ) {
        for history in generated(&moves) {
            let whole = read_clean(text(&history));
            let cuts: Vec<Vec<Event>> = (1..history.len()).map(|lines| read_all(text(&history[..lines])).0).collect();
            let wanted = steps_of(whole.clone());
            prop_assert!(wanted.iter().all(|(_, step)| step.kind != StepKind::Missing && step.warnings.is_empty()));
            for earlier in cuts.iter().cloned().chain([cuts.concat()]) {
                prop_assert_eq!(&steps_of([earlier, whole.clone()].concat()), &wanted, "{}", text(&history));
            }
        }
    }
}
