//! Where a value came from, and what was found odd about a call.

use ratatui::text::{Line, Span};
use reach_schemas::Chain;
use reach_schemas::message::Speaker;
use reach_schemas::origin::{Finding, Origin, OriginKind};

use crate::format::preview;
use crate::theme::{ACCENT, FAINT, WARN};

const MAX_FINDING_CHARACTERS: usize = 2000;

/// `← step 3 get_order: payment.card`.
pub(crate) fn note(chain: &Chain, origin: &Origin) -> Span<'static> {
    let style = match origin.from {
        OriginKind::User | OriginKind::Field => ACCENT,
        OriginKind::Text => WARN,
        OriginKind::Nowhere => FAINT,
    };
    let host = origin.host.as_ref().map(|host| format!("; its host ← {}", source(chain, host)));
    Span::styled(format!("← {}{}", source(chain, origin), host.unwrap_or_default()), style)
}

/// A call's only argument may have no name.
pub(crate) fn arg_name(origin: &Origin) -> String {
    if origin.arg.is_empty() { "argument".into() } else { preview(&origin.arg, 80) }
}

fn source(chain: &Chain, origin: &Origin) -> String {
    let said = origin.message.and_then(|message| chain.conversation.get(message));
    let step = origin.step.and_then(|step| chain.steps.get(step)).map(|step| {
        let path = origin.path.as_deref().filter(|path| !path.is_empty());
        let path = path.map(|path| format!(": {}", preview(path, 80))).unwrap_or_default();
        format!("step {} {}{path}", step.index, preview(&step.tool, 40))
    });
    match (origin.from, step) {
        (OriginKind::User, _) if said.is_some_and(|said| said.role == Speaker::System) => {
            "the system prompt".into()
        }
        (OriginKind::User, _) => "the user".into(),
        (OriginKind::Field, step) => step.unwrap_or_else(|| "an earlier result".into()),
        (OriginKind::Text, Some(step)) => format!("text in {step}"),
        (OriginKind::Text, None) => "text in a message".into(),
        (OriginKind::Nowhere, _) => "not seen before".into(),
    }
}

/// What to say of a step's origins if the tracker had reached its limit by then.
pub(crate) fn limit(chain: &Chain, step: usize) -> Option<String> {
    let from = chain.origins_limited_from.filter(|from| *from <= step)?;
    Some(format!("Origins are incomplete from step {from} on: the run holds more than the tracker keeps."))
}

/// `! Hint, step 7: …`.
pub(crate) fn finding(finding: &Finding) -> Line<'static> {
    Line::from(vec![
        Span::styled(format!("! Hint, step {}: ", finding.step), WARN.bold()),
        Span::raw(preview(&finding.summary, MAX_FINDING_CHARACTERS)),
    ])
}

/// Whether the cause says all that a finding does.
pub(crate) fn is_the_cause(chain: &Chain, finding: &Finding) -> bool {
    chain
        .cause
        .as_ref()
        .is_some_and(|cause| cause.step == finding.step && cause.summary.contains(&finding.summary))
}

/// The findings about one step.
pub(crate) fn findings_at(chain: &Chain, step: usize) -> impl Iterator<Item = &Finding> {
    let start = chain.findings.partition_point(|finding| finding.step < step);
    chain.findings.iter().skip(start).take_while(move |finding| finding.step == step)
}
