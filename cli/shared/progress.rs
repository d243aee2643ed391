//! Progress on standard error. It shows only on a terminal, and is cleared when it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) fn bytes(total: u64) -> ProgressBar {
    shown(ProgressBar::new(total), "{wide_bar} {bytes} of {total_bytes}, {eta} left")
}

/// Its length is set once it is known.
pub(crate) fn records() -> ProgressBar {
    shown(ProgressBar::no_length(), "{wide_bar} {human_pos} of {human_len} records, {eta} left")
}

/// For work that tells nothing of how far it has come.
pub(crate) fn spinner(message: &'static str) -> ProgressBar {
    shown(ProgressBar::new_spinner().with_message(message), "{spinner} {msg} {elapsed}")
}

fn shown(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
