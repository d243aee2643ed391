//! Finds the policies on a tool for a role and a scene, in a time that does not grow with the rest of the set.

use compact_str::CompactString;
use foldhash::HashMap;

use super::policy::{Policy, PolicyId};
use super::target::Target;
use crate::Tool;
use crate::names::namespaces_of;

/// A row with more policies than this is indexed by scene, so that a call is not tried on all of them.
const SCENE_INDEX_THRESHOLD: usize = 32;
/// In an indexed row, how many policies of other scenes are tried on each side of the call's own, in order of name.
const NEIGHBOURS: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Index {
    tools: HashMap<CompactString, TargetPolicies>,
    namespaces: HashMap<CompactString, TargetPolicies>,
    tags: HashMap<CompactString, TargetPolicies>,
    everything: Option<TargetPolicies>,
    /// Every policy, whatever its target.
    all: TargetPolicies,
}

/// The policies on one target.
#[derive(Debug, Default)]
struct TargetPolicies {
    by_role: HashMap<CompactString, Row>,
    for_any_role: Row,
    all: Row,
}

/// The policies on one target for one role.
#[derive(Debug, Default)]
struct Row {
    ids: Vec<PolicyId>,
    scene_index: Option<Box<SceneIndex>>,
}

/// The policies of a long row, by scene.
#[derive(Debug)]
struct SceneIndex {
    for_any_scene: Vec<PolicyId>,
    /// Sorted. A policy is here once for each of its scenes.
    by_scene: Vec<(CompactString, PolicyId)>,
}

impl TargetPolicies {
    fn add(&mut self, id: PolicyId, policy: &Policy) {
        self.all.ids.push(id);
        self.for_any_role.ids.extend(policy.roles.is_any().then_some(id));
        policy.roles.0.iter().for_each(|role| self.by_role.entry(role.clone()).or_default().ids.push(id));
    }

    fn index_scenes(&mut self, policies: &[Policy]) {
        for row in self.by_role.values_mut().chain([&mut self.for_any_role]) {
            row.scene_index =
                (row.ids.len() > SCENE_INDEX_THRESHOLD).then(|| Box::new(SceneIndex::of(&row.ids, policies)));
        }
    }

    fn visit(&self, role: Option<&str>, scene: Option<&str>, visit: &mut impl FnMut(PolicyId)) {
        let rows = match role {
            Some(role) => [self.by_role.get(role), Some(&self.for_any_role)],
            None => [Some(&self.all), None],
        };
        for row in rows.into_iter().flatten() {
            match row.scene_index.as_ref().zip(scene) {
                Some((scene_index, scene)) => scene_index.around(scene).into_iter().for_each(&mut *visit),
                None => row.ids.iter().copied().for_each(&mut *visit),
            }
        }
    }
}

impl SceneIndex {
    fn of(ids: &[PolicyId], policies: &[Policy]) -> Self {
        let scenes = |id: PolicyId| policies[id].scenes.0.iter().map(move |scene| (scene.clone(), id));
        let mut by_scene: Vec<_> = ids.iter().copied().flat_map(scenes).collect();
        by_scene.sort_unstable();
        let for_any_scene = ids.iter().copied().filter(|id| policies[*id].scenes.is_any()).collect();
        Self { for_any_scene, by_scene }
    }

    /// Every policy that could match in `scene`, and a few that would be near misses.
    fn around(&self, scene: &str) -> Vec<PolicyId> {
        let start = self.by_scene.partition_point(|(name, _)| name.as_str() < scene);
        let end = self.by_scene.partition_point(|(name, _)| name.as_str() <= scene);
        let near = self.by_scene.iter().take(end + NEIGHBOURS).skip(start.saturating_sub(NEIGHBOURS));
        let mut ids: Vec<_> = near.map(|(_, id)| *id).collect();
        ids.sort_unstable();
        ids.dedup();
        ids.extend(&self.for_any_scene);
        ids
    }
}

impl Index {
    pub(super) fn new(policies: &[Policy]) -> Self {
        let mut index = Self::default();
        for (id, policy) in policies.iter().enumerate() {
            index.all.add(id, policy);
            match &policy.coverage.target {
                Target::Tools(names) => {
                    names.iter().for_each(|name| index.tools.entry(name.into()).or_default().add(id, policy));
                }
                Target::Namespace(name) => index.namespaces.entry(name.into()).or_default().add(id, policy),
                Target::Tag(name) => index.tags.entry(name.into()).or_default().add(id, policy),
                Target::Everything => index.everything.get_or_insert_default().add(id, policy),
            }
        }
        let named = [&mut index.tools, &mut index.namespaces, &mut index.tags];
        let shelves = named.into_iter().flat_map(HashMap::values_mut).chain(&mut index.everything);
        shelves.for_each(|on_target| on_target.index_scenes(policies));
        index
    }

    /// Visits each policy on `tool` once, in no set order: those of a folded role, or those of all roles.
    pub(super) fn visit(&self, tool: &Tool, role: Option<&str>, visit: impl FnMut(PolicyId)) {
        self.visit_in_scene(tool, role, None, visit);
    }

    /// As [`visit`](Self::visit), but it may pass over policies that cannot match in a folded scene.
    pub(super) fn visit_in_scene(
        &self,
        tool: &Tool,
        role: Option<&str>,
        scene: Option<&str>,
        mut visit: impl FnMut(PolicyId),
    ) {
        let tags = &tool.spec().permission_tags;
        let distinct_tags =
            tags.iter().enumerate().filter(|(at, tag)| !tags.iter().take(*at).any(|t| t == *tag));
        (self.tools.get(tool.name()).into_iter())
            .chain(namespaces_of(tool.name()).filter_map(|namespace| self.namespaces.get(namespace)))
            .chain(distinct_tags.filter_map(|(_, tag)| self.tags.get(tag.as_str())))
            .chain(&self.everything)
            .for_each(|on_target| on_target.visit(role, scene, &mut visit));
    }

    /// Visits each policy of a folded role, whatever its target.
    pub(super) fn visit_role(&self, role: &str, mut visit: impl FnMut(PolicyId)) {
        self.all.visit(Some(role), None, &mut visit);
    }
}
