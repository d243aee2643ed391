//! Takes over the terminal, and gives it back however the debugger ends: by a key, a signal or a panic.

use std::io::{self, Write, stdout};
use std::time::Duration;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, Event, EventStream,
};
use crossterm::execute;
use futures_util::StreamExt;
use ratatui::DefaultTerminal;
use ratatui::style::Color;
use reach_schemas::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use super::{Debugger, watch};
use crate::app::Message;
use crate::source::Source;

const TICK: Duration = Duration::from_millis(50);
const QUEUED_MESSAGES: usize = 1024;

struct Session(DefaultTerminal);

impl Session {
    fn start() -> io::Result<Self> {
        let session = Self(ratatui::try_init()?);
        execute!(stdout(), EnableMouseCapture, EnableBracketedPaste)?;
        Ok(session)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // A terminal that has gone away cannot be restored, and needs no more.
        let _ = execute!(stdout(), DisableBracketedPaste, DisableMouseCapture);
        // After a panic, ratatui's hook has restored it. A second time would put the cursor back over the message.
        if crossterm::terminal::is_raw_mode_enabled().unwrap_or(true) {
            let _ = ratatui::try_restore();
        }
        let _ = stdout().flush();
    }
}

impl Debugger {
    /// Runs on the terminal until the user quits. The first frame never waits for the network.
    pub async fn run(mut self) -> io::Result<()> {
        let (sender, mut watched) = mpsc::channel(QUEUED_MESSAGES);
        let mut watchers = JoinSet::new();
        match &self.worker.source {
            Source::Server(client) => drop(watchers.spawn(watch::server(client.clone(), sender.clone()))),
            Source::File(file) => {
                file.origin
                    .iter()
                    .for_each(|origin| drop(watchers.spawn(watch::file(origin.clone(), sender.clone()))));
            }
        }
        if let Some(local) = self.local_policies.clone() {
            watchers.spawn(watch::policies(local, sender));
        }
        let (mut terminate, mut hang_up) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let mut session = Session::start()?;
        let mut input = EventStream::new();
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut has_changed = true;
        while !self.app.should_quit {
            if has_changed {
                self.show(&mut session.0, has_colour)?;
            }
            // In this order, so that no flood of events can starve the keys.
            let message = tokio::select! {
                biased;
                _ = terminate.recv() => break,
                _ = hang_up.recv() => break,
                event = input.next() => match event {
                    Some(event) => Message::Input(event?),
                    None => break,
                },
                Some(answer) = self.jobs.join_next() => answer?,
                _ = ticks.tick() => Message::Tick(Timestamp::now()),
                Some(message) = watched.recv() => message,
            };
            has_changed = self.update(message);
        }
        Ok(())
    }

    fn show(&mut self, terminal: &mut DefaultTerminal, has_colour: bool) -> io::Result<()> {
        if let Some(text) = self.app.context.clipboard.take() {
            execute!(stdout(), CopyToClipboard::to_clipboard_from(text))?;
        }
        terminal.draw(|frame| {
            // The window may have changed since its last event.
            if frame.area() != self.app.area {
                self.input(Event::Resize(frame.area().width, frame.area().height));
            }
            let cursor = self.app.draw(frame.buffer_mut());
            cursor.into_iter().for_each(|at| frame.set_cursor_position(at));
            if !has_colour {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        })?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    const IS_CHILD: &str = "REACH_TEST_PANICS";

    /// The test runs itself again in a pseudo-terminal, and that copy panics in the middle of a session.
    #[test]
    fn a_panic_gives_the_terminal_back_and_leaves_its_message() {
        if std::env::var_os(IS_CHILD).is_some() {
            let mut session = Session::start().unwrap();
            session.0.draw(|frame| frame.render_widget("a frame", frame.area())).unwrap();
            panic!("the planted fault");
        }
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "a_panic_gives_the_terminal_back"]);
        command.env(IS_CHILD, "1");
        command.env("RUST_BACKTRACE", "0");
        let terminal = native_pty_system().openpty(PtySize { rows: 50, ..PtySize::default() }).unwrap();
        let modes = terminal.master.get_termios().unwrap();
        let mut child = terminal.slave.spawn_command(command).unwrap();
        drop(terminal.slave);
        let mut printed = Vec::new();
        terminal.master.try_clone_reader().unwrap().read_to_end(&mut printed).unwrap();
        assert!(!child.wait().unwrap().success());
        assert!(String::from_utf8_lossy(&printed).contains("frame"));

        let mut emulator = vt100::Parser::new(50, 80, 0);
        emulator.process(&printed);
        let screen = emulator.screen();
        assert!(!(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste()));
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert_eq!(terminal.master.get_termios().unwrap().local_flags, modes.local_flags);
        assert!(screen.contents().contains("the planted fault"), "{}", screen.contents());
    }
}
