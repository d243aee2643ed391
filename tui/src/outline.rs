//! A chain as flat rows: the tree in reading order, with each loop under one heading.
//!
//! A chain may come from a file, so no index in it is trusted. Building is linear in its steps.

use std::collections::BTreeSet;

use reach_schemas::{Chain, Status, StepKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Row {
    Step(usize),
    /// The heading of the loop with this index.
    Loop(usize),
}

/// Where a step stands in a loop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lap {
    pub(crate) of_loop: usize,
    /// From 0.
    pub(crate) round: usize,
    /// The step that stood in its place one round earlier.
    pub(crate) earlier: Option<usize>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Node {
    pub(crate) parent: Option<usize>,
    pub(crate) depth: usize,
    pub(crate) descendants: usize,
    pub(crate) lap: Option<Lap>,
    /// The loop whose heading stands for this step when it is folded.
    pub(crate) under_loop: Option<usize>,
}

/// What the reader has changed: steps start open, and loops closed.
#[derive(Debug, Clone, Default)]
pub(crate) struct Folds {
    pub(crate) closed_steps: BTreeSet<usize>,
    pub(crate) open_loops: BTreeSet<usize>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Outline {
    nodes: Vec<Node>,
    /// The steps, depth first.
    pub(crate) order: Vec<usize>,
}

impl Outline {
    pub(crate) fn of(chain: &Chain) -> Self {
        let mut nodes = vec![Node::default(); chain.steps.len()];
        for (index, step) in chain.steps.iter().enumerate() {
            nodes[index].parent = step.parent.filter(|parent| *parent < index);
            nodes[index].depth = nodes[index].parent.map_or(0, |parent| nodes[parent].depth + 1);
        }
        for index in (0..nodes.len()).rev() {
            if let Some(parent) = nodes[index].parent {
                nodes[parent].descendants += nodes[index].descendants + 1;
            }
        }
        let mut outline = Self { order: depth_first(&nodes), nodes };
        outline.place_loops(chain);
        outline
    }

    pub(crate) fn node(&self, step: usize) -> &Node {
        const NONE: &Node = &Node { parent: None, depth: 0, descendants: 0, lap: None, under_loop: None };
        self.nodes.get(step).unwrap_or(NONE)
    }

    pub(crate) fn rows(&self, folds: &Folds) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut headed = BTreeSet::new();
        let mut to_skip = 0;
        for &step in &self.order {
            if to_skip > 0 {
                to_skip -= 1;
                continue;
            }
            let node = self.node(step);
            if let Some(found) = node.under_loop {
                if headed.insert(found) {
                    rows.push(Row::Loop(found));
                }
                if !folds.open_loops.contains(&found) {
                    continue;
                }
            }
            rows.push(Row::Step(step));
            if folds.closed_steps.contains(&step) {
                to_skip = node.descendants;
            }
        }
        rows
    }

    /// A loop takes in its own steps, what lies beneath them, and the model's turns between them.
    fn place_loops(&mut self, chain: &Chain) {
        let mut steps_left = vec![0_usize; chain.loops.len()];
        for (of_loop, found) in chain.loops.iter().enumerate() {
            let period = found.period.max(1);
            for (place, step) in found.steps.iter().enumerate() {
                if let Some(node) = self.nodes.get_mut(*step).filter(|node| node.lap.is_none()) {
                    let earlier = place.checked_sub(period).map(|earlier| found.steps[earlier]);
                    node.lap = Some(Lap { of_loop, round: place / period, earlier });
                    steps_left[of_loop] += 1;
                }
            }
        }
        let mut running = None;
        for &index in &self.order {
            let (node, step) = (&self.nodes[index], &chain.steps[index]);
            let is_filler = step.kind != StepKind::Tool && step.status == Status::Success;
            let inherited = node.parent.and_then(|parent| {
                let parent = &self.nodes[parent];
                parent.under_loop.filter(|_| parent.lap.is_some() || is_filler)
            });
            self.nodes[index].under_loop = match node.lap {
                Some(Lap { of_loop, .. }) => {
                    steps_left[of_loop] -= 1;
                    running = Some(of_loop).filter(|_| steps_left[of_loop] > 0);
                    Some(of_loop)
                }
                None => inherited.or(running.filter(|_| is_filler)),
            };
        }
    }
}

/// Parents come before their children, so one pass can hand each subtree its stretch of the order.
fn depth_first(nodes: &[Node]) -> Vec<usize> {
    let mut order = vec![0; nodes.len()];
    let mut next_below = vec![0; nodes.len()];
    let mut next_root = 0;
    for (index, node) in nodes.iter().enumerate() {
        let next = node.parent.map_or(&mut next_root, |parent| &mut next_below[parent]);
        let place = *next;
        *next += node.descendants + 1;
        order[place] = index;
        next_below[index] = place + 1;
    }
    order
}

#[cfg(test)]
mod tests {
    use reach_schemas::{Loop, Step};

    use super::*;

    fn step(kind: StepKind, parent: Option<usize>) -> Step {
        Step { kind, parent, ..Step::default() }
    }

    #[test]
    fn children_follow_their_parent() {
        let parents = [None, None, Some(0), Some(1), Some(2), Some(99)];
        let chain =
            Chain { steps: parents.map(|parent| step(StepKind::Agent, parent)).into(), ..Chain::default() };
        let outline = Outline::of(&chain);
        assert_eq!(outline.order, [0, 2, 4, 1, 3, 5]);
        let folds = Folds { closed_steps: [0].into(), ..Folds::default() };
        assert_eq!(outline.rows(&folds), [0, 1, 3, 5].map(Row::Step));
    }

    #[test]
    fn a_loop_folds_its_turns_but_not_other_calls() {
        use StepKind::{Model, Tool};
        let chain = Chain {
            steps: [Tool, Model, Tool, Tool, Model, Tool, Model].map(|kind| step(kind, None)).into(),
            loops: vec![Loop { steps: vec![0, 2, 5, 99], period: 1, ..Loop::default() }],
            ..Chain::default()
        };
        let outline = Outline::of(&chain);
        assert_eq!(outline.rows(&Folds::default()), [Row::Loop(0), Row::Step(3), Row::Step(6)]);
        assert_eq!(outline.node(5).lap, Some(Lap { of_loop: 0, round: 2, earlier: Some(2) }));
    }
}
