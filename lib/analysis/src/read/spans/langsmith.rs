//! LangSmith's runs. Each becomes the span that OpenInference's instrumentation of LangChain would have sent.

use std::collections::BTreeMap;

use foldhash::HashMap;
use reach_schemas::json::{Fields, View};
use reach_schemas::{Event, Json};

use super::{Attribute, Attributes, Gatherer, Sent, Span, SpanError, SpanEvent};
use crate::fingerprint::hash;
use crate::read::message::{SentMessage, name_in, tokens_in};
use crate::read::output::{Output, Stream};

const RUN_ID: &[&str] = &["id", "run_id"];
const MAX_DEPTH: usize = 64;

pub(in crate::read) fn is_run(fields: &Fields<'_>) -> bool {
    fields.any(RUN_ID).is_some()
        && (fields.has("run_type") || fields.str("operation").as_deref() == Some("patch"))
}

/// A run may be sent twice, as it starts and as it ends, so runs are held until the end of the file.
#[derive(Default)]
pub(in crate::read) struct Runs {
    runs: Vec<BTreeMap<String, Json>>,
    places: HashMap<String, usize>,
}

impl Stream for Runs {
    fn add(&mut self, _: &str, run: &Fields<'_>, output: &mut Output<'_>) -> bool {
        if is_run(run) {
            self.keep(run, None, MAX_DEPTH, output);
        }
        is_run(run)
    }

    fn finish(&mut self, output: &mut Output<'_>) {
        let Self { runs, places } = std::mem::take(self);
        let mut roots: Vec<Option<Json>> = Vec::with_capacity(runs.len());
        let mut gatherer = Gatherer::default();
        for run in runs {
            let run = Json::of(&run);
            let run = View::from(&run).fields();
            // Older exports name no trace, so it is that of the parent, or else the run's own id.
            let parent = name_in(&run, &["parent_run_id"])
                .and_then(|parent| roots.get(*places.get(&parent)?)?.clone());
            let own = || run.any(&["parent_run_id", "id", "run_id"]).map(View::to_json);
            let root = run.get("trace_id").map(View::to_json).or(parent).or_else(own);
            gatherer.add(span(&run, root.as_ref().map(View::from)), &Default::default());
            roots.push(root);
        }
        let mut events: Vec<_> = gatherer.spans.sent.drain(..).map(Sent::into_event).collect();
        events.iter_mut().for_each(allow_later_version);
        output.events(events);
        output.spans(Ok(gatherer.spans));
    }
}

impl Runs {
    fn keep(&mut self, run: &Fields<'_>, parent: Option<View<'_>>, depth: usize, output: &mut Output<'_>) {
        let next = self.runs.len();
        let place = *self.places.entry(name_in(run, RUN_ID).unwrap_or_default()).or_insert(next);
        self.runs.resize_with(next.max(place + 1), BTreeMap::new);
        let own = run.iter().filter(|(name, value)| *name != "child_runs" && !value.is_null());
        let fields = parent.map(|parent| ("parent_run_id", parent)).into_iter().chain(own);
        self.runs[place].extend(fields.map(|(name, value)| (name.into(), value.to_json())));
        for child in run.objects("child_runs") {
            match depth.checked_sub(1) {
                Some(depth) => self.keep(&child, run.any(RUN_ID), depth, output),
                None => output.skip("run nested too deep"),
            }
        }
    }
}

/// A later import may have more of a run that has not ended, so the versions of a run are events of one action.
fn allow_later_version(run: &mut Event) {
    run.action_id = run.event_id.clone();
    if run.duration_ms.is_none() {
        run.event_id = Some(format!("{:016x}", hash(Json::of(run).get())));
    }
}

