//! The debugger's state, and [`App::update`], the one place where it changes. No I/O happens here.

mod help;
mod view;

use std::sync::Arc;

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::{Position, Rect};
use reach_policy::{ConfigError, Rules};
use reach_schemas::Timestamp;
use tui_input::InputRequest;
use tui_input::backend::crossterm::EventHandler;

use crate::keymap::{self, Action, Motion, Place, Way};
use crate::request::{Answer, Reply, Request, RequestError, Ticket};
use crate::screens::{
    Approvals, Context, Failures, Overview, PromptError, Purpose, Screen, TimeRange, Traces, parse_verdict,
};
use crate::source::TraceFile;
use crate::widgets::reader::Reader;

/// How many screens Esc can go back through.
const MAX_SCREENS: usize = 32;
const MAX_PASTE_CHARACTERS: usize = 2000;

pub(crate) enum Message {
    Input(Event),
    Tick(Timestamp),
    Answer(Ticket, Answer),
    /// The server accepted an event of this trace.
    Changed(String),
    /// The file has changed, and this is what it holds now.
    File(Arc<TraceFile>),
    /// The server is there, or why it is not.
    Link(Result<(), RequestError>),
    /// The local policies, whenever their files change.
    Rules(Result<Arc<Rules>, ConfigError>),
}

pub(crate) struct App {
    pub(crate) context: Context,
    pub(crate) should_quit: bool,
    /// Never empty: the list of traces is at the bottom.
    screens: Vec<Box<dyn Screen>>,
    help: Option<Reader>,
    /// What the help begins with.
    preface: Option<String>,
    pub(crate) area: Rect,
    /// `None` until the server has first answered or failed.
    link: Option<Result<(), RequestError>>,
    rules_failure: Option<String>,
}

impl App {
    pub(crate) fn new(mut context: Context, list: Traces, preface: Option<String>) -> Self {
        let mut screens: Vec<Box<dyn Screen>> = vec![Box::new(list)];
        screens.extend(context.opened.take());
        Self {
            context,
            should_quit: false,
            screens,
            help: None,
            preface,
            area: Rect::ZERO,
            link: None,
            rules_failure: None,
        }
    }

    /// Returns whether the screen may look different now.
    pub(crate) fn update(&mut self, message: Message) -> bool {
        let context = &mut self.context;
        match message {
            Message::Input(Event::Key(key)) if key.kind != KeyEventKind::Release => self.key(key),
            Message::Input(Event::Mouse(mouse)) => {
                if !self.mouse(mouse) {
                    return false;
                }
            }
            Message::Input(Event::Paste(text)) => self.paste(&text),
            Message::Input(Event::Resize(width, height)) => self.area = Rect::new(0, 0, width, height),
            Message::Input(_) => return false,
            Message::Tick(now) => {
                context.now = now;
                if !self.screens.last_mut().is_some_and(|screen| screen.tick(context)) {
                    return false;
                }
            }
            Message::Answer(ticket, answer) if context.reported.remove(&ticket.0) => match answer {
                Ok(Reply::Done(what)) => context.say(what),
                Ok(Reply::Prepared { what, command }) => {
                    context.copy(command.clone());
                    context.say(format!("{what} Copied: {command}"));
                }
                Ok(_) => {}
                Err(why) => context.refuse(why.to_string()),
            },
            Message::Answer(ticket, answer) => {
                self.screens.iter_mut().for_each(|screen| screen.receive(ticket, &answer, context));
            }
            Message::Changed(trace_id) => {
                self.screens.iter_mut().for_each(|screen| screen.changed(Some(&trace_id), context));
                return false;
            }
            Message::File(_) => self.screens.iter_mut().for_each(|screen| screen.changed(None, context)),
            Message::Link(link) => {
                if link.is_ok() {
                    self.screens.iter_mut().for_each(|screen| screen.changed(None, context));
                }
                self.link = Some(link);
            }
            Message::Rules(Ok(rules)) => {
                (context.rules, self.rules_failure) = (Some(rules), None);
                self.screens.iter_mut().for_each(|screen| screen.rules_changed(context));
            }
            Message::Rules(Err(failure)) => self.rules_failure = Some(failure.to_string()),
        }
        if std::mem::take(&mut self.context.is_range_new) {
            self.screens.iter_mut().for_each(|screen| screen.range_changed(&mut self.context));
        }
        self.screens.extend(self.context.opened.take());
        if self.screens.len() > MAX_SCREENS {
            self.screens.remove(1);
        }
        self.layout();
        true
    }

    fn key(&mut self, key: KeyEvent) {
        self.context.notice = None;
        if self.context.prompt.is_some() {
            return self.type_in_prompt(key);
        }
        let Some(binding) = keymap::for_key(key) else { return };
        if self.help.is_some() || self.screens.last().is_some_and(|screen| binding.works_in(screen.place())) {
            self.act(binding.action);
        } else {
            self.context.refuse(format!(
                "{} ({}) works only in: {}.",
                binding.keys[0],
                binding.help,
                binding.place_names()
            ));
        }
    }

