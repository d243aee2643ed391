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
    pub(super) writes: bool,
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

/// What lies beneath a step.
#[derive(Clone, Copy, Default)]
struct Beneath {
    /// Whether a step failed or is pending.
    has_faltered: bool,
    /// Whether there is a call or a turn that no other agent made.
    has_work: bool,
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
        writes: step.writes,
        is_plumbing: is_framework_span(step),
        ..Node::default()
    };
    let mut nodes: Vec<Node> = chain.steps.iter().enumerate().map(node).collect();
    let mut beneath = vec![Beneath::default(); nodes.len()];
    for index in (0..nodes.len()).rev() {
        let (node, own) = (&mut nodes[index], beneath[index]);
        let has_faltered = node.status != Status::Success;
        // A span that only passes on how a step beneath it ended adds nothing.
        let is_news = cause == Some(index) || (has_faltered && !own.has_faltered);
        let only_wraps_agents = node.kind == StepKind::Agent
            && node.parent.is_none()
            && node.holds_more_than_plumbing
            && !own.has_work;
        node.is_plumbing = has_conversation && !is_news && (only_wraps_agents || node.is_plumbing);
        let node = *node;
        if let Some(parent) = node.parent {
            nodes[parent].descendants += node.descendants + 1;
            nodes[parent].holds_more_than_plumbing |= node.holds_more_than_plumbing || !node.is_plumbing;
            beneath[parent].has_faltered |= own.has_faltered || has_faltered;
            beneath[parent].has_work |=
                if node.is_plumbing { own.has_work } else { node.kind != StepKind::Agent };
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

fn is_framework_span(step: &Step) -> bool {
    let is_glue = match step.kind {
        // What a retriever found is part of the conversation.
        StepKind::Other => !step.tool.contains("etriever"),
        // LangGraph names the node around each of a model's turns `agent`, and its tracers take that for an agent.
        StepKind::Agent => step.tool == "agent" && step.parent.is_some(),
        StepKind::Tool | StepKind::Model | StepKind::Missing => false,
    };
    is_glue && step.decision.effect == Effect::Unchecked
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
