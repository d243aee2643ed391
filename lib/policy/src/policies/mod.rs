//! The policy set: loading, deciding and explaining.

pub(crate) mod comparison;
mod compile;
pub(crate) mod condition;
mod decide;
mod explain;
mod index;
mod limits;
pub(crate) mod policy;
mod prospects;
mod ruling;
mod scope;
pub(crate) mod spec;
pub(crate) mod target;
mod verify;

use std::sync::Arc;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use reach_schemas::decision::{PolicySetRecord, PolicyTexts};
use sha2::{Digest, Sha256};

use crate::config::Origin;
use crate::names::{choices, fold_name};
use crate::{Catalogue, ConfigError, Source};
use index::Index;
pub use limits::{Cost, NotAnAmount, Per, ResourceLimits};
use policy::{Policy, PolicyId};
pub use ruling::Ruling;
pub use scope::Scoped;
use spec::{PoliciesYaml, PolicySpec};
use target::{Coverage, Target};

/// The policies in force, checked against the tools and indexed. The default is the empty set, which denies all.
#[derive(Debug)]
pub struct PolicySet {
    /// From the most specific to the least.
    pub(crate) policies: Vec<Policy>,
    index: Index,
    hash: String,
    has_scopes: bool,
    /// The folded names of the fields whose values no explanation shows.
    sensitive: HashSet<CompactString>,
}

impl Default for PolicySet {
    fn default() -> Self {
        Self::of(Vec::new(), &Catalogue::default())
    }
}

impl PolicySet {
    /// Reads policies.yaml. The folders of `paths_under` must be full paths with no links in them.
    pub fn parse(source: &Source, catalogue: &Catalogue) -> Result<Self, ConfigError> {
        Self::parse_resolving(source, catalogue, &str::to_owned)
    }

    /// Reads policies.yaml, with each folder of `paths_under` resolved as the paths of calls will be.
    pub fn parse_resolving(
        source: &Source,
        catalogue: &Catalogue,
        resolve_folder: &dyn Fn(&str) -> String,
    ) -> Result<Self, ConfigError> {
        let PoliciesYaml { policies: specs } = source.parse()?;
        let mut texts = source.item_texts("policies").unwrap_or_default().into_iter();
        let mut coverages: HashMap<Target, Arc<Coverage>> = HashMap::default();
        let mut names = HashSet::default();
        let mut policies = Vec::with_capacity(specs.len());
        for (place, spec) in specs.into_iter().enumerate() {
            let origin = Origin::item(source, "policies", place);
            if !names.insert(spec.name.clone()) {
                let error = origin.error_at(&["name"], format!("duplicate policy name `{}`", spec.name));
                return Err(error.with_help("decisions cite policies by name, so give each its own"));
            }
            let target = Target::read(&spec, &origin)?;
            let coverage = match coverages.get(&target) {
                Some(known) => known.clone(),
                None => Arc::new(Coverage::of(target.clone(), catalogue, &origin)?),
            };
            coverages.insert(target, coverage.clone());
            // Text that borrows from an anchor elsewhere would not show the whole rule.
            let stands_alone = |text: &String| !text.contains(": *") && !text.contains("- *");
            let text = texts.next().filter(stands_alone).unwrap_or_else(|| written_out(&spec));
            let policy = compile::compile(spec, text, coverage, origin, resolve_folder)?;
            verify::verify(&policy)?;
            policies.push(policy);
        }
        policies.sort_by(Policy::precedence);
        link_exceptions(&mut policies)?;
        Ok(Self::of(policies, catalogue))
    }

    fn of(policies: Vec<Policy>, catalogue: &Catalogue) -> Self {
        let mut texts: Vec<&str> = policies.iter().map(|policy| policy.text.as_str()).collect();
        texts.sort_unstable();
        let digest =
            texts.iter().fold(Sha256::new(), |hasher, text| hasher.chain_update(text).chain_update([0]));
        let sensitive = catalogue.all_versions().flat_map(|tool| &tool.spec().sensitive);
        Self {
            index: Index::new(&policies),
            hash: digest.finalize().iter().take(16).map(|byte| format!("{byte:02x}")).collect(),
            has_scopes: policies.iter().any(|policy| !policy.spec.data.scope.is_empty()),
            sensitive: sensitive.filter_map(|field| field.rsplit('.').next()).map(fold_name).collect(),
            policies,
        }
    }

    /// What decisions cite. It covers each policy's text, and not their order.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// The set as it is recorded.
    pub fn record(&self) -> PolicySetRecord {
        let texts = self.policies.iter().map(|policy| (policy.name().to_owned(), policy.text.clone()));
        PolicySetRecord { hash: self.hash.clone(), policies: texts.collect::<PolicyTexts>() }
    }

    /// How many policies it has.
    pub fn len(&self) -> usize {
        self.policies.len()
    }

    /// The `resource_limits` of every policy.
    pub fn limits(&self) -> impl Iterator<Item = &ResourceLimits> {
        self.policies.iter().map(|policy| &policy.spec.resource_limits)
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.policies.is_empty()
    }

    /// Ids come only from this set's own index.
    pub(crate) fn get(&self, id: PolicyId) -> &Policy {
        &self.policies[id]
    }
}

fn written_out(spec: &PolicySpec) -> String {
    crate::config::to_yaml(&[spec]).trim_end().into()
}

fn link_exceptions(policies: &mut [Policy]) -> Result<(), ConfigError> {
    let ids: HashMap<&str, PolicyId> =
        policies.iter().enumerate().map(|(id, each)| (each.name(), id)).collect();
    let mut links = Vec::new();
    for (id, exception) in policies.iter().enumerate() {
        for name in &exception.spec.overrides {
            let fail = |problem, help| exception.origin.error_at(&["overrides"], problem).with_help(help);
            let Some(&general) = ids.get(name.as_str()) else {
                return Err(fail(
                    format!("unknown policy `{name}`"),
                    choices(name, policies.iter().map(Policy::name)),
                ));
            };
            if !exception.is_more_specific_than(&policies[general]) {
                let problem = format!("`{}` is not more specific than `{name}`", exception.name());
                return Err(fail(problem, explain::exception_advice(exception, &policies[general])));
            }
            links.push((general, id));
        }
    }
    links.into_iter().for_each(|(general, exception)| policies[general].overridden_by.push(exception));
    Ok(())
}
