//! How two steps differ.

use ratatui::text::{Line, Span};
use reach_schemas::chain::{Aspect, Diff, DiffRow};
use reach_schemas::{Chain, Json, Step, StepKind};

use crate::format::{json_preview, preview};
use crate::theme::{self, BAD, FAINT, GOOD};

const MAX_FIELDS: usize = 30;
const VALUE_CHARACTERS: usize = 240;

/// The steps that a row of a diff sets side by side.
pub(crate) fn sides<'a>(row: &DiffRow, left: &'a Chain, right: &'a Chain) -> [Option<&'a Step>; 2] {
    [(row.left, left), (row.right, right)].map(|(step, chain)| chain.steps.get(step?))
}

/// The indexes of the rows worth reading: the calls and the first difference, or all where there is no call.
pub(crate) fn shown_rows(diff: &Diff, left: &Chain, right: &Chain) -> Vec<usize> {
    let is_call = |row| sides(row, left, right).into_iter().flatten().any(|step| step.kind == StepKind::Tool);
    let has_calls = diff.rows.iter().any(is_call);
    let is_shown = |row: &usize| !has_calls || diff.first == Some(*row) || is_call(&diff.rows[*row]);
    (0..diff.rows.len()).filter(is_shown).collect()
}

/// The sign between the two sides.
pub(crate) fn sign(row: &DiffRow) -> Span<'static> {
    match (row.left, row.right) {
        (Some(_), None) => Span::styled("-", BAD.bold()),
        (None, _) => Span::styled("+", GOOD.bold()),
        _ if row.differs.is_empty() => Span::styled("=", FAINT),
        _ => Span::styled("≠", theme::WARN.bold()),
    }
}

/// Each thing that differs: the left side after `-`, and the right after `+`.
pub(crate) fn differences(row: &DiffRow, sides: [Option<&Step>; 2]) -> Vec<Line<'static>> {
    let is_one_tool = !row.differs.contains(&Aspect::Tool);
    let ([Some(left), Some(right)], true) = (sides, is_one_tool) else {
        let headlines = sides.map(|step| {
            step.map(|step| Line::from(super::step::headline(step, 2 * VALUE_CHARACTERS)).to_string())
        });
        let title = if sides.iter().all(Option::is_some) { "tool" } else { "only one trace has this step" };
        return change(title.into(), headlines);
    };
    let both = |part: &dyn Fn(&Step) -> Option<String>| [part(left), part(right)];
    let mut lines = Vec::new();
    for aspect in &row.differs {
        match aspect {
            Aspect::Tool => {}
            Aspect::Arguments => lines.extend(fields("arguments", &left.args, &right.args)),
            Aspect::Decision => {
                let verdicts =
                    both(&|step| Some(Line::from(super::decision::verdict(&step.decision)).to_string()));
                lines.extend(change("decision".into(), verdicts));
            }
            Aspect::Result => {
                lines.extend(change("status".into(), both(&|step| Some(step.status.to_string()))));
                lines.extend(change(
                    "error".into(),
                    both(&|step| Some(preview(step.error.as_ref()?, VALUE_CHARACTERS))),
                ));
                lines.extend(fields("result", &left.result, &right.result));
            }
        }
    }
    lines
}

/// The fields in which two payloads differ.
pub(crate) fn fields(name: &str, left: &Option<Json>, right: &Option<Json>) -> Vec<Line<'static>> {
    let changed = reach_analysis::changed_fields(left.as_ref(), right.as_ref());
    let mut lines = Vec::new();
    for field in changed.iter().take(MAX_FIELDS) {
        let title = format!("{name} {}", preview(&field.path, VALUE_CHARACTERS));
        let [left, right] = [&field.left, &field.right].map(Option::as_ref);
        lines.extend(change(title.trim_end().into(), values(left, right, VALUE_CHARACTERS)));
    }
    if changed.len() > MAX_FIELDS {
        lines.push(Line::styled(format!("… more fields of the {name} differ"), FAINT));
    }
    lines
}

/// Two values in brief. Long texts are shown from just before where they part.
pub(crate) fn values(left: Option<&Json>, right: Option<&Json>, characters: usize) -> [Option<String>; 2] {
    let (Some(left), Some(right)) = (left.and_then(Json::as_str), right.and_then(Json::as_str)) else {
        return [left, right].map(|json| {
            json.map(|json| match json.as_str() {
                Some(text) => format!("\"{}\"", preview(&text, characters)),
                None => json_preview(json.get(), characters),
            })
        });
    };
    let shared = left.bytes().zip(right.bytes()).take_while(|(left, right)| left == right).count();
    let start = if shared > characters / 2 { left.floor_char_boundary(shared - characters / 4) } else { 0 };
    let lead = if start > 0 { "…" } else { "" };
    [left, right]
        .map(|text| Some(format!("\"{lead}{}\"", preview(text.get(start..).unwrap_or_default(), characters))))
}

fn change(title: String, [left, right]: [Option<String>; 2]) -> Vec<Line<'static>> {
    if left == right {
        return Vec::new();
    }
    let mut lines = vec![Line::styled(title, theme::STRONG)];
    lines.extend(left.map(|left| Line::styled(format!("  - {left}"), BAD)));
    lines.extend(right.map(|right| Line::styled(format!("  + {right}"), GOOD)));
    lines
}
