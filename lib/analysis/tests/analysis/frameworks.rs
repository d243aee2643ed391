use reach_analysis::chain;
use reach_schemas::event::Tokens;
use reach_schemas::{Chain, Event, EventKind, Json, Status, Step, StepKind};
use serde_json::{Value, json};

use crate::spans::{START, events, span, tool};
use crate::{chain_of, with};

pub(crate) fn value(payload: &Option<Json>) -> Value {
    payload.as_ref().map_or(Value::Null, Json::to_value)
}

fn only(span: Value) -> Event {
    let [event] = events([span]).try_into().unwrap();
    event
}

fn with_events(span: Value, events: &[(&str, Value)]) -> Value {
    let event =
        |(name, attributes): &(&str, Value)| with(self::span(0, attributes.clone()), json!({"name": name}));
    with(span, json!({"events": events.iter().map(event).collect::<Vec<_>>()}))
}

fn under(parent: u64, span: Value) -> Value {
    with(span, json!({"parentSpanId": format!("{parent:016x}")}))
}

fn named(name: &str, attributes: Value) -> Value {
    with(span(1, attributes), json!({"name": name}))
}

fn calls(chain: &Chain) -> Vec<&Step> {
    chain.steps.iter().filter(|step| step.kind == StepKind::Tool).collect()
}

/// One call of `refund`, which answered `result`, as each framework records it.
fn refunds(result: &str, has_failed: bool) -> Vec<Value> {
    let args = json!({"order": "SO-7", "all": true});
    let (text, python) = (args.to_string(), "{'order': 'SO-7', 'all': True}");
    let status = if has_failed { "error" } else { "success" };
    let message =
        json!({"content": result, "type": "tool", "tool_call_id": "c", "id": "lc_1", "status": status});
    let serialised =
        json!({"lc": 1, "type": "constructor", "id": ["langchain", "ToolMessage"], "kwargs": message});
    let openinference = |input: &str, output: String| {
        span(
            1,
            json!({"openinference.span.kind": "TOOL", "tool.name": "refund", "input.value": input, "output.value": output}),
        )
    };
    let strands = tool(1, json!({"gen_ai.tool.name": "refund", "gen_ai.tool.status": status}));
    let in_parts = |part: Value| json!([{"role": "tool", "parts": [part]}]).to_string();
    let request = json!({"name": "refund", "args": args, "callId": "c"});
    let parts = json!([{"functionResponse": {"name": "refund", "response": {"output": result}}}]);
    vec![
        openinference(&text, json!({"type": "tool", "data": message}).to_string()),
        openinference(python, format!("content='{result}' name='refund' tool_call_id='c' status='{status}'")),
        openinference(&json!({"input": text}).to_string(), json!({"output": serialised}).to_string()),
        openinference(
            &text,
            json!({"update": {"messages": [{"type": "tool", "data": message}]}}).to_string(),
        ),
        span(
            1,
            json!({"traceloop.span.kind": "tool", "traceloop.entity.name": "refund",
            "traceloop.entity.input": json!({"input_str": python, "metadata": {"step": 2}, "inputs": args}).to_string(),
            "traceloop.entity.output": json!({"output": serialised, "kwargs": {}}).to_string()}),
        ),
        with_events(
            strands.clone(),
            &[
                ("gen_ai.tool.message", json!({"content": text})),
                ("gen_ai.choice", json!({"message": json!([{"text": result}]).to_string()})),
            ],
        ),
        with_events(
            strands,
            &[(
                "gen_ai.client.inference.operation.details",
                json!({
                    "gen_ai.input.messages": in_parts(json!({"type": "tool_call", "name": "refund", "arguments": args})),
                    "gen_ai.output.messages": in_parts(json!({"type": "tool_call_response", "response": [{"text": result}]})),
                }),
            )],
        ),
        named(
            "running tool: refund",
            json!({"langfuse.observation.type": "tool", "langfuse.observation.output": result,
            "langfuse.observation.input": json!({"args": [], "kwargs": args}).to_string(),
            "langfuse.observation.level": if has_failed { "ERROR" } else { "DEFAULT" }}),
        ),
        named(
            "tool_call",
            json!({"gen_ai.operation.name": "tool_call", "gen_ai.input.messages": request.to_string(),
            "gen_ai.output.messages": json!({"status": status, "request": request, "response": {"responseParts": parts}}).to_string()}),
        ),
    ]
}

