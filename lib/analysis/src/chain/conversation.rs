//! A run's messages, each once. A span repeats the whole conversation at every turn, and a history gives only what is new.

use std::borrow::Cow;

use foldhash::HashSet;
use reach_schemas::chain::Said;
use reach_schemas::json::{Fields, View};
use reach_schemas::message::{EarlierMessages, Message, Speaker};
use reach_schemas::{Json, Status, Step, StepKind};

use crate::fingerprint::{hash, json_or_text, mix};
use crate::read::message::{SentMessage, is_relayed};
use crate::read::{FOLLOWED_BY, SPAN_NAME, UNANSWERED};

/// Where an agent's own span has the request and the answer, for a run whose model's turns do not.
const REQUEST: &[&str] =
    &["request", "input", "prompt", "query", "question", "user_input", "message", "task"];
const ANSWER: &[&str] = &["answer", "output", "final_output", "response", "raw"];
/// A message that holds a shorter result may well be the user's own.
const MIN_QUOTED_BYTES: usize = 24;

#[derive(Default)]
pub(super) struct Conversation {
    pub(super) said: Vec<Said>,
    /// The first words of the user that this run answered. Its first turn may bring earlier runs' too.
    pub(super) request: Option<String>,
    request_step: Option<usize>,
    /// The results that a model's input holds and no step does, each with that model's step.
    pub(super) earlier_results: Vec<(usize, Json)>,
    /// The hash of each message so far, alone and with its place after the reply before it.
    seen: HashSet<u64>,
    has_had_a_turn: bool,
    has_last_turn_failed: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Whole,
    UpToTheRequest,
}

impl Conversation {
    pub(super) fn of(steps: &[Step], extent: Extent) -> Self {
        let mut conversation = Self::default();
        let mut is_within_call = Vec::with_capacity(steps.len());
        let mut last_result = None;
        for step in steps {
            if extent == Extent::UpToTheRequest && conversation.request.is_some() {
                break;
            }
            let above =
                step.parent.map(|parent| steps[parent].kind == StepKind::Tool || is_within_call[parent]);
            is_within_call.push(above == Some(true));
            let heard = Hearing { step, is_sub_agent: above == Some(true), last_result };
            match step.kind {
                StepKind::Model => conversation.add_turn(&heard),
                StepKind::Tool => {
                    // With no turn recorded, the call carries the model's words.
                    let words = step.model_output.as_ref().filter(|_| step.turn.is_none());
                    let is_new =
                        |words: &&String| conversation.said.last().is_none_or(|last| last.text != **words);
                    words.filter(is_new).into_iter().for_each(|words| conversation.add_reply(step, words));
                    last_result = step.result.as_ref();
                }
                _ if step.tool == UNANSWERED => conversation.add_unanswered(&heard, step.args.as_ref()),
                _ => {}
            }
            conversation.add_unanswered(&heard, step.extra.get(FOLLOWED_BY));
        }
        conversation.add_outermost(steps);
        conversation.request = conversation.request.map(as_typed);
        conversation
    }

    fn add_turn(&mut self, heard: &Hearing<'_>) {
        let step = heard.step;
        let input = step.args.as_ref().map(View::from);
        let messages = input.map(messages_in).unwrap_or_default();
        let last_reply = messages.iter().rposition(|message| message.role == Speaker::Assistant);
        // Such a list has only what is new, so its record tells its places from those of any other.
        let continued = step.args.as_ref().and_then(EarlierMessages::at_start_of);
        let follows_reply = last_reply.is_some() || continued.is_some();
        let first_place = continued.map_or(0, |earlier| earlier.before_record.1 << 32);
        let is_only_news =
            !follows_reply && !step.extra.contains_key(SPAN_NAME) && !self.has_last_turn_failed;
        let is_first = !std::mem::replace(&mut self.has_had_a_turn, true);
        let reply_before = last_reply.map_or(0, |place| hash(&messages[place].content));
        for (place, message) in messages.iter().enumerate() {
            let is_latest = last_reply.is_none_or(|reply| place > reply);
            let is_new = match message.role {
                Speaker::Assistant => is_first,
                Speaker::Tool => is_first || is_only_news,
                Speaker::System => self.seen.insert(hash(&message.content)),
                Speaker::User => {
                    let words = hash(&message.content);
                    let is_new_here = is_latest
                        && self.seen.insert(mix(mix(words, reply_before), first_place | place as u64));
                    self.seen.insert(words) || is_only_news || (is_new_here && follows_reply)
                }
            };
            if is_new {
                self.add(heard, message, is_latest);
            }
        }
        self.has_last_turn_failed = step.status == Status::Error;
        let recorded = || Some(messages_in(step.result.as_ref()?.into()).pop()?.text().into_owned());
        if let Some(words) = step.model_output.clone().or_else(recorded) {
            self.add_reply(step, &words);
        }
    }

    fn add(&mut self, heard: &Hearing<'_>, message: &Heard<'_>, may_be_request: bool) {
        let (text, step) = (message.text(), heard.step.index);
        if message.role == Speaker::Tool {
            return self.earlier_results.push((step, json_or_text(&text)));
        }
        if text.trim().is_empty() {
            return;
        }
        let relayed = message.relayed || (message.role == Speaker::User && heard.is_not_the_user(&text));
        let role = if relayed { Speaker::System } else { message.role };
        if role == Speaker::User && may_be_request && self.request.is_none() {
            (self.request, self.request_step) = (Some(text.to_string()), Some(step));
        }
        self.said.push(Said { role, text: text.into(), step, unanswered: false, relayed });
    }

