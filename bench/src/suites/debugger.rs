//! The real debugger in a pseudo-terminal: from start to its first frame, and from a key to the next frame.

use std::io::{Read, Write};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use tempfile::NamedTempFile;

use crate::Options;
use crate::payloads::{SampleCall, SampleCalls, USUAL_TEXT_BYTES};
use crate::report::{Unit, alone, quantile, rounds};
use crate::wire::event_line;

const TIMEOUT: Duration = Duration::from_secs(120);
const KEY_PRESSES: usize = 40;

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    for (name, steps, text_bytes) in [
        ("10,000 steps", options.scaled(10_000), USUAL_TEXT_BYTES),
        ("100,000 steps", options.scaled(100_000), USUAL_TEXT_BYTES),
        ("50 results of 1 MB", 50, options.scaled(1_000_000)),
    ] {
        let mut calls = SampleCalls::new(options.seed, steps);
        calls.text_bytes = text_bytes;
        let mut file = NamedTempFile::new()?;
        for number in 0..steps {
            let call = SampleCall {
                trace_id: [1; 16],
                tool: "shop.lookup".into(),
                failed: false,
                ..calls.get(number)
            };
            file.write_all(event_line(&call).as_bytes())?;
        }
        let [first, next] = rounds(options.rounds, || replay(&file))?;
        alone(&format!("`replay --file`, {name}: start to first frame"), Unit::Millis, &first)?;
        alone(&format!("`replay --file`, {name}: key to frame, p95"), Unit::Millis, &next)?;
    }
    Ok(())
}

fn replay(file: &NamedTempFile) -> anyhow::Result<[f64; 2]> {
    let terminal = native_pty_system().openpty(PtySize { rows: 50, cols: 200, ..PtySize::default() })?;
    let (screen, mut keyboard) = (watch(terminal.master.try_clone_reader()?), terminal.master.take_writer()?);
    let mut command = CommandBuilder::new("reach");
    command.args(["replay", "--file"]);
    command.arg(file.path());

    let started = Instant::now();
    let mut child = terminal.slave.spawn_command(command)?;
    let mut measure = || {
        let mut drawn = Vec::new();
        while memchr::memmem::find(&drawn, b"shop.lookup").is_none() {
            drawn.extend(screen.recv_timeout(TIMEOUT)?);
        }
        let first_frame = started.elapsed().as_secs_f64() * 1e3;
        keyboard.write_all(b"g")?;
        let mut frames = Vec::new();
        for _ in 0..KEY_PRESSES {
            while screen.recv_timeout(Duration::from_millis(30)).is_ok() {}
            let pressed = Instant::now();
            keyboard.write_all(b"j")?;
            screen.recv_timeout(TIMEOUT)?;
            frames.push(pressed.elapsed().as_secs_f64() * 1e3);
        }
        Ok([first_frame, quantile(&frames, 0.95)])
    };
    let measured = measure();
    child.kill()?;
    child.wait()?;
    measured
}

fn watch(mut output: Box<dyn Read + Send>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = output.read(&mut buffer)
            && sender.send(buffer[..length].to_vec()).is_ok()
        {}
    });
    receiver
}
