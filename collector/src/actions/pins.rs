//! What a pinned key may see. Every route that answers such a key narrows its answer with these conditions.
//!
//! An event is within the pins if its user (or else its trace's), its agent and its scene each are. One that names
//! no user, agent or scene is outside a pin on that.

use reach_schemas::keys::Pins;

use crate::store::string_literal;

/// A SQL predicate for the rows of `actions` that are within the pins.
pub(crate) fn within(pins: &Pins) -> String {
    let any = |column: &str, names: Vec<String>| match names.is_empty() {
        true => "1".into(),
        false => format!("{column} IN ({})", names.join(", ")),
    };
    let scenes = pins.scenes.iter().map(|scene| folded_scene(&string_literal(scene)));
    [
        any("for_user", pins.users.iter().map(|user| string_literal(user)).collect()),
        any("agent_id", pins.agent.iter().map(|agent| string_literal(agent)).collect()),
        any(&folded_scene("scene"), scenes.collect()),
    ]
    .join(" AND ")
}

/// A SQL predicate for the rows of `events` that are within the pins, among those that meet `condition` in `actions`.
pub(crate) fn events_within(pins: &Pins, condition: &str) -> String {
    match pins.is_empty() {
        true => "1".into(),
        false => format!(
            "(log, leaf) GLOBAL IN (SELECT log, leaf FROM actions FINAL WHERE {condition} AND {})",
            within(pins)
        ),
    }
}

/// The same for whole traces, with their verdicts. An evaluation names no agent or scene, so its verdict is within the
/// pins on those when all the rest of its trace is. [`Owners`](super::Owners) counts it the same way.
pub(crate) fn events_and_verdicts_within(pins: &Pins, of_traces: &str) -> String {
    if pins.is_empty() {
        return "1".into();
    }
    let is_theirs = within(&Pins { users: pins.users.clone(), ..Pins::default() });
    let is_seen =
        format!("({} OR (kind = 'verdict' AND agent_id = '' AND scene = '' AND {is_theirs}))", within(pins));
    format!(
        "(log, leaf) GLOBAL IN (SELECT log, leaf FROM actions FINAL WHERE {of_traces} AND {is_seen} AND ({}
             OR trace_id GLOBAL NOT IN (SELECT trace_id FROM actions FINAL WHERE {of_traces} AND NOT {is_seen})))",
        within(pins)
    )
}

/// A scene as policies compare it: `OrderRefund` is `order_refund`.
pub(crate) fn folded_scene(scene: &str) -> String {
    format!("lowerUTF8(replaceRegexpAll({scene}, '[-_]', ''))")
}
