//! A call that edits files, as unified diffs.

use std::time::Duration;

use ratatui::style::Style;
use reach_schemas::json::{Fields, View};
use reach_schemas::{Step, StepKind};
use similar::TextDiff;

use crate::format::preview;
use crate::theme::{ACCENT, BAD, GOOD, PLAIN};

/// The names that agents and MCP servers give to the parts of an edit.
const PATH: &[&str] = &["file_path", "path", "filePath", "absolute_path", "filename", "notebook_path"];
const OLD: &[&str] = &["old_string", "old_str", "oldString", "old_text", "oldText"];
const NEW: &[&str] = &["new_string", "new_str", "newString", "new_text", "newText"];
const WHOLE: &[&str] = &["content", "contents", "file_text", "new_source"];
const PATCH: &[&str] = &["patch", "diff", "unified_diff"];
/// Where Codex's patches begin, which may be in the middle of a shell command.
const PATCH_START: &str = "*** Begin Patch";
const PATCH_END: &str = "*** End Patch";
/// Larger arguments are shown as they are, so that a frame stays quick.
const MAX_BYTES: usize = 256 << 10;
const MAX_EDITS: usize = 50;
/// After this long, the rest of a diff is coarser.
const DIFF_TIMEOUT: Duration = Duration::from_millis(10);

pub(crate) struct Edit {
    /// What was done to which file.
    pub(crate) title: String,
    pub(crate) diff: String,
}

pub(crate) fn of(step: &Step) -> Option<Edit> {
    let args =
        step.args.as_ref().filter(|args| step.kind == StepKind::Tool && args.get().len() <= MAX_BYTES)?;
    let args = View::from(args);
    let fields = args.fields();
    let path = text(&fields, PATH).map(|path| preview(&path, 200));
    let edit =
        |verb: &str, diff| Edit { title: format!("{verb} {}", path.as_deref().unwrap_or("of files")), diff };

    let several = fields.objects("edits");
    let replaced: String = several.iter().take(MAX_EDITS).chain([&fields]).filter_map(replacement).collect();
    if !replaced.is_empty() {
        let rest = several.len().checked_sub(MAX_EDITS).filter(|rest| *rest > 0);
        return Some(edit("Edit", replaced + &rest.map(|rest| format!("… {rest} more")).unwrap_or_default()));
    }
    if let Some(whole) = text(&fields, WHOLE).filter(|_| path.is_some()) {
        return Some(edit("Write", whole.lines().flat_map(|line| ["+", line, "\n"]).collect()));
    }
    let patch = text(&fields, PATCH).filter(|patch| patch.contains("@@")).or_else(|| embedded_patch(args))?;
    Some(edit("Patch", patch))
}

pub(crate) fn line_style(line: &str) -> Style {
    match line.chars().next() {
        Some('+') => GOOD,
        Some('-') => BAD,
        Some('@' | '*') => ACCENT,
        _ => PLAIN,
    }
}

fn text(fields: &Fields<'_>, names: &[&str]) -> Option<String> {
    Some(fields.any(names)?.as_str()?.into_owned())
}

/// The hunks have no line numbers, since the call does not say where in the file its text is.
fn replacement(fields: &Fields<'_>) -> Option<String> {
    let (old, new) = (text(fields, OLD)?, text(fields, NEW).unwrap_or_default());
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&old, &new);
    let mut hunks = String::new();
    for hunk in diff.grouped_ops(3) {
        hunks.push_str("@@\n");
        let changes = hunk.iter().flat_map(|operation| diff.iter_changes(operation));
        hunks.extend(changes.map(|change| format!("{}{}\n", change.tag(), change.value())));
    }
    Some(hunks)
}

fn embedded_patch(args: View<'_>) -> Option<String> {
    let holders = reach_schemas::json::tokens(args.get()).filter(|token| token.text.contains(PATCH_START));
    let text = { holders }.next()?.unquoted();
    let (_, patch) = text.split_once(PATCH_START)?;
    Some(patch.split_once(PATCH_END)?.0.trim_matches('\n').to_owned())
}

#[cfg(test)]
mod tests {
    use reach_schemas::Json;
    use serde_json::{Value, json};

    use super::*;

    fn shown(args: Value) -> Option<String> {
        let edit = of(&Step { args: Some(Json::of(&args)), ..Step::default() })?;
        Some(format!("{}\n{}", edit.title, edit.diff))
    }

    #[test]
    fn each_way_to_edit_a_file_is_a_diff() {
        let replaced = json!({"file_path": "a.rs", "old_string": "one\ntwo", "new_string": "one\n2"});
        assert_eq!(shown(replaced).unwrap(), "Edit a.rs\n@@\n one\n-two\n+2\n");
        let several = json!({"path": "a.rs", "edits": [{"oldText": "a", "newText": "b"}, {"oldText": "c"}]});
        assert_eq!(shown(several).unwrap(), "Edit a.rs\n@@\n-a\n+b\n@@\n-c\n");
        assert_eq!(shown(json!({"path": "b", "content": "x\ny"})).unwrap(), "Write b\n+x\n+y\n");
        let script = "apply_patch <<'E'\n*** Begin Patch\n*** Update File: c\n-a\n+b\n*** End Patch\nE";
        assert_eq!(
            shown(json!({"command": ["bash", "-lc", script]})).unwrap(),
            "Patch of files\n*** Update File: c\n-a\n+b"
        );
        assert_eq!(shown(json!({"to": "ana", "content": "Hello"})), None);
    }
}
