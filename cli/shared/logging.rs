//! Logs on standard error, with secrets masked at every level.

use std::io::{self, IsTerminal, Write};

use reach_schemas::Redactor;
use tracing_subscriber::EnvFilter;

/// How log lines are written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    /// For people
    #[default]
    Text,
    /// One JSON object a line
    Json,
}

/// Starts logging. `REACH_LOG` (such as `debug` or `reach_router=trace`) replaces `default_filter`.
pub(crate) fn start(default_filter: &str, format: LogFormat) {
    let filter = EnvFilter::try_from_env("REACH_LOG").unwrap_or_else(|_| EnvFilter::new(default_filter));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(move || MaskedStderr(format));
    // Reporting a failed write would panic, and a full disk must not take a thread with it.
    let logs = logs.log_internal_errors(false);
    // This fails only if logging has started already.
    let _ = match format {
        LogFormat::Text => logs.with_target(false).with_ansi(io::stderr().is_terminal()).try_init(),
        LogFormat::Json => logs.json().flatten_event(true).try_init(),
    };
}

/// The subscriber writes each record in one call, so no secret is split between two.
struct MaskedStderr(LogFormat);

impl Write for MaskedStderr {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(record);
        match self.0 {
            LogFormat::Text => write!(io::stderr(), "{}", Redactor::default().text(&text))?,
            LogFormat::Json => {
                let mut json = reach_schemas::Json::parse(&text)?;
                Redactor::default().json(&mut json);
                writeln!(io::stderr(), "{json}")?;
            }
        }
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
