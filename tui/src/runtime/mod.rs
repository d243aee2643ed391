//! Joins the app to the world: its requests become jobs, and their answers become messages.

mod save_test;
mod terminal;
mod watch;
mod worker;

use std::path::{Path, PathBuf};

use crossterm::event::Event;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use reach_policy::{ConfigError, Rules};
use reach_schemas::Timestamp;
use reach_schemas::traces::TraceFilter;
use tokio::task::JoinSet;

use crate::app::{App, Message};
use crate::screens::{Context, Diff, Landing, Replay, TimeRange, Traces};
use crate::source::Source;
use worker::Worker;

/// What the debugger opens on. By default, the list of all traces.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The trace to replay: its id, or a unique prefix.
    pub trace: Option<String>,
    /// A second trace, which opens the diff of the two in place of the replay.
    pub compare_with: Option<String>,
    /// Which traces the list shows.
    pub filter: TraceFilter,
    /// Words to search for.
    pub search: Option<String>,
    /// Policies to decide each step again under.
    pub what_if: Option<LocalPolicies>,
    /// A line that is shown until the first key, and then at the top of the help.
    pub notice: Option<String>,
}

/// A configuration folder, which is read again whenever it changes.
#[derive(Debug, Clone)]
pub struct LocalPolicies {
    /// The folder.
    pub dir: PathBuf,
    /// Reads its tools and policies, or says what is wrong with them.
    pub read: fn(&Path) -> Result<Rules, ConfigError>,
}

/// The debugger. [`run`](Self::run) puts it on the terminal; the other methods drive it without one.
pub struct Debugger {
    pub(crate) app: App,
    pub(crate) worker: Worker,
    jobs: JoinSet<Message>,
    local_policies: Option<LocalPolicies>,
}

impl Debugger {
    /// Starts loading the first screen. It must be called within a Tokio runtime.
    pub fn new(source: Source, options: Options) -> Self {
        let file = if let Source::File(file) = &source { Some(file) } else { None };
        let mut context =
            Context::new(Timestamp::now(), TimeZone::system(), file.map(|file| file.name.clone()));
        options.notice.iter().for_each(|notice| context.say(notice));
        file.filter(|file| !file.notes.is_empty()).iter().for_each(|file| context.say(file.notes.join("; ")));
        file.and_then(|file| file.damage.as_ref()).into_iter().for_each(|damage| context.refuse(damage));
        match (&options.trace, options.compare_with) {
            (Some(trace), None) => Replay::open(trace, Landing::Cause, &mut context),
            (Some(trace), other) => Diff::open(trace, other, &mut context),
            (None, _) => {}
        }
        context.range = TimeRange::of(&options.filter);
        let list = Traces::new(options.filter, options.search.unwrap_or_default(), &mut context);
        let config_dir = options.what_if.as_ref().map(|local| local.dir.clone()).unwrap_or_default();
        let worker = Worker { source, config_dir, fixtures_dir: "reach-fixtures".into() };
        let mut debugger = Self {
            app: App::new(context, list, options.notice),
            worker,
            jobs: JoinSet::new(),
            local_policies: options.what_if,
        };
        debugger.start_jobs();
        debugger
    }

    /// Takes a key, a click, or the window's size.
    pub fn input(&mut self, event: Event) {
        self.update(Message::Input(event));
    }

    /// Waits until every request has been answered.
    pub async fn settle(&mut self) {
        while let Some(Ok(answer)) = self.jobs.join_next().await {
            self.update(answer);
        }
    }

    /// The screen, at the size of the last resize event.
    pub fn frame(&self) -> Buffer {
        let mut buffer = Buffer::empty(self.app.area);
        self.app.draw(&mut buffer);
        buffer
    }

    pub(crate) fn update(&mut self, message: Message) -> bool {
        if let Message::File(file) = &message {
            self.worker.source = Source::File(file.clone());
        }
        let has_changed = self.app.update(message);
        self.start_jobs();
        has_changed
    }

    fn start_jobs(&mut self) {
        for (ticket, request) in self.app.context.requests.drain(..) {
            let answer = self.worker.clone().perform(request);
            self.jobs.spawn(async move { Message::Answer(ticket, answer.await) });
        }
    }
}
