//! The keys, as data. Dispatch, the footer, the help screen and docs/debugger-keys.md all read this one table, and a
//! key has one action everywhere.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// Which way to look from the cursor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Way {
    #[default]
    Next,
    Previous,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Motion {
    Row(Way),
    HalfPage(Way),
    Page(Way),
    End(Way),
}

/// What a jump looks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Step,
    Error,
    Denial,
    Loop,
    Match,
    Change,
    Finding,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Move(Motion),
    Fold,
    Unfold,
    Open,
    Back,
    Pane(Way),
    Zoom,
    Help,
    Quit,
    Show(Place),
    Refresh,
    Search,
    Filter,
    Status,
    TimeRange,
    Sort(Way),
    Reverse,
    Split,
    Pause,
    Speed(Way),
    Jump(Target, Way),
    Cause,
    Why,
    Origin,
    Uses,
    Plumbing,
    Verdict,
    Session(Way),
    Mark,
    Compare,
    Export,
    TestCase,
    CopyValue,
    CopyId,
    CopyCommand,
    Approve,
    ApproveLike,
    Reject,
}

/// A kind of screen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Traces,
    Overview,
    Approvals,
    Failures,
    Replay,
    Diff,
}

#[derive(Debug)]
pub(crate) struct Binding {
    pub(crate) keys: &'static [&'static str],
    pub(crate) action: Action,
    /// A word or two, for the footer.
    pub(crate) label: &'static str,
    pub(crate) help: &'static str,
    /// Where it works; empty for everywhere.
    pub(crate) places: &'static [Place],
}

impl Binding {
    pub(crate) fn works_in(&self, place: Place) -> bool {
        self.places.is_empty() || self.places.contains(&place)
    }

    /// `Traces, Replay`, or nothing if it works everywhere.
    pub(crate) fn place_names(&self) -> String {
        self.places.iter().map(|place| format!("{place:?}")).collect::<Vec<_>>().join(", ")
    }
}

const fn bind(
    keys: &'static [&'static str],
    action: Action,
    label: &'static str,
    help: &'static str,
    places: &'static [Place],
) -> Binding {
    Binding { keys, action, label, help, places }
}

/// Every key, by group.
#[rustfmt::skip]
pub(crate) const GROUPS: &[(&str, &[Binding])] = {
    use Action::*;
    use Place::*;
    use Way::*;
    &[
        ("Move", &[
            bind(&["j", "↓"], Move(Motion::Row(Next)), "down", "Down", &[]),
            bind(&["k", "↑"], Move(Motion::Row(Previous)), "up", "Up", &[]),
            bind(&["h", "←"], Fold, "fold", "Fold, or go left", &[]),
            bind(&["l", "→"], Unfold, "unfold", "Unfold, or go right", &[]),
            bind(&["ctrl-d"], Move(Motion::HalfPage(Next)), "down", "Half a page down", &[]),
            bind(&["ctrl-u"], Move(Motion::HalfPage(Previous)), "up", "Half a page up", &[]),
            bind(&["pgdn", "ctrl-f"], Move(Motion::Page(Next)), "down", "A page down", &[]),
            bind(&["pgup", "ctrl-b"], Move(Motion::Page(Previous)), "up", "A page up", &[]),
            bind(&["g", "home"], Move(Motion::End(Previous)), "top", "To the top", &[]),
            bind(&["G", "end"], Move(Motion::End(Next)), "bottom", "To the bottom", &[]),
            bind(&["enter"], Open, "open", "Open what is selected", &[]),
            bind(&["esc"], Back, "back", "Go back", &[]),
            bind(&["tab"], Pane(Next), "pane", "Next pane", &[Replay, Diff, Overview, Approvals]),
            bind(&["shift-tab"], Pane(Previous), "pane", "Previous pane", &[Replay, Diff, Overview, Approvals]),
            bind(&["z"], Zoom, "zoom", "Zoom the pane in or out", &[Replay, Diff, Overview, Approvals]),
        ]),
        ("Find", &[
            bind(&["/"], Search, "search", "Search", &[Traces, Replay, Overview, Approvals]),
            bind(&["n"], Jump(Target::Match, Next), "next match", "Next match", &[Replay]),
            bind(&["N"], Jump(Target::Match, Previous), "match", "Previous match", &[Replay]),
            bind(&["f"], Filter, "filter", "Filter as you type", &[Traces, Failures]),
            bind(&["s"], Status, "status", "All, failed, looping, pending", &[Traces]),
            bind(&["t"], TimeRange, "time", "Set the time range", &[Traces, Overview, Failures]),
            bind(&[">"], Sort(Next), "sort", "Sort by the next column", &[Traces]),
            bind(&["<"], Sort(Previous), "sort", "Sort by the previous one", &[Traces]),
            bind(&["S"], Reverse, "reverse", "Reverse the order", &[Traces]),
            bind(&["V"], Split, "by version", "Split by version, and more", &[Failures]),
        ]),
        ("Replay", &[
            bind(&["c"], Cause, "cause", "Go to the cause", &[Replay]),
            bind(&["b"], Origin, "origin", "Where a value came from", &[Replay]),
            bind(&["u"], Uses, "uses", "Later calls that used it", &[Replay]),
            bind(&["!"], Jump(Target::Finding, Next), "hint", "Next hint", &[Replay]),
            bind(&["p"], Plumbing, "spans", "Show or hide plumbing spans", &[Replay]),
            bind(&["w"], Why, "why", "Why it was allowed or denied", &[Replay]),
            bind(&["."], Jump(Target::Step, Next), "next step", "Step forward, from any pane", &[Replay]),
            bind(&[","], Jump(Target::Step, Previous), "step", "Step back, from any pane", &[Replay]),
            bind(&["e"], Jump(Target::Error, Next), "error", "Next error", &[Replay]),
            bind(&["E"], Jump(Target::Error, Previous), "error", "Previous error", &[Replay]),
            bind(&["d"], Jump(Target::Denial, Next), "denial", "Next denial", &[Replay]),
            bind(&["D"], Jump(Target::Denial, Previous), "denial", "Previous denial", &[Replay]),
            bind(&["W"], Jump(Target::Write, Next), "write", "Next write", &[Replay]),
            bind(&["o"], Jump(Target::Loop, Next), "loop", "Next loop", &[Replay]),
            bind(&["O"], Jump(Target::Loop, Previous), "loop", "Previous loop", &[Replay]),
            bind(&["space"], Pause, "play/pause", "Play or pause; freeze the list", &[Traces, Replay]),
            bind(&["+"], Speed(Next), "faster", "Play faster", &[Replay]),
            bind(&["-"], Speed(Previous), "slower", "Play slower", &[Replay]),
            bind(&["]"], Session(Next), "later", "The session's next trace", &[Replay]),
            bind(&["["], Session(Previous), "earlier", "The session's previous trace", &[Replay]),
        ]),
        ("Compare", &[
            bind(&["="], Compare, "diff", "Diff with a run that passed", &[Traces, Replay]),
            bind(&["m"], Mark, "mark", "Mark a trace for = to use", &[Traces, Replay]),
            bind(&["v"], Verdict, "verdict", "Say if the run passed", &[Traces, Replay]),
            bind(&["i"], Jump(Target::Change, Next), "next change", "Next change (diff, what if)", &[Replay, Diff]),
            bind(&["I"], Jump(Target::Change, Previous), "change", "Previous change", &[Replay, Diff]),
        ]),
        ("Take away", &[
            bind(&["y"], CopyValue, "copy", "Copy the selected value", &[]),
            bind(&["Y"], CopyId, "copy id", "Copy the trace id", &[Traces, Replay, Diff, Approvals]),
            bind(&["C"], CopyCommand, "copy command", "Copy a command for this view", &[Traces, Replay, Diff, Approvals, Failures]),
            bind(&["x"], Export, "export", "Export the trace to a file", &[Traces, Replay]),
            bind(&["T"], TestCase, "test", "Save a policy test or fixture", &[Replay]),
        ]),
        ("Approve", &[
            bind(&["a"], Approve, "approve", "Approve the call", &[Approvals]),
            bind(&["A"], ApproveLike, "approve like", "Also like calls in its trace", &[Approvals]),
            bind(&["R"], Reject, "reject", "Reject the call", &[Approvals]),
        ]),
        ("Screens", &[
            bind(&["1"], Show(Traces), "Traces", "Traces", &[]),
            bind(&["2"], Show(Overview), "Overview", "Overview", &[]),
            bind(&["3"], Show(Approvals), "Approvals", "Approvals", &[]),
            bind(&["4"], Show(Failures), "Failures", "Failures", &[]),
            bind(&["r"], Refresh, "reload", "Load again", &[]),
            bind(&["?"], Help, "help", "All the keys", &[]),
            bind(&["q", "ctrl-c"], Quit, "quit", "Quit", &[]),
        ]),
    ]
};