    fn act(&mut self, action: Action) {
        let context = &mut self.context;
        match (action, &mut self.help) {
            (Action::Quit, _) => self.should_quit = true,
            (Action::Move(_), Some(help)) => help.act(action),
            (_, Some(_)) => self.help = None,
            (Action::Help, None) => self.help = Some(Reader::default()),
            (Action::Show(Place::Approvals), None) if context.file.is_some() => {
                context.refuse(
                    "A file holds no calls that wait. Run `reach tui` against a server to approve them.",
                );
            }
            (Action::Show(place), None) => {
                self.screens.truncate(1);
                match place {
                    Place::Overview => Overview::open(context),
                    Place::Approvals => Approvals::open(context),
                    Place::Failures => Failures::open(context),
                    Place::Traces | Place::Replay | Place::Diff => {}
                }
            }
            (Action::Back, None) => {
                let went_back_within = self.screens.last_mut().is_some_and(|screen| screen.back(context));
                match (went_back_within, self.screens.len()) {
                    (true, _) => {}
                    (false, 1) => context.say("This is the first screen. Press q to quit."),
                    (false, _) => drop(self.screens.pop()),
                }
            }
            (_, None) => self.screens.last_mut().into_iter().for_each(|screen| screen.act(action, context)),
        }
    }

    fn type_in_prompt(&mut self, key: KeyEvent) {
        let Some(mut prompt) = self.context.prompt.take() else { return };
        let is_interrupt = key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            _ if key.code == KeyCode::Esc || is_interrupt => return self.typed(&prompt.purpose, None),
            KeyCode::Enter => match self.submit(&prompt.purpose, prompt.input.value().trim()) {
                Ok(()) => return,
                Err(why) => self.context.refuse(why.to_string()),
            },
            _ => {
                prompt.input.handle_event(&Event::Key(key));
                self.typed(&prompt.purpose, Some(prompt.input.value()));
            }
        }
        self.context.prompt = Some(prompt);
    }

    fn typed(&mut self, purpose: &Purpose, text: Option<&str>) {
        if let (Purpose::Filter, Some(screen)) = (purpose, self.screens.last_mut()) {
            screen.typed(text, &mut self.context);
        }
    }

    fn submit(&mut self, purpose: &Purpose, text: &str) -> Result<(), PromptError> {
        let context = &mut self.context;
        match (purpose, self.screens.last_mut()) {
            (Purpose::Export { .. }, _) if text.is_empty() => return Err(PromptError::NoFileName),
            (Purpose::Export { trace_id }, _) => {
                context.order(Request::Export { trace_id: trace_id.clone(), path: text.into() })
            }
            (Purpose::Verdict { trace_id }, _) => {
                context.order(Request::Verdict(parse_verdict(trace_id, text)?))
            }
            (Purpose::TimeRange, _) => context.set_range(TimeRange::parse(text, context)?),
            (purpose, Some(screen)) => screen.submit(purpose, text, context)?,
            (_, None) => {}
        }
        Ok(())
    }

    /// Pasted text goes into a prompt or nowhere: as keys it could approve a call.
    fn paste(&mut self, text: &str) {
        let Some(mut prompt) = self.context.prompt.take() else { return };
        for character in reach_schemas::text::one_line(text, MAX_PASTE_CHARACTERS).chars() {
            prompt.input.handle(InputRequest::InsertChar(character));
        }
        self.typed(&prompt.purpose, Some(prompt.input.value()));
        self.context.prompt = Some(prompt);
    }

    /// False for what changes nothing, such as the pointer moving.
    fn mouse(&mut self, mouse: MouseEvent) -> bool {
        let at = Position::new(mouse.column, mouse.row);
        let scroll = match mouse.kind {
            _ if self.context.prompt.is_some() => return false,
            MouseEventKind::ScrollDown => Some(Way::Next),
            MouseEventKind::ScrollUp => Some(Way::Previous),
            MouseEventKind::Down(MouseButton::Left) => None,
            _ => return false,
        };
        self.context.notice = None;
        let tab = view::tab_at(at);
        let Some(screen) = self.screens.last_mut() else { return false };
        let action = match (scroll, tab) {
            (Some(way), _) if self.help.is_some() => Some(Action::Move(Motion::Row(way))),
            (Some(way), _) => {
                screen.point(at);
                Some(Action::Move(Motion::Row(way)))
            }
            (None, _) if self.help.is_some() => Some(Action::Back),
            (None, Some(place)) => Some(Action::Show(place)),
            (None, None) => {
                screen.point(at);
                screen.click(at, &mut self.context).then_some(Action::Open)
            }
        };
        action.into_iter().for_each(|action| self.act(action));
        true
    }
}
