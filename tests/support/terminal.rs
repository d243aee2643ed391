//! `reach` in a real pseudo-terminal, with an emulator that reads its screen.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{TIMEOUT, eventually};

pub(crate) struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    output: Arc<Mutex<Output>>,
}

pub(crate) struct Output {
    pub(crate) emulator: vt100::Parser,
    pub(crate) bytes: Vec<u8>,
}

impl Terminal {
    /// Runs a command in a window of 100×30.
    pub(crate) fn run(command: &Command) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env("TERM", "xterm-256color");
        builder.env_remove("NO_COLOR");
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => builder.env(name, value),
                None => builder.env_remove(name),
            }
        }
        let pty = native_pty_system().openpty(PtySize { rows: 30, cols: 100, ..PtySize::default() }).unwrap();
        let child = pty.slave.spawn_command(builder).unwrap();
        let output =
            Arc::new(Mutex::new(Output { emulator: vt100::Parser::new(30, 100, 0), bytes: Vec::new() }));
        let (mut reader, shared) = (pty.master.try_clone_reader().unwrap(), output.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 8192];
            while let Ok(length @ 1..) = reader.read(&mut chunk) {
                let mut output = shared.lock().unwrap();
                output.emulator.process(&chunk[..length]);
                output.bytes.extend(&chunk[..length]);
            }
        });
        Self { child, keyboard: pty.master.take_writer().unwrap(), master: pty.master, output }
    }

    pub(crate) fn output(&self) -> MutexGuard<'_, Output> {
        self.output.lock().unwrap()
    }

    pub(crate) fn types(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub(crate) fn resize(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.output().emulator.screen_mut().set_size(rows, cols);
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        self
    }

    /// Waits until the screen holds this text.
    #[track_caller]
    pub(crate) fn shows(&mut self, text: &str) -> &mut Self {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let screen = self.output().emulator.screen().contents();
            if screen.contains(text) {
                return self;
            }
            assert!(Instant::now() < deadline, "no {text:?} in\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// Waits for a clean exit that leaves the terminal as it was found.
    #[track_caller]
    pub(crate) fn is_given_back(&mut self) {
        assert!(eventually("the debugger to end", || self.child.try_wait().unwrap()).success());
        eventually("the terminal to be restored", || {
            let output = self.output();
            let screen = output.emulator.screen();
            let holds_mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
            (!(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste() || holds_mouse))
                .then_some(())
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
        }
    }
}
