//! Runs the real binary, apart from the user's own servers and data.

mod clickhouse;
mod command;
pub(crate) mod runs;
mod server;
mod terminal;

use std::time::{Duration, Instant};

pub(crate) use command::{Run, Sandbox};
pub(crate) use server::{ADMIN_KEY, Reply, Server};
pub(crate) use terminal::Terminal;

/// Long enough for a busy machine. A test that passes never waits it out.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Asks until there is an answer.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(started.elapsed() < TIMEOUT, "gave up waiting: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
