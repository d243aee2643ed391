//! Agents that delegate in a circle: the same hand-over again, further down the same line of delegation.

use super::Call;
use super::recent::Recent;

/// How many agents of a line of delegation are remembered, which is one more than the longest circle.
const REMEMBERED: usize = 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Standing {
    #[default]
    Clear,
    Warned,
    Refused,
}

/// The agents above a call and its own, nearest first, each once for as long as it kept the work.
#[derive(Debug, Clone, Copy, Default)]
struct Line {
    agents: [u32; REMEMBERED],
    standing: Standing,
}

#[derive(Debug, Default)]
pub(super) struct Circles {
    lines: Recent<Line>,
}

impl Circles {
    pub(super) fn enter(&mut self, call: &Call) -> Standing {
        let Some(id) = call.id else { return Standing::Clear };
        let mut line = Line::default();
        if let Some(parent) = call.parent
            && let Some(above) = self.lines.get(parent)
        {
            // Writing it again keeps a parent with many children from being forgotten.
            self.lines.insert(parent, above);
            line = above;
        }
        // Zero marks an empty place.
        let agent = call.agent as u32 | 1;
        let [giver, ..] = line.agents;
        if agent != giver && call.agent != 0 {
            let is_repeat = line.agents.windows(2).any(|hand_over| hand_over == [agent, giver]);
            line.standing = match line.standing {
                _ if !is_repeat => Standing::Clear,
                Standing::Clear => Standing::Warned,
                _ => Standing::Refused,
            };
            line.agents.rotate_right(1);
            line.agents[0] = agent;
        }
        self.lines.insert(id, line);
        line.standing
    }

    pub(super) fn has_warned(&self, call: &Call) -> bool {
        call.id.and_then(|id| self.lines.get(id)).is_some_and(|line| line.standing != Standing::Clear)
    }
}