/// The keys that have a name rather than a character.
pub(crate) const NAMED_KEYS: &[(KeyCode, &str)] = &[
    (KeyCode::Up, "↑"),
    (KeyCode::Down, "↓"),
    (KeyCode::Left, "←"),
    (KeyCode::Right, "→"),
    (KeyCode::PageUp, "pgup"),
    (KeyCode::PageDown, "pgdn"),
    (KeyCode::Home, "home"),
    (KeyCode::End, "end"),
    (KeyCode::Enter, "enter"),
    (KeyCode::Esc, "esc"),
    (KeyCode::Tab, "tab"),
    (KeyCode::BackTab, "shift-tab"),
    (KeyCode::Char(' '), "space"),
];

pub(crate) fn bindings() -> impl Iterator<Item = &'static Binding> {
    GROUPS.iter().flat_map(|(_, bindings)| *bindings)
}

pub(crate) fn for_key(key: KeyEvent) -> Option<&'static Binding> {
    let name = match NAMED_KEYS.iter().find(|(code, _)| *code == key.code) {
        Some((_, name)) => (*name).to_owned(),
        None if key.modifiers.contains(KeyModifiers::CONTROL) => format!("ctrl-{}", key.code.as_char()?),
        None => key.code.as_char()?.to_string(),
    };
    bindings().find(|binding| binding.keys.contains(&name.as_str()))
}

pub(crate) fn for_action(action: Action) -> Option<&'static Binding> {
    bindings().find(|binding| binding.action == action)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_key_has_one_action() {
        let mut seen = BTreeSet::new();
        for key in bindings().flat_map(|binding| binding.keys) {
            assert!(seen.insert(key), "{key} is bound twice");
        }
    }

    #[test]
    fn the_docs_list_every_key() {
        let mut tables = String::new();
        for (group, bindings) in GROUPS {
            tables += &format!("\n## {group}\n\n| Key | Does | Where |\n|---|---|---|\n");
            for binding in *bindings {
                let places =
                    if binding.places.is_empty() { "everywhere".into() } else { binding.place_names() };
                tables += &format!("| `{}` | {} | {places} |\n", binding.keys.join("` `"), binding.help);
            }
        }
        let page = include_str!("../../docs/debugger-keys.md");
        assert!(page.contains(&tables), "docs/debugger-keys.md should hold:\n{tables}");
    }
}
