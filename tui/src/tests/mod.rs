//! Keys go to the real app, and the tests read its screen.

mod conversation;
mod hostile;
mod lists;
mod live;
mod navigation;
mod replacement;
mod shop;
mod snapshots;
mod what_if;

use std::sync::Arc;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use jiff::SignedDuration;
use jiff::tz::TimeZone;
use reach_schemas::Chain;
use unicode_width::UnicodeWidthStr;

use crate::app::Message;
use crate::keymap::NAMED_KEYS;
use crate::{Debugger, Options, Source, TraceFile};

struct Driver(Debugger);

impl Driver {
    /// The shop's traces, on the list or on one of them, at 80×24.
    async fn shop(trace: Option<&str>) -> Self {
        Self::open(shop::chains(), Options { trace: trace.map(Into::into), ..Options::default() }).await
    }

    async fn open(chains: Vec<Chain>, options: Options) -> Self {
        let mut debugger = Debugger::new(source(chains), options);
        (debugger.app.context.zone, debugger.app.context.now) = (TimeZone::UTC, shop::at(3_600_000));
        let mut driver = Self(debugger);
        driver.resize(80, 24);
        driver.0.settle().await;
        driver
    }

    fn resize(&mut self, width: u16, height: u16) {
        self.0.input(Event::Resize(width, height));
    }

    /// Presses keys by the names that the key map gives them, with spaces between.
    async fn press(&mut self, keys: &str) -> &mut Self {
        for name in keys.split(' ') {
            self.0.input(key(name));
            self.0.settle().await;
        }
        self
    }

    /// Replaces the text of the open prompt, and submits it.
    async fn enter(&mut self, text: &str) -> &mut Self {
        self.0.input(key("ctrl-u"));
        self.0.input(Event::Paste(text.into()));
        self.press("enter").await
    }

    /// Types into the open prompt, one character at a time.
    async fn types(&mut self, text: &str) -> &mut Self {
        for character in text.chars() {
            self.0.input(Event::Key(KeyCode::Char(character).into()));
            self.0.settle().await;
        }
        self
    }

    async fn mouse(&mut self, kind: MouseEventKind, column: u16, row: u16) -> &mut Self {
        self.0.input(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
        self.0.settle().await;
        self
    }

    async fn click(&mut self, column: u16, row: u16) -> &mut Self {
        self.mouse(MouseEventKind::Down(MouseButton::Left), column, row).await
    }

    async fn send(&mut self, message: Message) -> &mut Self {
        self.0.update(message);
        self.0.settle().await;
        self
    }

    async fn wait(&mut self, ms: i64) -> &mut Self {
        self.send(Message::Tick(self.0.app.context.now.checked_add(SignedDuration::from_millis(ms)).unwrap()))
            .await
    }

    fn screen(&self) -> String {
        text_of(&self.0.frame())
    }

    /// The row under the focused pane's bar.
    fn selected(&self) -> String {
        let frame = self.0.frame();
        let is_barred = |y: &u16| {
            (0..frame.area.width)
                .filter(|x| frame[(*x, *y)].modifier.contains(ratatui::style::Modifier::REVERSED))
                .count()
                > 30
        };
        let row = (1..frame.area.height).find(is_barred).expect("a selected row");
        self.screen().lines().nth(row.into()).unwrap().to_owned()
    }

    #[track_caller]
    fn sees(&mut self, text: &str) -> &mut Self {
        assert!(self.screen().contains(text), "no {text:?} in\n{}", self.screen());
        self
    }

    #[track_caller]
    fn lacks(&mut self, text: &str) -> &mut Self {
        assert!(!self.screen().contains(text), "{text:?} is in\n{}", self.screen());
        self
    }

    #[track_caller]
    fn is_on(&mut self, text: &str) -> &mut Self {
        assert!(
            self.selected().contains(text),
            "not on {text:?} but {:?} in\n{}",
            self.selected(),
            self.screen()
        );
        self
    }

    fn clipboard(&mut self) -> String {
        self.0.app.context.clipboard.take().expect("something copied")
    }
}

/// The replay of one run.
async fn open(chain: Chain) -> Driver {
    let options = Options { trace: Some(chain.trace_id.clone()), ..Options::default() };
    Driver::open(vec![chain], options).await
}

fn source(chains: Vec<Chain>) -> Source {
    let chains = chains.into_iter().map(Arc::new).collect();
    Source::File(Arc::new(TraceFile { name: "shop.jsonl".into(), chains, ..TraceFile::default() }))
}

fn key(name: &str) -> Event {
    let named = NAMED_KEYS.iter().find(|(_, known)| *known == name).map(|(code, _)| KeyEvent::from(*code));
    let modifiers = if name.starts_with("ctrl-") { KeyModifiers::CONTROL } else { KeyModifiers::NONE };
    Event::Key(named.unwrap_or_else(|| KeyEvent::new(KeyCode::Char(name.chars().last().unwrap()), modifiers)))
}

fn text_of(frame: &ratatui::buffer::Buffer) -> String {
    let mut text = String::new();
    for y in 0..frame.area.height {
        let mut x = 0;
        while x < frame.area.width {
            text += frame[(x, y)].symbol();
            x += frame[(x, y)].symbol().width().max(1) as u16;
        }
        text = format!("{}\n", text.trim_end_matches(' '));
    }
    text
}
