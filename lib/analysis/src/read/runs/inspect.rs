//! Inspect's logs. Each sample is a trace: its `messages` give the steps, and its `events` their times and tokens.
//!
//! Turns that are only among the events are those of sub-agents and graders.

use std::collections::BTreeMap;

use foldhash::HashMap;
use reach_schemas::json::{Fields, View, tokens};
use reach_schemas::message::Speaker;
use reach_schemas::verdict::{TASK_FIELD, VERDICT_FIELD, Verdict};
use reach_schemas::{Event, Json};

use super::{Run, Stamp, content_id, error_in, instant, session_template};
use crate::read::message::{Part, SentMessage, name_in, read_result, tokens_in};
use crate::read::output::{MAX_RECORD_BYTES, Output};

const ATTACHMENT: &str = "\"attachment://";
const MAX_DEPTH: usize = 16;

pub(in crate::read) fn is_log(fields: &Fields<'_>) -> bool {
    fields.has("eval") && (fields.has("samples") || fields.has("plan"))
}

pub(in crate::read) fn is_sample(fields: &Fields<'_>) -> bool {
    ["epoch", "id", "messages", "target"].iter().all(|name| fields.has(name))
}

pub(in crate::read) fn read_log(log: &Fields<'_>, output: &mut Output<'_>) {
    let header = log.object("eval");
    log.objects("samples").iter().for_each(|sample| read_sample(&header, sample, output));
}

/// `header` is the `eval` of the sample's log.
pub(in crate::read) fn read_sample(header: &Fields<'_>, sample: &Fields<'_>, output: &mut Output<'_>) {
    let identity = [header.get("task_id"), sample.get("id"), sample.get("epoch"), sample.get("messages")];
    let trace_id = name_in(sample, &["uuid"])
        .unwrap_or_else(|| content_id(identity.into_iter().flatten().map(View::get)));
    let template = Event {
        session_id: name_in(header, &["run_id"]),
        scene: name_in(header, &["task"]),
        tool: name_in(header, &["model"]).unwrap_or("assistant".into()),
        ..session_template("inspect", &trace_id)
    };
    let attachments = sample.object("attachments");
    let mut record = Record { attachments: attachments.iter().collect(), ..Record::default() };
    record.index(sample.objects("events"), None, MAX_DEPTH);

    let mut run = Run::new(template.clone());
    sample.list("messages").into_iter().for_each(|message| record.add_message(&mut run, message, output));
    if record.turns.is_empty() {
        let usage = sample.object("model_usage");
        let tokens =
            usage.iter().filter_map(|(_, usage)| tokens_in(Some(usage))).reduce(|sum, more| sum.plus(more));
        tokens.into_iter().for_each(|tokens| run.count_tokens(tokens, None));
    }
    sample.get("limit").into_iter().for_each(|limit| run.note("limit", Some(limit.to_json()), None, None));
    error_in(sample).into_iter().for_each(|error| run.note("error", None, Some(error), None));
    let others = record.other_agents(&run);
    let verdict = verdict_in(&sample.object("scores")).map(|verdict| (VERDICT_FIELD, Json::of(&verdict)));
    let as_sent = [("scores", sample.get("scores")), (TASK_FIELD, sample.get("id"))];
    let as_sent = as_sent.into_iter().filter_map(|(name, value)| Some((name, value?.to_json())));
    output.events(run.finish_with(verdict.into_iter().chain(as_sent).collect()));
    others.into_iter().for_each(|run| output.events(run.finish()));
}

/// A sample passed if every scorer that says so or not says so. The verdict is that of the first to fail it.
fn verdict_in(scores: &Fields<'_>) -> Option<Verdict> {
    let verdicts = scores.iter().filter_map(|(scorer, score)| {
        let score = score.fields();
        let value = score.get("value")?;
        let number = match &*value.to_text() {
            "C" | "true" | "yes" => 1.0,
            "P" => 0.5,
            "I" | "N" | "false" | "no" => 0.0,
            _ => value.as_f64()?,
        };
        Some(Verdict {
            passed: [0.0, 1.0].contains(&number).then_some(number == 1.0),
            score: Some(number),
            note: score.str("explanation").map(String::from),
            by: Some(scorer.into()),
        })
    });
    verdicts.min_by_key(|verdict| (verdict.passed.is_none(), verdict.passed))
}

/// Where in a sample something happened.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Place {
    /// The nearest agent or scorer above it.
    agent: Option<String>,
    /// The nearest call above it.
    call: Option<String>,
}

/// A sample's events, to be looked up.
#[derive(Default)]
struct Record<'a> {
    attachments: HashMap<&'a str, View<'a>>,
    attached_bytes: usize,
    /// The model's turns, each until a message has claimed it.
    turns: Vec<Option<(Place, Fields<'a>)>>,
    turn_of_message: HashMap<String, usize>,
    /// Older logs have no ids on their messages, so the main agent's turns are claimed in order.
    turns_without_id: std::collections::VecDeque<usize>,
    calls: HashMap<String, Fields<'a>>,
}

fn reply_in<'a>(turn: &Fields<'a>) -> Option<View<'a>> {
    turn.object("output").objects("choices").first()?.get("message")
}

