//! Hands each JSON record of a file to the reader of its format, and decides what becomes of those that have none.

use reach_schemas::Event;
use reach_schemas::json::{Fields, View};
use reach_schemas::text::without_position;

use super::formats::{EXPECTED, Format, PAGE_FIELDS, Reading, format_of};
use super::output::{Output, Stream};
use super::split::RecordError;

/// A file that begins with this many records of no known format is given up on.
const MAX_STRAYS: usize = 100_000;

/// A record that no format has claimed.
struct Stray {
    line: u64,
    /// Why it is no event.
    error: String,
    /// What to call it, if it is a JSON object.
    kind: Option<String>,
}

#[derive(Default)]
pub(super) struct Dispatcher {
    stream: Option<(&'static str, Box<dyn Stream>)>,
    /// Whether any record so far was of a format that is read.
    pub(super) has_runs: bool,
    /// Until one is, the others wait here: the whole file may be of another kind, which takes one message to say.
    strays: Vec<Stray>,
    refused: Option<&'static Format>,
    was_event: bool,
    is_in_page: bool,
}

impl Dispatcher {
    pub(super) fn add(&mut self, text: Result<&str, RecordError>, output: &mut Output<'_>) {
        match text {
            Ok(text) if text.starts_with('[') => match View::parse(text) {
                Ok(list) => {
                    list.items().iter().for_each(|item| self.add_object(item.get(), output));
                    self.end_list(output);
                }
                Err(error) => self.add(Err(RecordError::NotJson(without_position(&error))), output),
            },
            Ok(text) => self.add_object(text, output),
            Err(error) => self.add_stray(error.to_string(), None, output),
        }
    }

    /// A list of messages is a whole transcript.
    pub(super) fn end_list(&mut self, output: &mut Output<'_>) {
        if let Some((_, mut stream)) = self.stream.take() {
            stream.finish(output);
        }
    }

    pub(super) fn finish(&mut self, output: &mut Output<'_>) {
        self.end_list(output);
        let strays = std::mem::take(&mut self.strays);
        let Some(first) = strays.first() else { return };
        let error = match (self.refused, &first.kind) {
            (Some(Format { name, reading: Reading::Refused(advice), .. }), _) => {
                format!("this is {name}, which is not read here; {advice}")
            }
            (_, None) if strays.len() == 1 => first.error.clone(),
            (_, None) => format!("{}; {EXPECTED}", first.error),
            (_, Some(_)) => format!("this JSON is in no known format; {EXPECTED}"),
        };
        output.reject_at(first.line, error);
    }

    pub(super) fn has_given_up(&self) -> bool {
        self.strays.len() >= MAX_STRAYS
    }

    /// Whether the file is one that its program appends to, and fills with records of many kinds.
    pub(super) fn is_in_history(&self) -> bool {
        self.stream.as_ref().is_some_and(|(_, stream)| stream.has_other_records())
    }

    fn add_object(&mut self, text: &str, output: &mut Output<'_>) {
        // Most records are like the one before, and so are parsed only once.
        if let Some(event) = self.was_event.then(|| Event::parse(text).ok()).flatten() {
            return output.ready.push_back(Ok(event));
        }
        self.was_event = false;
        if self.stream.as_mut().is_some_and(|(_, stream)| stream.try_add(text, output)) {
            return;
        }
        let Ok(fields) = Fields::parse(text) else {
            return self.add_stray(why_no_event(text), None, output);
        };
        if fields.get("tool").is_some() && fields.has("trace_id") {
            return self.add_event(text, output);
        }
        let format = format_of(&fields);
        match format.map(|format| (format.name, &format.reading)) {
            Some((_, Reading::Record(read))) => {
                self.release_strays(output);
                return read(text, &fields, output);
            }
            Some((name, Reading::Stream(begin)))
                if self.stream.as_ref().is_none_or(|(own, _)| *own != name) =>
            {
                // A history's record of a new type may look like a bare message.
                let stream = begin();
                if stream.has_other_records() || !self.is_in_history() {
                    self.end_list(output);
                    self.stream = Some((name, stream));
                    self.release_strays(output);
                }
            }
            Some((_, Reading::Page)) if !self.is_in_page => {
                self.is_in_page = true;
                let records = fields.any(PAGE_FIELDS).map(View::items).unwrap_or_default();
                records.iter().for_each(|record| self.add_object(record.get(), output));
                self.is_in_page = false;
                return;
            }
            Some((_, Reading::Refused(_))) => self.refused = self.refused.or(format),
            _ => {}
        }
        if self.stream.as_mut().is_some_and(|(_, stream)| stream.add(text, &fields, output)) {
            return;
        }
        let is_meant_as_event = format.is_none() && (fields.has("trace_id") || fields.has("tool"));
        if is_meant_as_event && !self.is_in_history() {
            return self.add_event(text, output);
        }
        let kinds = [fields.str("type"), fields.object("payload").str("type")];
        let kind = kinds.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let kind = if kind.is_empty() { "unknown kind".into() } else { format!("unknown type `{kind}`") };
        self.add_stray(why_no_event(text), Some(kind), output);
    }

    fn add_event(&mut self, text: &str, output: &mut Output<'_>) {
        self.release_strays(output);
        self.was_event = true;
        match Event::parse(text) {
            Ok(event) => output.ready.push_back(Ok(event)),
            Err(error) => output.reject(error),
        }
    }

    fn add_stray(&mut self, error: String, kind: Option<String>, output: &mut Output<'_>) {
        self.strays.push(Stray { line: output.line, error: output.with_item(error), kind });
        if self.has_runs {
            self.release_strays(output);
        }
    }

    fn release_strays(&mut self, output: &mut Output<'_>) {
        self.has_runs = true;
        for Stray { line, error, kind } in std::mem::take(&mut self.strays) {
            match kind.filter(|_| self.is_in_history()) {
                Some(kind) => output.skip(&kind),
                None => output.reject_at(line, error),
            }
        }
    }
}

fn why_no_event(text: &str) -> String {
    Event::parse(text).err().map(|error| error.to_string()).unwrap_or_default()
}
