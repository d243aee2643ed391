//! What can be done with a trace, wherever it is selected.

use reach_schemas::Step;
use reach_schemas::text::shell_word;

use super::diff::Diff;
use crate::describe::step::recorded;
use crate::keymap::Action;
use crate::screens::{Context, Purpose};

pub(super) fn act(action: Action, trace_id: &str, context: &mut Context) {
    match action {
        Action::CopyId | Action::CopyValue => context.copy(trace_id.to_owned()),
        Action::CopyCommand => context.copy(command("replay", &[trace_id], context)),
        Action::Mark if context.marked.as_deref() == Some(trace_id) => {
            context.marked = None;
            context.say("Unmarked. = compares with the nearest successful run.");
        }
        Action::Mark => {
            context.marked = Some(trace_id.to_owned());
            context.say("Marked. Press = on another trace to compare the two.");
        }
        Action::Compare => {
            let other = context.marked.clone().filter(|marked| marked != trace_id);
            Diff::open(trace_id, other, context);
        }
        Action::Export => {
            let name: String = trace_id
                .chars()
                .map(|letter| if letter.is_alphanumeric() || letter == '-' { letter } else { '_' })
                .collect();
            let hint = "One file, with the policies as they were. It opens with reach replay --file.";
            context.prompt(
                Purpose::Export { trace_id: trace_id.to_owned() },
                "Export to",
                hint,
                &format!("{name}.reach.json"),
            );
        }
        _ => {}
    }
}

/// The command that shows these traces, from the same source.
pub(super) fn command(verb: &str, ids: &[&str], context: &Context) -> String {
    let file =
        context.file.as_deref().map(|file| format!(" --file={}", shell_word(file))).unwrap_or_default();
    let guard = if ids.iter().any(|id| id.starts_with('-')) { " --" } else { "" };
    let ids: Vec<String> = ids.iter().map(|id| shell_word(id)).collect();
    format!("reach {verb}{file}{guard} {}", ids.join(" "))
}

/// The command that decides this step again, offline.
pub(super) fn check_command(step: &Step) -> String {
    let facts = step.decision.input.as_ref().filter(|input| !input.facts.is_empty());
    let flags = [
        ("agent", step.agent_id.clone()),
        ("role", step.role.clone()),
        ("scene", step.scene.clone()),
        ("user", step.user_id.clone()),
        ("tool", Some(step.tool.clone())),
        ("operation", step.operation.clone()),
        ("payload", recorded(&step.args).map(|args| args.to_text().into_owned())),
        ("facts", facts.map(|input| reach_schemas::Json::of(&input.facts).to_string())),
    ];
    let flags =
        flags.into_iter().filter_map(|(flag, value)| Some(format!(" --{flag}={}", shell_word(&value?))));
    format!("reach check{}", flags.collect::<String>())
}