impl<'a> Record<'a> {
    fn index(&mut self, events: Vec<Fields<'a>>, call: Option<String>, depth: usize) {
        let (outer, mut spans) = (Place { agent: None, call }, HashMap::<String, Place>::default());
        let mut tool_span = None;
        for event in events {
            let id = name_in(&event, &["id"]).unwrap_or_default();
            let span = name_in(&event, &["parent_id", "span_id"]).and_then(|span| spans.get(&span));
            let mut place = span.unwrap_or(&outer).clone();
            match event.str("event").as_deref() {
                Some("span_begin") => {
                    match event.str("type").as_deref() {
                        Some("tool") => tool_span = Some(id.clone()),
                        Some("agent" | "scorer" | "subtask") => place.agent = name_in(&event, &["name"]),
                        _ => {}
                    }
                    spans.insert(id, place);
                }
                Some("model") => {
                    match reply_in(&event).and_then(|reply| name_in(&reply.fields(), &["id"])) {
                        Some(id) => drop(self.turn_of_message.insert(id, self.turns.len())),
                        None if place.call.is_none() && !event.has("error") => {
                            self.turns_without_id.push_back(self.turns.len())
                        }
                        None => {}
                    }
                    self.turns.push(Some((place, event)));
                }
                Some(kind @ ("tool" | "subtask")) => {
                    let call = if kind == "tool" && !id.is_empty() { Some(id.clone()) } else { place.call };
                    // A call's event comes just after the start of its span. Older logs nest what lies beneath it.
                    if let Some(span) = tool_span.take().and_then(|span| spans.get_mut(&span)) {
                        span.call.clone_from(&call);
                    }
                    depth
                        .checked_sub(1)
                        .into_iter()
                        .for_each(|depth| self.index(event.objects("events"), call.clone(), depth));
                    self.calls.insert(id, event);
                }
                _ => {}
            }
        }
    }

    /// A value with its attachments in place of the links to them.
    fn resolve(&mut self, value: View<'_>) -> Json {
        if !value.get().contains(ATTACHMENT) {
            return value.to_json();
        }
        let mut text = String::new();
        for token in tokens(value.get()) {
            let name = token.text.strip_prefix(ATTACHMENT).and_then(|name| name.strip_suffix('"'));
            let attached = name
                .and_then(|name| self.attachments.get(name))
                .filter(|_| self.attached_bytes < MAX_RECORD_BYTES);
            self.attached_bytes += attached.map_or(0, |attached| attached.get().len());
            text.push_str(attached.map_or(token.text, |attached| attached.get()));
        }
        Json::parse(&text).unwrap_or_else(|_| value.to_json())
    }

    fn add_message(&mut self, run: &mut Run, sent: View<'_>, output: &mut Output<'_>) {
        let sent = self.resolve(sent);
        let fields = View::from(&sent).fields();
        let Some(message) = SentMessage::from_fields(&fields) else {
            return output.skip("message with no role");
        };
        let id = name_in(&fields, &["id"]);
        if message.speaker != Speaker::Assistant {
            let call = name_in(&fields, &["tool_call_id"]).and_then(|id| self.calls.get(&id));
            return run.add(
                message,
                Stamp { id, ..Stamp::at(call.and_then(|call| instant(call.get("completed")))) },
            );
        }
        let place = id.as_ref().and_then(|id| self.turn_of_message.get(id).copied());
        let place = place.or_else(|| self.turns_without_id.pop_front());
        let turn = place.and_then(|place| self.turns.get_mut(place)?.take());
        add_turn(run, message, id, &turn.map(|(_, turn)| turn).unwrap_or_default());
    }

    /// The runs of the turns that no message claimed.
    fn other_agents(&mut self, main: &Run) -> Vec<Run> {
        let (mut numbers, mut runs) = (HashMap::<Place, usize>::default(), BTreeMap::<usize, Run>::new());
        let mut action_ids = HashMap::<String, String>::default();
        for (place, turn) in std::mem::take(&mut self.turns).into_iter().flatten() {
            let next = numbers.len() + 1;
            let number = *numbers.entry(place.clone()).or_insert(next);
            let run = runs.entry(number).or_insert_with(|| {
                let mut run = Run::sub_agent(&main.template, &number.to_string(), place.agent.as_deref());
                run.set_parent(
                    place
                        .call
                        .map(|call| action_ids.get(&call).cloned().unwrap_or_else(|| main.action_id(&call))),
                );
                run
            });
            let reply = reply_in(&turn).map(|reply| self.resolve(reply));
            let reply = reply.and_then(|reply| SentMessage::read(View::from(&reply)));
            let reply = reply.unwrap_or_else(|| SentMessage::saying(Speaker::Assistant, None));
            let calls = reply
                .parts
                .iter()
                .filter_map(|part| if let Part::Call(call) = part { call.id.clone() } else { None });
            let calls: Vec<String> = calls.collect();
            add_turn(run, reply, None, &turn);
            for id in calls {
                let Some(call) = self.calls.remove(&id) else { continue };
                let content = call.get("result").map(|result| self.resolve(result));
                if let Part::Result(result) = read_result(&call, content.as_ref().map(View::from)) {
                    run.answer(result, instant(call.get("completed")));
                }
                action_ids.insert(id.clone(), run.action_id(&id));
            }
        }
        runs.into_values().collect()
    }
}

fn add_turn(run: &mut Run, mut reply: SentMessage, id: Option<String>, turn: &Fields<'_>) {
    let output = turn.object("output");
    // A reply from Inspect's own cache spent nothing.
    reply.tokens = tokens_in(output.get("usage")).filter(|_| turn.str("cache").as_deref() != Some("read"));
    reply.model = reply.model.or_else(|| name_in(&output, &["model"]));
    run.advance_to(instant(turn.get("timestamp")));
    run.add(reply, Stamp { id, ..Stamp::at(instant(turn.get("completed"))) });
    error_in(turn).into_iter().for_each(|error| run.fail_turn(error));
}