#[test]
fn a_wrapped_call_has_its_own_name_arguments_result_and_status() {
    for (result, has_failed, status) in
        [("done", false, Status::Success), ("no", true, Status::Error), ("Error: no", false, Status::Error)]
    {
        for span in refunds(result, has_failed) {
            let call = only(span.clone());
            assert_eq!(
                (call.kind, call.tool.as_str(), call.status),
                (EventKind::Call, "refund", Some(status)),
                "{span}"
            );
            let payloads = json!([value(&call.input_snapshot), value(&call.output_snapshot)]);
            assert_eq!(payloads, json!([{"order": "SO-7", "all": true}, result]), "{span}");
        }
    }
}

#[test]
fn a_result_is_judged_once_it_is_bare() {
    let (args, result) = (r#"{"order": "SO-7"}"#, "{'success': False, 'tries': (1,)}");
    let calling = json!({"tool_string": "Action: get", "tool": "Tool(...)", "calling": "tool_name='get' arguments={'order': 'SO-7'}"});
    for attributes in [
        json!({"tool_arguments": args, "tool_response": result}),
        json!({"gcp.vertex.agent.tool_call_args": args, "gcp.vertex.agent.tool_response": json!({"result": result}).to_string()}),
        json!({"openinference.span.kind": "TOOL", "input.value": calling.to_string(), "output.value": result}),
    ] {
        let call = only(tool(1, attributes));
        let payloads = json!([value(&call.input_snapshot), value(&call.output_snapshot)]);
        assert_eq!(payloads, json!([{"order": "SO-7"}, {"success": false, "tries": [1]}]));
        assert_eq!(call.status, Some(Status::Error));
    }
}

#[test]
fn a_result_that_only_looks_like_a_wrapper_is_left_alone() {
    for result in [
        json!({"tool_call_id": "c", "content": "a stored message's id"}),
        json!({"output": "built"}),
        json!({"result": 3}),
        json!("content='no id'"),
    ] {
        let attributes = json!({"traceloop.span.kind": "tool", "output.value": result.to_string()});
        assert_eq!(value(&only(span(1, attributes)).output_snapshot), result);
    }
}

#[test]
fn every_frameworks_turn_has_the_same_messages_reply_and_tokens() {
    let chat =
        |more| span(1, with(json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}), more));
    let counts = json!({"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10,
        "gen_ai.usage.cache_read.input_tokens": 40, "gen_ai.usage.reasoning.output_tokens": 4});
    let counted = |more| chat(with(counts.clone(), more));
    let messages = json!([{"role": "system", "content": "Be kind"}, {"role": "user", "content": "Pay"}]);
    let call = json!({"id": "c", "function": {"name": "pay", "arguments": "{\"n\": 1}"}});
    let reply = json!({"role": "assistant", "content": "Paying", "tool_calls": [call]});
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 40},
        "completion_tokens_details": {"reasoning_tokens": 4}});
    let offered = json!({"role": "tool", "content": {"type": "function", "function": {"name": "pay"}}});
    let spans = [
        counted(json!({"gen_ai.system_instructions": r#"[{"type": "text", "content": "Be kind"}]"#,
            "gen_ai.input.messages": r#"[{"role": "user", "parts": [{"type": "text", "content": "Pay"}]}]"#,
            "gen_ai.output.messages": json!([reply]).to_string()})),
        chat(json!({"input.value": json!({"messages": messages}).to_string(),
            "output.value": json!({"choices": [{"message": reply}], "usage": usage}).to_string()})),
        span(
            1,
            json!({"openinference.span.kind": "LLM", "llm.model_name": "m",
            "input.value": r#"[{"role": "user", "content": "Pay"}]"#, "output.value": json!({"output": [reply]}).to_string(),
            "llm.input_messages.0.message.role": "system", "llm.input_messages.0.message.content": "Be kind",
            "llm.input_messages.10.message.role": "user", "llm.input_messages.10.message.contents.0.message_content.text": "Pay",
            "llm.output_messages.0.message.content": "Paying", "llm.output_messages.0.message.contents.0.message_content.text": "Paying",
            "llm.output_messages.0.message.tool_calls.0.tool_call.id": "c",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "pay",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": "{\"n\": 1}",
            // The total shows that the cache was counted beside the input.
            "llm.token_count.prompt": 60, "llm.token_count.completion": 10, "llm.token_count.total": 110,
            "llm.token_count.prompt_details.cache_read": 40, "llm.token_count.completion_details.reasoning": 4}),
        ),
        counted(
            json!({"gen_ai.prompt.0.role": "system", "gen_ai.prompt.0.content": "Be kind", "gen_ai.prompt.1.role": "user",
            "gen_ai.prompt.1.content": r#"[{"type": "text", "text": "Pay"}]"#, "gen_ai.completion.0.content": "Paying",
            "gen_ai.completion.0.tool_calls.0.id": "c", "gen_ai.completion.0.tool_calls.0.name": "pay",
            "gen_ai.completion.0.tool_calls.0.arguments": "{\"n\": 1}"}),
        ),
        with_events(
            counted(json!({})),
            &[
                ("gen_ai.system.message", json!({"content": r#"[{"text": "Be kind"}]"#})),
                ("gen_ai.user.message", json!({"content": r#"[{"text": "Pay"}]"#})),
                (
                    "gen_ai.choice",
                    json!({"message": r#"[{"text": "Paying"}, {"toolUse": {"toolUseId": "c", "name": "pay", "input": {"n": 1}}}]"#}),
                ),
            ],
        ),
        counted(json!({"events": json!([{"event.name": "gen_ai.system.message", "content": "Be kind"},
            {"event.name": "gen_ai.user.message", "content": "Pay"}, {"event.name": "gen_ai.choice", "message": reply}]).to_string()})),
        chat(json!({"gcp.vertex.agent.llm_request": json!({"config": {"system_instruction": "Be kind"},
                "contents": [{"role": "user", "parts": [{"text": "Pay"}]}]}).to_string(),
            "gcp.vertex.agent.llm_response": json!({"usage_metadata": usage, "content": {"role": "model",
                "parts": [{"text": "Paying"}, {"function_call": {"id": "c", "name": "pay", "args": {"n": 1}}}]}}).to_string()})),
        span(
            1,
            json!({"ai.operationId": "ai.generateText.doGenerate", "ai.model.id": "m", "ai.prompt.messages": messages.to_string(),
            "ai.response.text": "Paying", "ai.response.toolCalls": r#"[{"toolCallId": "c", "toolName": "pay", "input": {"n": 1}}]"#,
            "ai.usage.inputTokens": 100, "ai.usage.outputTokens": 10, "ai.usage.cachedInputTokens": 40, "ai.usage.reasoningTokens": 4}),
        ),
        span(
            1,
            json!({"langfuse.observation.type": "generation", "langfuse.observation.model.name": "m",
            "langfuse.observation.input": json!([messages[0], messages[1], offered]).to_string(),
            "langfuse.observation.output": reply.to_string(), "langfuse.observation.usage_details": usage.to_string()}),
        ),
        counted(json!({"gen_ai.operation.name": "llm_call", "gen_ai.input.messages": messages.to_string(),
            "gen_ai.output.messages": json!([reply]).to_string()})),
    ];
    let tokens = Tokens { cached: 40, reasoning: 4, ..Tokens::new(100, 10) };
    let said = json!({"role": "assistant", "content": "Paying", "calls": [{"id": "c", "tool": "pay", "args": {"n": 1}}]});
    for span in spans {
        let [turn] = chain(events([span.clone()])).steps.try_into().unwrap();
        assert_eq!(
            (turn.kind, turn.tool.as_str(), turn.tokens),
            (StepKind::Model, "m", Some(tokens)),
            "{span}"
        );
        assert_eq!([value(&turn.args), value(&turn.result)], [messages.clone(), said.clone()], "{span}");
        assert_eq!(turn.model_output.as_deref(), Some("Paying"), "{span}");
        assert!(!Json::of(&turn.extra).get().contains("Pay"), "a second copy: {:?}", turn.extra);
    }
}

#[test]
fn what_is_not_a_message_is_kept() {
    let chat = |more| only(span(1, with(json!({"gen_ai.operation.name": "chat"}), more)));
    let request =
        json!({"messages": [{"role": "user", "content": [{"type": "hologram", "of": "a cat"}]}], "seed": 7});
    let turn = chat(json!({"input.value": request.to_string(), "output.value": r#"{"answer": 3}"#}));
    assert_eq!(turn.extra["span.input"].to_value(), json!({"seed": 7}));
    assert_eq!(turn.extra["span.unread_parts"].to_value(), json!([{"type": "hologram", "of": "a cat"}]));
    assert_eq!((turn.warnings.len(), turn.model_output.as_deref()), (1, Some(r#"{"answer": 3}"#)));
    for unread in [json!({"question": "Why?"}), json!(r#"[{"role": "user", "content": "cut sh"#)] {
        assert_eq!(value(&chat(json!({"input.value": unread.to_string()})).input_snapshot), unread);
    }
    let embedding = chat(json!({"gen_ai.operation.name": "embeddings", "input.value": r#"["a", "b"]"#}));
    assert_eq!(value(&embedding.input_snapshot), json!(["a", "b"]));
}

#[test]
fn a_whole_response_keeps_what_its_flattened_copy_lacks() {
    let hosted =
        json!({"type": "mcp_call", "id": "c", "name": "search", "arguments": "{}", "output": "found"});
    let response = json!({"output": [hosted, {"role": "assistant", "content": "Here"}]}).to_string();
    let turn = only(span(
        1,
        json!({"openinference.span.kind": "LLM", "output.value": response,
"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": "Here"}),
    ));
    let reply =
        json!({"role": "assistant", "content": "Here", "calls": [{"id": "c", "tool": "search", "args": {}}]});
    assert_eq!(value(&turn.output_snapshot), reply);
    assert_eq!(turn.extra["span.hosted_results"].to_value()[0]["content"], "found");
}

#[test]
fn the_senders_own_cost_counts() {
    for cost in [
        json!({"operation.cost": "0.5"}),
        json!({"llm.cost.total": "0.5"}),
        json!({"langfuse.observation.cost_details": r#"{"input": 0.25, "output": 0.25}"#}),
    ] {
        let turn =
            span(1, with(json!({"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 5}), cost));
        assert_eq!(chain(events([turn])).cost_usd, Some(0.5));
    }
}

#[test]
fn a_user_and_a_session_are_named_only_in_their_fields() {
    for attributes in [
        json!({"ai.settings.context.userId": "u_204", "ai.settings.context.conversation_id": "chat-1"}),
        json!({"langfuse.user.id": "u_204", "user.id": "u_204", "langfuse.session.id": "chat-1"}),
        json!({"kagent.user_id": "u_204", "gcp.vertex.agent.session_id": "chat-1"}),
        json!({"enduser.id": "u_204", "traceloop.association.properties.thread_id": "chat-1"}),
    ] {
        let mut event = only(span(1, attributes));
        assert_eq!([event.user_id.take().unwrap(), event.session_id.take().unwrap()], ["u_204", "chat-1"]);
        let rest = Json::of(&event);
        assert!(!rest.get().contains("u_204") && !rest.get().contains("chat-1"), "{rest}");
    }
}

#[test]
fn adks_stand_ins_are_no_content_and_no_call() {
    let adk = |id, name: &str, result: &str| {
        tool(
            id,
            json!({"gen_ai.tool.name": name, "gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": result}),
        )
    };
    let asks = r#"{"error": "This tool call requires confirmation, please approve or reject."}"#;
    let chain = chain(events([
        adk(1, "hidden", "{}"),
        adk(2, "list", "[1]"),
        adk(3, "(merged tools)", "[2]"),
        adk(4, "pay", asks),
    ]));
    let [hidden, list, pay] = calls(&chain)[..] else { panic!("{chain:?}") };
    assert_eq!((&hidden.args, &hidden.result, value(&list.args)), (&None, &None, json!({})));
    assert_eq!((pay.status, chain.status), (Status::Pending, Status::Pending));
}

#[test]
fn an_interrupt_waits_until_its_step_runs_again() {
    let thrown =
        |kind: &str| [("exception", json!({"exception.type": kind, "exception.message": "Refund 900?"}))];
    let failed = with(tool(1, json!({})), json!({"status": {"code": 2}}));
    for interrupted in [
        with_events(failed.clone(), &thrown("langgraph.errors.GraphInterrupt")),
        with_events(tool(1, json!({})), &thrown("pydantic_ai.exceptions.ApprovalRequired")),
        with(
            tool(1, json!({})),
            json!({"status": {"code": 2, "message": "(Interrupt(value='Refund 900?'),)"}}),
        ),
    ] {
        let waiting = chain(events([interrupted.clone()]));
        assert_eq!((waiting.status, waiting.cause), (Status::Pending, None));
        let resumed = chain(events([interrupted, tool(2, json!({}))]));
        assert_eq!((resumed.status, calls(&resumed).len()), (Status::Success, 1));
    }
    let status = |kind| chain(events([with_events(failed.clone(), &thrown(kind))])).status;
    assert_eq!(
        [status("langgraph.errors.ParentCommand"), status("KeyboardInterrupt")],
        [Status::Success, Status::Error]
    );
}

#[test]
fn two_layers_of_instrumentation_give_one_step() {
    let args = |order: &str| json!({"gen_ai.tool.call.arguments": json!({"order": order}).to_string()});
    let inner = with(
        tool(3, json!({"gen_ai.tool.call.result": "no"})),
        json!({"status": {"code": 2, "message": "down"}}),
    );
    let mut spans = vec![
        tool(1, args("SO-7")),
        under(1, span(2, json!({}))),
        under(2, inner),
        under(3, span(4, json!({}))),
    ];
    let nested = chain(events(spans.clone()));
    let [call] = calls(&nested)[..] else { panic!("{nested:?}") };
    assert_eq!(
        json!([value(&call.args), value(&call.result), call.error]),
        json!([{"order": "SO-7"}, "no", "down"])
    );
    assert_eq!(nested.steps.iter().map(|step| step.parent).collect::<Vec<_>>(), [None, Some(0), Some(0)]);
    spans.reverse();
    assert_eq!(chain(events(spans)), nested);

    let count = |spans: Vec<Value>| calls(&chain(events(spans))).len();
    let with_id = |id, end: u64| {
        with(tool(id, json!({"gen_ai.tool.call.id": "c"})), json!({"endTimeUnixNano": START + end}))
    };
    assert_eq!(count(vec![with_id(1, 9), with_id(2, 8)]), 1);
    assert_eq!(count(vec![with_id(1, 2), with_id(3, 4)]), 2, "a model may use an id again");
    assert_eq!(count(vec![tool(1, args("SO-7")), under(1, tool(2, args("SO-8")))]), 2);
    assert_eq!(
        count(vec![under(2, tool(1, json!({}))), under(1, tool(2, json!({})))]),
        2,
        "a ring loses nothing"
    );

    let turn = |id| span(id, json!({"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 5}));
    let turns = chain(events([turn(1), under(1, turn(2))]));
    assert_eq!((turns.steps.len(), turns.tokens), (1, 5));
}

#[test]
fn a_call_takes_what_it_lacks_from_the_turns_around_it() {
    let asked = json!({"role": "assistant", "tool_calls": [
        {"id": "a", "name": "get", "args": {"order": "SO-7"}}, {"id": "b", "name": "get", "args": {"order": "SO-8"}}]});
    let answer = |id: &str, content: &str| json!({"role": "tool", "tool_call_id": id, "content": content});
    let history = json!([asked, answer("b", "Error: no such order"), answer("a", "paid")]);
    let chain = chain(events([
        span(1, json!({"gen_ai.request.model": "m", "gen_ai.output.messages": asked.to_string()})),
        tool(2, json!({"input.value": "SO-7"})),
        tool(3, json!({"gen_ai.tool.call.id": "made up"})),
        span(4, json!({"gen_ai.request.model": "m", "gen_ai.input.messages": history.to_string()})),
    ]));
    let told: Vec<_> = calls(&chain)
        .iter()
        .map(|call| json!([value(&call.args), value(&call.result), call.status]))
        .collect();
    assert_eq!(
        told,
        [
            json!([{"order": "SO-7"}, "paid", "success"]),
            json!([{"order": "SO-8"}, "Error: no such order", "error"])
        ]
    );
}

/// An event as release 0.1.0 stored a span.
fn stored(id: u32, fields: Value) -> Value {
    with(
        json!({"tool": "refund", "event_id": id.to_string(), "kind": "call", "status": "success", "span.name": "refund"}),
        fields,
    )
}

#[test]
fn spans_that_an_earlier_release_stored_are_unwrapped_and_judged_again() {
    let repeat = |id: u32| {
        let message = json!({"content": "none", "id": format!("lc_{id}"), "tool_call_id": format!("c{id}"), "status": "success"});
        stored(
            id,
            json!({"openinference.span.kind": "TOOL", "input_snapshot": "SO-7", "output_snapshot": {"type": "tool", "data": message}}),
        )
    };
    assert_eq!(chain_of((1..=7).map(repeat)).loops.len(), 1);

    let choice = json!({"name": "gen_ai.choice", "time": null, "attributes": {"message": r#"[{"text": "{\"ok\": false}"}]"#}});
    for fields in [
        json!({"output_snapshot": {"ok": false}}),
        json!({"attribute.tool_response": "{'ok': False}"}),
        json!({"gen_ai.tool.status": "success", "span.events": [choice]}),
        json!({"kind": "span", "langfuse.observation.type": "tool", "langfuse.observation.output": r#"{"ok": false}"#}),
    ] {
        let [call] = chain_of([stored(1, fields)]).steps.try_into().unwrap();
        assert_eq!(
            (call.kind, call.status, value(&call.result)),
            (StepKind::Tool, Status::Error, json!({"ok": false}))
        );
    }

    let turn = json!({"kind": "model", "model_output": "Hello", "tokens": {"input": 9, "output": 1, "total": 10},
        "output_snapshot": {"object": "response", "output": []}, "llm.output_messages.0.message.role": "assistant",
        "llm.input_messages.0.message.content": "Hi", "llm.token_count.prompt_details.cache_read": 4});
    let [turn] = chain_of([stored(1, turn)]).steps.try_into().unwrap();
    assert_eq!(value(&turn.args), json!([{"role": "user", "content": "Hi"}]));
    assert_eq!((&value(&turn.result)["content"], turn.tokens.unwrap().cached), (&json!("Hello"), 4));
}

#[test]
fn only_a_frameworks_span_is_unwrapped_and_only_once() {
    let declined = json!({"output_snapshot": "{'ok': False}"});
    let routers_span = stored(1, with(declined.clone(), json!({"action_id": "a"})));
    let own_event = with(declined, json!({"tool": "refund", "status": "success"}));
    for event in [routers_span, own_event] {
        let [call] = chain_of([event]).steps.try_into().unwrap();
        assert_eq!((call.status, value(&call.result)), (Status::Success, json!("{'ok': False}")));
    }
    let twice = json!({"gcp.vertex.agent.event_id": "e", "output.value": r#"{"result": {"result": 1}}"#});
    assert_eq!(value(&chain(events([tool(1, twice)])).steps[0].result), json!({"result": 1}));
}