fn span(run: &Fields<'_>, trace: Option<View<'_>>) -> Result<Span, SpanError> {
    let ids = [trace, run.any(RUN_ID), run.get("parent_run_id")];
    let mut span = Span::exported(ids, [run.get("start_time"), run.get("end_time")], run.get("name"))?;
    let (kind, extra) =
        (run.str("run_type").unwrap_or("chain".into()).to_ascii_lowercase(), run.object("extra"));
    let metadata = extra.get("metadata").or(run.get("metadata"));
    span.set_text("openinference.span.kind", &kind.to_ascii_uppercase());
    span.set_payload("input.value", run.get("inputs"));
    span.set_payload("output.value", run.get("outputs"));
    span.set_payload("metadata", metadata);
    span.set("tag.tags", run.get("tags").filter(|tags| tags.get() != "[]"));
    // The run's own `session_id` is its project.
    let metadata = metadata.map(View::fields).unwrap_or_default();
    span.set("session.id", metadata.any(&["session_id", "thread_id", "conversation_id"]));
    span.set("user.id", metadata.get("user_id"));
    match &*kind {
        "tool" => {
            span.set("tool.name", run.get("name"));
            span.set("tool.id", extra.get("tool_call_id"));
            span.set_payload("input.value", only_field(run.get("inputs"), "input"));
            span.set_payload("output.value", only_field(run.get("outputs"), "output"));
        }
        "llm" => {
            span.set(
                "llm.model_name",
                metadata
                    .get("ls_model_name")
                    .or(extra.object("invocation_params").any(&["model", "model_name"])),
            );
            add_turn(&mut span, run);
        }
        _ => {}
    }
    if let Some(error) = run.get("error").map(View::to_text).filter(|error| !error.is_empty()) {
        // The exception as Python shows it, and then its traceback.
        let (summary, traceback) =
            error.split_once("Traceback (most recent call last)").unwrap_or((&error, ""));
        let class = summary.split(['(', ':']).next().unwrap_or_default();
        let fields = [
            ("exception.type", class),
            ("exception.message", summary.trim()),
            ("exception.stacktrace", traceback),
        ];
        let attributes: Attributes =
            fields.map(|(name, text)| (name.into(), Attribute::Text(text.into()))).into();
        span.events.push(SpanEvent { name: "exception".into(), nanos: span.end_nanos, attributes });
        (span.failed, span.status_message) = (Some(true), summary.trim().into());
    } else if span.end_nanos == 0 && run.get("outputs").is_none() {
        span.set_text("reach.status", "pending");
    }
    Ok(span)
}

/// LangSmith wants an object, so a plain value is put in one.
fn only_field<'a>(object: Option<View<'a>>, name: &str) -> Option<View<'a>> {
    let fields = object?.fields();
    fields.get(name).filter(|_| fields.iter().count() == 1)
}

/// The first prompt of a batch, or the list itself if it is no batch.
fn first_of_batch(list: Option<View<'_>>) -> Option<View<'_>> {
    let is_list_of_messages = |first: &View<'_>| first.is_array() && SentMessage::read(*first).is_none();
    list?.items().first().copied().filter(is_list_of_messages).or(list)
}

fn add_turn(span: &mut Span, run: &Fields<'_>) {
    let outputs = run.object("outputs");
    span.set_payload("gen_ai.input.messages", first_of_batch(run.object("inputs").get("messages")));
    let choices =
        first_of_batch(outputs.any(&["generations", "choices"])).map(View::objects).unwrap_or_default();
    let reply = choices.first().and_then(|choice| choice.get("message"));
    reply
        .into_iter()
        .for_each(|reply| span.set_text("gen_ai.output.messages", &format!("[{}]", reply.get())));
    let reply = reply.and_then(SentMessage::read).unwrap_or_default();
    reply.model.iter().for_each(|model| span.set_text("llm.model_name", model));

    let totals: BTreeMap<_, _> = run.iter().filter(|(name, _)| name.ends_with("_tokens")).collect();
    let stated = outputs
        .any(&["usage_metadata", "usage"])
        .or(outputs.object("llm_output").any(&["token_usage", "usage"]));
    let tokens = reply.tokens.or(tokens_in(stated)).or_else(|| Json::of(&totals).decode().ok());
    if let Some(tokens) = tokens.filter(|tokens| tokens.total > 0) {
        for (name, count) in [
            ("prompt", tokens.input),
            ("completion", tokens.output),
            ("total", tokens.total),
            ("prompt_details.cache_read", tokens.cached),
            ("prompt_details.cache_write", tokens.cache_written),
            ("completion_details.reasoning", tokens.reasoning),
        ] {
            span.attributes.insert(format!("llm.token_count.{name}"), Attribute::Other(Json::of(&count)));
        }
    }
    span.set("llm.cost.total", run.get("total_cost"));
}
