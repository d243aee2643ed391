//! Turns one agent's messages into events: a model's turn for each reply, and a call for each use of a tool.
//!
//! A history grows, and is imported again. So outside plain transcripts:
//!
//! - A step's `action_id` depends only on the lines before it, and its `event_id` is a hash of its content. The same
//!   step is then a resend, and a changed one joins its earlier version.
//! - A call that has its result never changes again, since two endings of one action are a conflict. Turns and
//!   other steps may change, and their latest version wins.

use foldhash::HashMap;
use jiff::SignedDuration;
use reach_schemas::event::{COST_FIELD, Handling, Tokens};
use reach_schemas::failure::reports_failure;
use reach_schemas::json::View;
use reach_schemas::message::{Message, RequestedCall, Speaker};
use reach_schemas::verdict::VERDICT_FIELD;
use reach_schemas::{Encoded, Event, EventKind, Json, Status, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

use super::open_calls::OpenCalls;
use crate::read::AGENT_OPERATION;
use crate::read::message::{Ending, Part, SentMessage, ToolResult, add_line, is_relayed, name_in};

/// The field that marks calls which a model asked for together.
pub(crate) const PARALLEL: &str = "parallel";
/// The field of a transcript's last event, and the name of a history's last step, with the messages that came after.
pub(crate) const FOLLOWED_BY: &str = "followed_by";
pub(crate) const UNANSWERED: &str = "unanswered message";
/// The field that marks a step whose tokens and cost include those of the steps before it.
pub(crate) const TOTALS: &str = "includes_earlier_usage";
/// Steps are sorted by time, so each begins at least this long after the one before it.
const TICK: SignedDuration = SignedDuration::from_micros(1);

/// What a file says about a message, beside its content.
#[derive(Default)]
pub(super) struct Stamp {
    /// Messages of the model that share an id are one reply.
    pub(super) id: Option<String>,
    pub(super) time: Option<Timestamp>,
    /// Whether it is one of several items that make a reply.
    pub(super) is_item: bool,
    /// Whether the file says that a program wrote it in the user's place.
    pub(super) is_relayed: bool,
}

impl Stamp {
    pub(super) fn at(time: Option<Timestamp>) -> Self {
        Self { time, ..Self::default() }
    }
}

#[derive(Default, PartialEq)]
enum Kind {
    Transcript,
    #[default]
    MainAgent,
    /// With its id, which begins the ids of its steps.
    SubAgent(String),
}

/// The model's latest turn.
struct Turn {
    place: usize,
    reply_id: Option<String>,
    message: Message,
    has_results: bool,
}

#[derive(Default)]
pub(super) struct Run {
    /// What all its events share. Its `tool` is the model, for replies that name none.
    pub(super) template: Event,
    kind: Kind,
    events: Vec<Event>,
    /// What was said since the model's last turn, and the id of the first of it.
    unheard: Vec<Message>,
    unheard_id: Option<String>,
    /// Whether the user has spoken since the last call.
    has_user_spoken: bool,
    turn: Option<Turn>,
    open: OpenCalls,
    /// The places of the requests for approval that await an answer, by their id.
    approvals: HashMap<String, usize>,
    /// How many lines have been read, in a file whose messages have no ids.
    lines: usize,
    /// The latest call, if no result has come since.
    last_call: Option<usize>,
    /// How many steps have had each id.
    id_uses: HashMap<String, usize>,
    /// The time of the latest message.
    now: Option<Timestamp>,
    last_start: Option<Timestamp>,
}

impl Run {
    pub(super) fn new(template: Event) -> Self {
        Self { template, ..Self::default() }
    }

    pub(super) fn transcript(template: Event) -> Self {
        Self { kind: Kind::Transcript, ..Self::new(template) }
    }

    /// A sub-agent in the trace of `parent`. Its first event stands for the agent, and the rest lie beneath that.
    pub(super) fn sub_agent(parent: &Event, id: &str, name: Option<&str>) -> Self {
        let (name, action_id) = (name.unwrap_or("sub-agent"), format!("agent-{id}"));
        let agent = Event {
            kind: EventKind::Span,
            tool: name.into(),
            operation: Some(AGENT_OPERATION.into()),
            // Each has a name of its own, or two that read the same file would look like a loop.
            agent_id: Some(format!("{name}:{id}")),
            action_id: Some(action_id.clone()),
            ..parent.clone()
        };
        let template = Event { agent_id: None, parent_id: Some(action_id), ..parent.clone() };
        Self { kind: Kind::SubAgent(id.into()), events: vec![agent], ..Self::new(template) }
    }

    /// Puts a sub-agent beneath the step that started it.
    pub(super) fn set_parent(&mut self, action_id: Option<String>) {
        if let (Kind::SubAgent(_), Some(agent)) = (&self.kind, self.events.first_mut()) {
            agent.parent_id = action_id.or(agent.parent_id.take());
        }
    }

    pub(super) fn add(&mut self, message: SentMessage, stamp: Stamp) {
        let SentMessage { speaker, parts, model, tokens, ending } = message;
        let is_reply = speaker == Speaker::Assistant;
        if is_reply && !self.continues_turn(&parts, &stamp) {
            self.begin_turn(stamp.id.clone(), stamp.time);
        }
        self.advance_to(stamp.time);
        let (mut said, mut actions) = (Message { role: speaker, ..Message::default() }, Vec::new());
        let mut injected = Message { role: Speaker::System, relayed: true, ..Message::default() };
        for part in parts {
            match part {
                Part::Text(text) if speaker == Speaker::User && (stamp.is_relayed || is_relayed(&text)) => {
                    add_line(&mut injected.content, &text)
                }
                Part::Text(text) => add_line(&mut said.content, &text),
                Part::Reasoning(text) => add_line(&mut said.reasoning, &text),
                action => actions.push(action),
            }
        }
        if is_reply {
            self.extend_turn(&said, model, tokens);
            self.note_ending(ending);
        }
        for action in actions {
            match action {
                Part::Call(call) => self.call(call),
                // A tool that the vendor ran is answered within the reply, which goes on.
                Part::Result(result) if is_reply => self.close_call(result),
                Part::Result(result) => self.answer(result, None),
                Part::Unknown { kind, json } => self.note(&kind, Some(json), None, None),
                Part::Text(_) | Part::Reasoning(_) => {}
            }
        }
        for message in [injected, said].into_iter().filter(|message| !is_reply && !message.content.is_empty())
        {
            self.hear(message, stamp.id.clone());
        }
    }

    pub(super) fn answer(&mut self, result: ToolResult, time: Option<Timestamp>) {
        self.advance_to(time);
        self.turn.iter_mut().for_each(|turn| turn.has_results = true);
        self.close_call(result);
    }

    /// Adds a step that is neither a turn nor a call.
    pub(super) fn note(
        &mut self,
        name: &str,
        detail: Option<Json>,
        error: Option<String>,
        time: Option<Timestamp>,
    ) {
        let (name, time) = (if name.is_empty() { "(unnamed)" } else { name }, time.or(self.now));
        let id = time.map_or(name.into(), |time| format!("{name}-{}", time.as_millisecond()));
        let mut note = Event {
            kind: EventKind::Span,
            tool: name.into(),
            output_snapshot: detail,
            ..self.template.clone()
        };
        error.into_iter().for_each(|error| set_error(&mut note, error));
        let place = self.push(note, id, time);
        self.follow_approval(place);
    }

    /// Adds a step with the tokens and cost of all the steps since the last such step.
    pub(super) fn report_totals(
        &mut self,
        words: Option<Json>,
        error: Option<String>,
        tokens: Option<Tokens>,
        cost: Option<f64>,
    ) {
        self.note("result", words, error, None);
        let Some(report) = self.events.last_mut() else { return };
        report.tokens = tokens.as_ref().map(Encoded::new);
        report.extra.insert(TOTALS.into(), Json::of(&true));
        report.extra.extend(cost.map(|cost| (COST_FIELD.into(), Json::of(&cost))));
    }

    /// The Responses API's request for approval is pending until it is answered.
    fn follow_approval(&mut self, place: usize) {
        let note = &mut self.events[place];
        let id = |name| name_in(&View::from(note.output_snapshot.as_ref()?).fields(), &[name]);
        if note.tool == "mcp_approval_request" {
            self.approvals.extend(id("id").map(|id| (id, place)));
            note.status = Some(Status::Pending);
        } else if note.tool == "mcp_approval_response"
            && let Some(request) = id("approval_request_id").and_then(|id| self.approvals.remove(&id))
        {
            self.events[request].status = None;
        }
    }

    /// Turns are then named after their line, and so keep their ids when the lines before them are dropped as copies.
    pub(super) fn count_line(&mut self) {
        self.lines += 1;
    }

    fn line_id(&self) -> Option<String> {
        (self.lines > 0).then(|| format!("turn-{}", self.lines))
    }

    /// Gives the latest turn the tokens that are stated for the whole run, unless turns have their own.
    pub(super) fn count_all_tokens(&mut self, tokens: Tokens) {
        if self.events.iter().all(|event| event.tokens.is_none()) {
            self.latest_turn().into_iter().for_each(|turn| turn.tokens = Some(Encoded::new(&tokens)));
        }
    }

    /// Gives the latest turn the tokens that a file states apart from it. If it has its own, they are the next one's.
    pub(super) fn count_tokens(&mut self, tokens: Tokens, time: Option<Timestamp>) {
        if !self.unheard.is_empty() || self.latest_turn().is_none_or(|turn| turn.tokens.is_some()) {
            self.begin_turn(None, time);
        }
        self.latest_turn().into_iter().for_each(|turn| turn.tokens = Some(Encoded::new(&tokens)));
    }

    pub(super) fn latest_turn(&mut self) -> Option<&mut Event> {
        self.events.get_mut(self.turn.as_ref()?.place)
    }

    pub(super) fn fail_turn(&mut self, error: String) {
        self.latest_turn().into_iter().for_each(|turn| set_error(turn, error.clone()));
    }

    pub(super) fn awaits(&self, call_id: &str) -> bool {
        self.open.has(call_id)
    }

    /// The `action_id` of the latest call with this id.
    pub(super) fn action_id(&self, id: &str) -> String {
        let id = match self.id_uses.get(id) {
            Some(uses @ 2..) => format!("{id}#{uses}"),
            _ => id.into(),
        };
        if let Kind::SubAgent(agent) = &self.kind { format!("{agent}/{id}") } else { id }
    }

    /// A turn begins at the time of the message before it, and this sets that time.
    pub(super) fn advance_to(&mut self, time: Option<Timestamp>) {
        self.now = time.or(self.now);
        if let (Kind::SubAgent(_), Some(agent)) = (&self.kind, self.events.first_mut()) {
            agent.time = agent.time.or(time);
        }
    }

    /// The events, and one more for the `labels` that are about the whole run. A verdict that is added to a file
    /// later thus changes none of the events that were imported before.
    pub(super) fn finish_with(mut self, labels: Vec<(&'static str, Json)>) -> Vec<Event> {
        self.end_turn();
        self.keep_unheard();
        if !labels.is_empty() {
            let extra = labels.into_iter().map(|(name, value)| (name.into(), value)).collect();
            let (kind, tool) = (EventKind::Verdict, VERDICT_FIELD.into());
            self.events.push(Event { kind, tool, extra, ..self.template.clone() });
        }
        let mut text = Vec::new();
        for (place, event) in self.events.iter_mut().enumerate() {
            event.event_id = Some(if self.kind == Kind::Transcript && event.kind != EventKind::Verdict {
                format!("step-{place}")
            } else {
                text.clear();
                format!("{:016x}", serde_json::to_writer(&mut text, event).map_or(0, |()| xxh3_64(&text)))
            });
        }
        self.events
    }

    pub(super) fn finish(self) -> Vec<Event> {
        self.finish_with(Vec::new())
    }

    /// Keeps the messages that no reply has followed.
    fn keep_unheard(&mut self) {
        if self.unheard.is_empty() {
            return;
        }
        let unheard = Json::of(&self.unheard);
        match self.kind {
            Kind::Transcript => self
                .events
                .last_mut()
                .into_iter()
                .for_each(|last| drop(last.extra.insert(FOLLOWED_BY.into(), unheard.clone()))),
            // It has the id of the turn that will answer them, and no time, so that turn takes its place.
            _ => {
                let (id, tool) = (self.next_turn_id(None), UNANSWERED.into());
                let waiting = Event {
                    kind: EventKind::Span,
                    tool,
                    input_snapshot: Some(unheard),
                    ..self.template.clone()
                };
                self.push(waiting, id, None);
            }
        }
    }

    pub(super) fn hear(&mut self, mut said: Message, id: Option<String>) {
        if said.role == Speaker::User && matches!(self.kind, Kind::SubAgent(_)) {
            (said.role, said.relayed) = (Speaker::System, true);
        }
        self.has_user_spoken |= said.role == Speaker::User;
        if self.unheard.is_empty() {
            self.unheard_id = id.or_else(|| self.line_id());
        }
        self.unheard.push(said);
    }

    fn continues_turn(&self, parts: &[Part], stamp: &Stamp) -> bool {
        let Some(turn) = &self.turn else { return false };
        let is_bare_call = self.kind == Kind::Transcript && matches!(parts.first(), Some(Part::Call(_)));
        match (&turn.reply_id, &stamp.id) {
            (Some(own), Some(other)) if !stamp.is_item => own == other,
            _ if !self.unheard.is_empty() => false,
            _ if stamp.is_item => !turn.has_results || is_bare_call,
            _ => {
                turn.message.content.is_empty()
                    && turn.message.calls.is_empty()
                    && !turn.message.reasoning.is_empty()
            }
        }
    }

    /// A turn is named after the first message that it answers, which is known before the reply is.
    fn next_turn_id(&self, reply_id: Option<&String>) -> String {
        let id = match self.kind {
            // A sub-agent's prompt has different ids in its own file and in its parent's.
            Kind::SubAgent(_) if self.turn.is_none() && self.lines == 0 => None,
            _ if self.unheard.is_empty() => reply_id.cloned().or_else(|| self.line_id()),
            _ => self.unheard_id.clone(),
        };
        id.unwrap_or("turn".into())
    }

    fn begin_turn(&mut self, reply_id: Option<String>, time: Option<Timestamp>) {
        let id = self.next_turn_id(reply_id.as_ref());
        self.end_turn();
        let heard = std::mem::take(&mut self.unheard);
        let input_snapshot = (!heard.is_empty()).then(|| Json::of(&heard));
        let event = Event { kind: EventKind::Model, input_snapshot, ..self.template.clone() };
        let place = self.push(event, id, self.now.or(time));
        let message = Message { role: Speaker::Assistant, ..Message::default() };
        (self.turn, self.last_call) = (Some(Turn { place, reply_id, message, has_results: false }), None);
    }

    fn extend_turn(&mut self, said: &Message, model: Option<String>, tokens: Option<Tokens>) {
        let Some(turn) = &mut self.turn else { return };
        let event = &mut self.events[turn.place];
        add_line(&mut turn.message.content, &said.content);
        add_line(&mut turn.message.reasoning, &said.reasoning);
        model.into_iter().for_each(|model| event.tool = model);
        tokens.iter().for_each(|tokens| event.tokens = Some(Encoded::new(tokens)));
        // It ends at its first call, or the two would seem to run side by side.
        if turn.message.calls.is_empty() {
            event.duration_ms = millis_between(event.time, self.now);
        }
    }

    fn note_ending(&mut self, Ending { error, cut_short, other_choices }: Ending) {
        let Some(turn) = self.latest_turn() else { return };
        error.into_iter().for_each(|error| set_error(turn, error));
        turn.extra.extend(other_choices.map(|choices| ("other_choices".into(), choices)));
        if let Some(reason) = cut_short {
            turn.warnings = vec![format!("The reply is incomplete: {reason}.")];
        }
    }

    fn end_turn(&mut self) {
        let Some(Turn { place, message, .. }) = self.turn.take() else { return };
        self.events[place].output_snapshot = Some(Json::of(&message));
        self.events[place].model_output = Some(message.content).filter(|words| !words.is_empty());
    }

    /// Adds a call that is not marked as parallel, for files in which those around it may still change.
    pub(super) fn call_alone(&mut self, call: RequestedCall) {
        self.last_call = None;
        self.call(call);
    }

    fn call(&mut self, call: RequestedCall) {
        let handling = Handling { follows_user_message: true, ..Handling::default() };
        // Other calls lead back to the words through their turn.
        let has_words = self.kind == Kind::Transcript
            && self.turn.as_ref().is_some_and(|turn| turn.message.calls.is_empty());
        let words = self
            .turn
            .as_ref()
            .map(|turn| &turn.message.content)
            .filter(|words| has_words && !words.is_empty());
        let event = Event {
            tool: if call.tool.is_empty() { "(unnamed)".into() } else { call.tool.clone() },
            status: Some(Status::Pending),
            input_snapshot: call.args.clone(),
            model_output: words.cloned(),
            handling: std::mem::take(&mut self.has_user_spoken).then(|| Encoded::new(&handling)),
            ..self.template.clone()
        };
        let place = self.push(event, call.id.clone().unwrap_or("call".into()), self.now);
        self.open.add(call.id.as_deref(), &call.tool, self.turn.as_ref().map_or(0, |turn| turn.place), place);
        if let Some(previous) = self.last_call.replace(place) {
            for together in [previous, place] {
                self.events[together].extra.insert(PARALLEL.into(), Json::of(&true));
            }
        }
        if let Some(turn) = &mut self.turn {
            turn.message.calls.push(call);
        }
    }

    fn close_call(&mut self, result: ToolResult) {
        self.last_call = None;
        let Some(place) = self.open.take(&result) else { return self.hear_stray(result) };
        let call = &mut self.events[place];
        (call.output_snapshot, call.status) = (result.content, result.failed.then_some(Status::Error));
        result.error.into_iter().for_each(|error| set_error(call, error));
        call.duration_ms = millis_between(call.time, self.now);
        call.status = Some(call.effective_status());
    }

    /// The model reads a result whose call the file lacks. A failure is also a step, so that it is seen.
    fn hear_stray(&mut self, result: ToolResult) {
        let tool = result.tool.as_deref().unwrap_or_default();
        let says_so = |content| reports_failure(tool, None, content);
        let is_second_result = result.id.as_ref().is_some_and(|id| self.id_uses.contains_key(id));
        let has_failed = !is_second_result && (result.failed || result.content.as_ref().is_some_and(says_so));
        if has_failed {
            let error = result.error.clone().unwrap_or_default();
            self.note("result with no call", result.content.clone(), Some(error), None);
        }
        self.hear(result.into_message(), None);
    }

    fn push(&mut self, mut event: Event, id: String, time: Option<Timestamp>) -> usize {
        let earliest = self.last_start.and_then(|last| last.checked_add(TICK).ok());
        event.time = time.map(|time| earliest.map_or(time, |earliest| time.max(earliest)));
        self.last_start = event.time.or(self.last_start);
        if self.kind != Kind::Transcript {
            *self.id_uses.entry(id.clone()).or_default() += 1;
            event.action_id = Some(self.action_id(&id));
        }
        self.events.push(event);
        self.events.len() - 1
    }
}

fn set_error(event: &mut Event, error: String) {
    event.status = Some(Status::Error);
    event.error = Some(error).filter(|error| !["", "false"].contains(&&**error));
}

fn millis_between(start: Option<Timestamp>, end: Option<Timestamp>) -> Option<f64> {
    Some(end?.duration_since(start?).as_millis().max(0) as f64)
}
