//! Each step's place in the tree and in its loop.

use reach_schemas::{Chain, Effect, Status, Step, StepKind};

/// Where a step stands in a loop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lap {
    pub(crate) of_loop: usize,
    /// From 0.
    pub(crate) round: usize,
    /// The step that stood in its place one round earlier.
    pub(crate) earlier: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Node {
    pub(crate) parent: Option<usize>,
    pub(crate) lap: Option<Lap>,
    /// The loop whose heading stands for this step when it is folded.
    pub(crate) under_loop: Option<usize>,
    pub(super) depth: Depth,
    pub(super) descendants: usize,
    pub(super) kind: StepKind,
    pub(super) status: Status,
    pub(super) effect: Effect,
    pub(super) is_plumbing: bool,
    /// Whether any step beneath it is not plumbing.
    pub(super) holds_more_than_plumbing: bool,
}

/// How many steps stand above a row.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Depth {
    pub(super) in_spans: u32,
    pub(super) in_conversation: u32,
}

/// A node for each step, and the steps' indexes depth first.
pub(super) fn of(chain: &Chain) -> (Vec<Node>, Vec<usize>) {
    let has_conversation =
        chain.steps.iter().any(|step| matches!(step.kind, StepKind::Tool | StepKind::Model));
    let cause = chain.cause.as_ref().map(|cause| cause.step);
    let node = |(index, step): (usize, &Step)| Node {
        parent: step.parent.filter(|parent| *parent < index),
        kind: step.kind,
        status: step.status,
        effect: step.decision.effect,
        ..Node::default()
    };
    let mut nodes: Vec<Node> = chain.steps.iter().enumerate().map(node).collect();
    let mut holds_failure = vec![false; nodes.len()];
    for index in (0..nodes.len()).rev() {
        let node = &mut nodes[index];
        // A span that only passes on the failure of a step beneath it adds nothing.
        let is_news = cause == Some(index) || (node.status == Status::Error && !holds_failure[index]);
        node.is_plumbing = has_conversation && !is_news && is_framework_span(&chain.steps[index]);
        let node = *node;
        if let Some(parent) = node.parent {
            nodes[parent].descendants += node.descendants + 1;
            nodes[parent].holds_more_than_plumbing |= node.holds_more_than_plumbing || !node.is_plumbing;
            holds_failure[parent] |= holds_failure[index] || node.status == Status::Error;
        }
    }
    for index in 0..nodes.len() {
        if let Some(Node { depth, is_plumbing, .. }) = nodes[index].parent.map(|parent| nodes[parent]) {
            let in_conversation = depth.in_conversation + u32::from(!is_plumbing);
            nodes[index].depth = Depth { in_spans: depth.in_spans + 1, in_conversation };
        }
    }
    let order = depth_first(&nodes);
    place_loops(&mut nodes, &order, chain);
    (nodes, order)
}

/// LangGraph names the node around each of a model's turns `agent`, and its tracers take that for an agent.
fn is_framework_span(step: &Step) -> bool {
    let is_graph_node = step.kind == StepKind::Agent && step.tool == "agent" && step.parent.is_some();
    (step.kind == StepKind::Other || is_graph_node) && step.decision.effect == Effect::Unchecked
}

/// A loop takes in its own steps, what lies beneath them, and the model's turns between them.
fn place_loops(nodes: &mut [Node], order: &[usize], chain: &Chain) {
    let mut steps_left = vec![0_usize; chain.loops.len()];
    for (of_loop, found) in chain.loops.iter().enumerate() {
        let period = found.period.max(1);
        for (place, step) in found.steps.iter().enumerate() {
            if let Some(node) = nodes.get_mut(*step).filter(|node| node.lap.is_none()) {
                let earlier = place.checked_sub(period).map(|earlier| found.steps[earlier]);
                node.lap = Some(Lap { of_loop, round: place / period, earlier });
                steps_left[of_loop] += 1;
            }
        }
    }
    let mut running = None;
    for &index in order {
        let node = &nodes[index];
        let is_filler = node.kind != StepKind::Tool && node.status == Status::Success;
        let inherited = node.parent.and_then(|parent| {
            let parent = &nodes[parent];
            parent.under_loop.filter(|_| parent.lap.is_some() || is_filler)
        });
        nodes[index].under_loop = match node.lap {
            Some(Lap { of_loop, .. }) => {
                steps_left[of_loop] -= 1;
                running = Some(of_loop).filter(|_| steps_left[of_loop] > 0);
                Some(of_loop)
            }
            None => inherited.or(running.filter(|_| is_filler)),
        };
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