    fn add_reply(&mut self, step: &Step, words: &str) {
        if !words.trim().is_empty() {
            self.said.push(Said {
                role: Speaker::Assistant,
                text: words.into(),
                step: step.index,
                ..Said::default()
            });
        }
    }

    fn add_unanswered(&mut self, heard: &Hearing<'_>, messages: Option<&Json>) {
        let Some(messages) = messages else { return };
        let count = self.said.len();
        messages_in(messages.into()).iter().for_each(|message| self.add(heard, message, true));
        self.said[count..].iter_mut().for_each(|said| said.unanswered = true);
    }

    /// Takes the request, and the answer if there is none, from the span of the whole run.
    fn add_outermost(&mut self, steps: &[Step]) {
        let is_whole_run = |step: &&Step| {
            step.kind == StepKind::Agent || (step.kind == StepKind::Other && step.parent.is_none())
        };
        let words_of = |value: &Option<Json>, names, role| {
            let value = View::from(value.as_ref()?);
            let value = value.fields().any(names).unwrap_or(value);
            let last = || messages_in(value).into_iter().rfind(|message| message.role == role);
            value
                .as_str()
                .or_else(|| Some(last()?.text()))
                .map(String::from)
                .filter(|text| !text.trim().is_empty())
        };
        let mut outermost = steps.iter().take(self.request_step.unwrap_or(usize::MAX)).filter(is_whole_run);
        let Some((step, request)) = outermost.find_map(|step| {
            Some((step, words_of(&step.args, REQUEST, Speaker::User).or_else(|| task_in_result(step))?))
        }) else {
            return;
        };
        let said = self.said.iter().find(|said| said.text == request);
        // Some programs put instructions of their own before it, in the user's name.
        if said.is_some_and(|said| said.role == Speaker::User && self.request_step == Some(said.step)) {
            self.request = Some(request);
            return;
        } else if said.is_some() || self.request.is_some() {
            return;
        }
        let place = self.said.partition_point(|said| said.step < step.index);
        self.said.insert(place, Said { text: request.clone(), step: step.index, ..Said::default() });
        self.request = Some(request);
        let has_answer = self
            .said
            .iter()
            .any(|said| said.role == Speaker::Assistant && steps[said.step].kind == StepKind::Model);
        let answer = words_of(&step.result, ANSWER, Speaker::Assistant).filter(|_| !has_answer);
        if let Some((text, last)) = answer.zip(steps.last()) {
            self.said.push(Said {
                role: Speaker::Assistant,
                text,
                step: last.index,
                unanswered: true,
                relayed: false,
            });
        }
    }
}

/// CrewAI states an agent's task only beside its outcome.
fn task_in_result(step: &Step) -> Option<String> {
    let outcome = View::from(step.result.as_ref()?).fields();
    outcome.str("description").filter(|_| outcome.has("expected_output")).map(String::from)
}

/// What the user typed, without what a coding agent wraps it in.
fn as_typed(request: String) -> String {
    let element = |name: &str| Some(request.split_once(&format!("<{name}>"))?.1.split_once("</command-")?.0);
    let command = element("command-name").filter(|_| request.starts_with("<command-"));
    let command = command.map(|name| format!("{name} {}", element("command-args").unwrap_or_default()));
    let after_context = || Some(request.split_once("## My request for Codex:")?.1.to_owned());
    command.or_else(after_context).map(|typed| typed.trim().to_owned()).unwrap_or(request)
}

/// The step that reads some messages.
struct Hearing<'a> {
    step: &'a Step,
    is_sub_agent: bool,
    last_result: Option<&'a Json>,
}

impl Hearing<'_> {
    fn is_not_the_user(&self, text: &str) -> bool {
        let quotes = |result: &Json| {
            // An escape takes up to six bytes, so a longer result cannot fit.
            let result = if result.get().len() <= 6 * text.len() { result.to_text() } else { "".into() };
            result.trim().len() >= MIN_QUOTED_BYTES && text.contains(result.trim())
        };
        self.is_sub_agent || is_relayed(text) || self.last_result.is_some_and(quotes)
    }
}

/// A message, whose words are read only if they are new.
struct Heard<'a> {
    role: Speaker,
    /// The JSON text of a string.
    content: Cow<'a, str>,
    relayed: bool,
}

impl<'a> Heard<'a> {
    fn text(&self) -> Cow<'a, str> {
        match &self.content {
            Cow::Borrowed(json) => View::parse(json).ok().and_then(View::as_str).unwrap_or_default(),
            Cow::Owned(json) => serde_json::from_str::<String>(json).unwrap_or_default().into(),
        }
    }

    /// `None` unless it has the shape that our own readers write.
    fn in_our_shape(fields: &Fields<'a>) -> Option<Self> {
        let content = fields.get("content").map(View::get).filter(|content| content.starts_with('"'))?;
        let relayed = fields.get("relayed").and_then(View::as_bool) == Some(true);
        Some(Self { role: Speaker::named(&fields.str("role")?)?, content: content.into(), relayed })
    }
}

/// The messages of a list, of a request that holds a list, or of one message.
fn messages_in(value: View<'_>) -> Vec<Heard<'_>> {
    let whole = value.fields();
    let list = whole.get("messages").unwrap_or(value);
    let mut messages = Vec::new();
    for fields in if list.is_array() { list.objects() } else { vec![whole] } {
        if let Some(message) = Heard::in_our_shape(&fields) {
            messages.push(message);
        } else if let Some(sent) = SentMessage::from_fields(&fields) {
            let mut read: Vec<Message> = Vec::new();
            sent.add_to(&mut read);
            messages.extend(read.into_iter().map(|Message { role, content, relayed, .. }| Heard {
                role,
                content: Json::of(&content).to_string().into(),
                relayed,
            }));
        }
    }
    messages
}
