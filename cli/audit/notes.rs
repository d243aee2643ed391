//! What the audit commands say on standard error, so that an answer is not misread.

use reach_client::Client;
use reach_schemas::Timestamp;
use reach_schemas::audit::{AuditFilter, Hint};
use reach_schemas::text::{shell_word, visible};

use crate::shared::output;

pub(super) fn period(filter: &AuditFilter) {
    output::period(filter.period(Timestamp::now()).as_deref());
}

/// Prints each likely cause of an empty answer, with the flags that would find something.
pub(super) fn hints(hints: &[Hint]) {
    for hint in hints {
        let flags = hint.change.iter().map(|(name, value)| {
            let flag = name.replace('_', "-");
            match value {
                Some(value) => format!("with --{flag} {}", shell_word(value)),
                None => format!("without --{flag}"),
            }
        });
        let flags = flags.collect::<Vec<_>>().join(" and ");
        let advice = if flags.is_empty() { flags } else { format!(" Try it {flags}") };
        note!("{}", visible(&format!("{}{advice}", hint.message)));
    }
}

/// For a command whose own reply has no hints. It has succeeded, so a failure here is not reported.
pub(super) async fn why_empty(client: &Client, filter: &AuditFilter) {
    if let Ok(page) = client.audit(&AuditFilter { limit: Some(1), ..filter.clone() }).await {
        hints(&page.hints);
    }
}
