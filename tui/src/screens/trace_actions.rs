//! What can be done with a trace, wherever it is selected.

use reach_schemas::Step;
use reach_schemas::text::shell_word;
use reach_schemas::verdict::NewVerdict;

use super::diff::Diff;
use crate::describe::step::recorded;
use crate::keymap::Action;
use crate::screens::{Context, PromptError, Purpose};

pub(super) const VERDICT_HINT: &str = "passed or failed (p or f will do), then a note if you like";

pub(super) fn act(action: Action, trace_id: &str, context: &mut Context) {
    match action {
        Action::CopyId | Action::CopyValue => context.copy(trace_id.to_owned()),
        Action::CopyCommand => context.copy(command("replay", &[trace_id], context)),
        Action::Mark if context.marked.as_deref() == Some(trace_id) => {
            context.marked = None;
            context.say("Unmarked. = compares with the nearest run that passed.");
        }
        Action::Mark => {
            context.marked = Some(trace_id.to_owned());
            context.say("Marked. Press = on another trace to compare the two.");
        }
        Action::Compare => {
            let other = context.marked.clone().filter(|marked| marked != trace_id);
            Diff::open(trace_id, other, context);
        }
        Action::Verdict if context.file.is_some() => {
            context.refuse("A file cannot keep a verdict. Load it into a server with `reach import` first.")
        }
        Action::Verdict => {
            context.prompt(Purpose::Verdict { trace_id: trace_id.to_owned() }, "Verdict", VERDICT_HINT, "")
        }
        Action::Export => {
            let name = crate::format::file_name(trace_id);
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

/// Reads `failed wrong card`.
pub(crate) fn parse_verdict(trace_id: &str, text: &str) -> Result<NewVerdict, PromptError> {
    let (word, note) = text.split_once([' ', ':']).unwrap_or((text, ""));
    let passed = match word.to_lowercase().as_str() {
        "p" | "pass" | "passed" => true,
        "f" | "fail" | "failed" => false,
        _ => return Err(PromptError::NotAVerdict),
    };
    let note = Some(note.trim().to_owned()).filter(|note| !note.is_empty());
    Ok(NewVerdict { trace_id: trace_id.to_owned(), passed: Some(passed), note, ..NewVerdict::default() })
}

/// A command that reads from the same source. `verb` may have flags.
pub(super) fn command(verb: &str, words: &[&str], context: &Context) -> String {
    let file =
        context.file.as_deref().map(|file| format!(" --file={}", shell_word(file))).unwrap_or_default();
    let guard = if words.iter().any(|word| word.starts_with('-')) { " --" } else { "" };
    let words: String = words.iter().map(|word| format!(" {}", shell_word(word))).collect();
    format!("reach {verb}{file}{guard}{words}")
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
