//! The real debugger in a pseudo-terminal: from start to its first frame, and from a key to the next frame.

use std::io::{BufWriter, Read, Write};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::Options;
use crate::payloads::{SampleCall, SampleCalls, USUAL_TEXT_BYTES};
use crate::process::megabytes_in;
use crate::report::{Unit, alone, quantile, rounds};
use crate::wire::event_line;

const TIMEOUT: Duration = Duration::from_secs(120);
const HISTORY_BYTES: usize = 100_000_000;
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
        measure(name, &file, options)?;
    }
    measure("a Claude Code history of 100 MB", &history(options)?, options)
}

fn measure(name: &str, file: &NamedTempFile, options: &Options) -> anyhow::Result<()> {
    let [first, next, peak] = rounds(options.rounds, || replay(file))?;
    alone(&format!("`replay --file`, {name}: start to first frame"), Unit::Millis, &first)?;
    alone(&format!("`replay --file`, {name}: key to frame, p95"), Unit::Millis, &next)?;
    alone(&format!("`replay --file`, {name}: peak memory"), Unit::Megabytes, &peak)?;
    Ok(())
}

/// Turns of three lines: words, a call, and a result of 20 to 200 lines, which Claude Code writes twice.
fn history(options: &Options) -> anyhow::Result<NamedTempFile> {
    let (file, calls) = (NamedTempFile::new()?, SampleCalls::new(options.seed, HISTORY_BYTES / 1000));
    let (mut writer, mut bytes) = (BufWriter::new(file.reopen()?), 0);
    for turn in 0.. {
        let code = |row: usize| {
            format!(
                "{row:6}\t    let {} = find(\"{}\");\n",
                calls.words.word(row),
                calls.words.word(turn % 1000)
            )
        };
        let result: String = (0..20 + turn % 181).map(code).collect();
        let (id, input) = (format!("toolu_{turn:024}"), json!({"order_id": calls.order_id(turn)}));
        let blocks = [
            ("assistant", json!({"type": "text", "text": "I will look at the next order."}), None),
            ("assistant", json!({"type": "tool_use", "id": id, "name": "shop.lookup", "input": input}), None),
            (
                "user",
                json!({"type": "tool_result", "tool_use_id": id, "content": result}),
                Some(json!({"stdout": result})),
            ),
        ];
        for (number, (role, block, details)) in (turn * 3..).zip(blocks) {
            let usage = json!({"input_tokens": 4, "cache_read_input_tokens": 20_000, "output_tokens": 90});
            let message = match role {
                "user" => json!({"role": role, "content": [block]}),
                _ => {
                    json!({"id": format!("msg_{turn:024}"), "role": role, "model": "claude-sonnet-4-5", "content": [block], "usage": usage})
                }
            };
            let line = json!({
                "parentUuid": format!("{number:036}"), "isSidechain": false, "cwd": "/home/me/shop", "sessionId": "s",
                "type": role, "message": message, "uuid": format!("{:036}", number + 1),
                "timestamp": calls.began(0) + SignedDuration::from_secs(number as i64), "toolUseResult": details,
            });
            let line = format!("{line}\n");
            writer.write_all(line.as_bytes())?;
            bytes += line.len();
        }
        if bytes >= options.scaled(HISTORY_BYTES) {
            break;
        }
    }
    writer.flush()?;
    Ok(file)
}

fn replay(file: &NamedTempFile) -> anyhow::Result<[f64; 3]> {
    let terminal = native_pty_system().openpty(PtySize { rows: 50, cols: 200, ..PtySize::default() })?;
    let (screen, mut keyboard) = (watch(terminal.master.try_clone_reader()?), terminal.master.take_writer()?);
    let mut command = CommandBuilder::new("reach");
    command.args(["replay", "--file"]);
    command.arg(file.path());

    let started = Instant::now();
    let mut child = terminal.slave.spawn_command(command)?;
    let status = format!("/proc/{}/status", child.process_id().unwrap_or_default());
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
        let peak = megabytes_in(&std::fs::read_to_string(&status).unwrap_or_default(), "VmHWM:");
        Ok([first_frame, quantile(&frames, 0.95), peak.unwrap_or_default()])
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
