//! Finds the tool that a request in words asks for.
//!
//! The order is: an exact name, the operator's rules, retrieval, and a model that picks among the best few.
//! Retrieval alone chooses only a read, and only when it is far ahead; `never_for` vetoes all but a name.
//! Whatever is chosen is then decided by policy like any other call.

mod embeddings;
mod error;
mod eval;
mod index;
#[cfg(feature = "models")]
mod picker;
mod rules;
mod settings;
mod terms;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::HashSet;
use reach_policy::{Tool, is_within};
use reach_schemas::event::{Candidate, Tokens};
use reach_schemas::{Object, Risk};
use tokio::sync::OnceCell;

pub use error::{EmbeddingError, SettingsError};
pub use eval::{Case, Confusion, Evaluation};
pub use settings::{EmbeddingSettings, IntentSettings, RuleSettings};

use embeddings::{Embedder, Vector};
use index::Index;
use reach_connectors::Binder;
use rules::Rules;
use terms::Words;
pub use terms::split;

/// The longest request.
pub const MAX_INTENT_BYTES: usize = 4096;
/// The share of the score that comes from words when there are embeddings too.
const WORDS_SHARE: f32 = 0.4;
const MAX_CANDIDATES: usize = 5;
/// Below this score a tool is not even offered.
const CANDIDATE_SCORE: f32 = 0.1;
/// Among this many tools the whole margin is needed. Among fewer, a lead is less often luck.
const FULL_MARGIN_TOOLS: f32 = 200.0;
const LEAST_MARGIN_SHARE: f32 = 0.4;

/// Routes requests among one set of tools.
#[derive(Default)]
pub struct Resolver {
    settings: IntentSettings,
    tools: Arc<[Arc<Tool>]>,
    rules: Rules,
    /// Built on first use, since most routers are never sent an intent.
    index: OnceCell<Index>,
    embedder: Option<Embedder>,
    #[cfg(feature = "models")]
    picker: Option<reach_models::Chat>,
}

/// A request in words, and where it may lead.
pub struct Request<'a> {
    /// What was asked.
    pub words: &'a str,
    /// The same with secrets masked, which is all that an endpoint is sent.
    pub masked: &'a str,
    /// The arguments that the caller gave with it.
    pub args: &'a Object,
    /// The namespace that it is confined to.
    pub namespace: Option<&'a str>,
    /// The tools that the caller may reach.
    pub reachable: &'a [Arc<Tool>],
}

/// What a request came to.
#[derive(Debug, Default)]
pub struct Resolution {
    /// The tool, if one was chosen.
    pub tool: Option<String>,
    /// Arguments found in the words. The caller's own take precedence.
    pub args: Object,
    /// Best first.
    pub candidates: Vec<Candidate>,
    /// What the caller should know of the search.
    pub warnings: Vec<String>,
    /// What the picking model wrote.
    pub model_output: Option<String>,
    /// What that cost.
    pub tokens: Option<Tokens>,
}

impl Resolution {
    fn certain(tool: &str, args: Object) -> Self {
        let candidates = vec![Candidate { tool: tool.into(), score: 1.0 }];
        Self { tool: Some(tool.into()), args, candidates, ..Self::default() }
    }
}

impl Resolver {
    /// Checks the settings. Nothing is indexed, loaded or sent yet.
    pub fn new(
        settings: &IntentSettings,
        tools: Vec<Arc<Tool>>,
        binder: &Binder,
    ) -> Result<Self, SettingsError> {
        settings.check()?;
        let embedder = settings.embeddings.as_ref().map(|source| Embedder::new(source, binder));
        #[cfg(feature = "models")]
        let picker =
            settings.model.as_ref().map(|model| reach_models::Chat::new(model, binder.credentials()));
        Ok(Self {
            rules: Rules::new(&settings.rules, &tools)?,
            embedder: embedder.transpose().map_err(SettingsError::Embeddings)?,
            #[cfg(feature = "models")]
            picker: picker.transpose().map_err(SettingsError::Model)?,
            settings: settings.clone(),
            tools: tools.into(),
            index: OnceCell::new(),
        })
    }

    /// Takes over a local model and the tools' vectors, so that an edit to a policy does not pay for them again.
    pub fn inherit(mut self, previous: &Self) -> Self {
        if let (Some(embedder), Some(earlier)) = (&mut self.embedder, &previous.embedder)
            && let Some(source) = &self.settings.embeddings
            && previous.settings.embeddings.as_ref() == Some(source)
        {
            // An endpoint is not taken over, since its credential may have changed.
            if source.folder.is_some() {
                embedder.share_source(earlier);
            }
            if index::passages(&self.tools).eq(index::passages(&previous.tools)) {
                embedder.share_vectors(earlier);
            }
        }
        self
    }

    /// Finds the tool for one request.
    pub async fn resolve(&self, request: &Request<'_>) -> Resolution {
        let words = Words::of(request.words);
        if let Some(settled) = self.by_name_or_rule(request, &words) {
            return settled;
        }
        let (similarities, warning) = match self.similarities(&[request.masked]).await {
            Ok(mut similarities) => (similarities.pop(), None),
            Err(error) => (None, Some(format!("The request was matched by its words alone: {error}"))),
        };
        let mut resolution = self.retrieve(request, &words, similarities.as_deref()).await;
        resolution.warnings.extend(warning);
        #[cfg(feature = "models")]
        if let Some(chat) = &self.picker {
            picker::pick(chat, request, &mut resolution).await;
        }
        resolution
    }

    /// A tool that is named outright need not be reachable: policy then refuses it, and says why.
    fn by_name_or_rule(&self, request: &Request<'_>, words: &Words) -> Option<Resolution> {
        let said = request.words.trim();
        let in_namespace = request.namespace.map(|namespace| format!("{namespace}.{said}"));
        let is_named = |name: &str| name == said || Some(name) == in_namespace.as_deref();
        let mut tools = self.tools.iter().filter(|tool| lies_in(tool.name(), request.namespace));
        if let Some(tool) = tools.find(|tool| is_named(tool.name())) {
            return Some(Resolution::certain(tool.name(), Object::new()));
        }
        let is_member = |tool: &&Arc<Tool>| {
            !said.is_empty()
                && is_within(tool.name(), said)
                && lies_in(tool.name(), request.namespace)
                && !is_vetoed(tool, words)
        };
        match request.reachable.iter().filter(is_member).collect::<Vec<_>>().as_slice() {
            [] => {}
            [only] if only.risk() == Risk::Read => {
                return Some(Resolution::certain(only.name(), Object::new()));
            }
            members => {
                let candidate = |tool: &&Arc<Tool>| Candidate { tool: tool.name().into(), score: 1.0 };
                let candidates = members.iter().take(MAX_CANDIDATES).map(candidate).collect();
                return Some(Resolution { candidates, ..Resolution::default() });
            }
        }
        let is_open = |tool: &Tool| lies_in(tool.name(), request.namespace) && !is_vetoed(tool, words);
        self.rules.first_match(said, is_open).map(|(tool, args)| Resolution::certain(tool.name(), args))
    }

    /// For each request, its similarity to each passage. Empty if there are no embeddings.
    async fn similarities(&self, requests: &[&str]) -> Result<Vec<Vec<f32>>, EmbeddingError> {
        let Some(embedder) = &self.embedder else { return Ok(Vec::new()) };
        let passages =
            embedder.passages(|| index::passages(&self.tools).map(|(_, text)| text).collect()).await?;
        let compare = |request: &Vector| passages.iter().map(|passage| passage.similarity(request)).collect();
        embedder.requests(requests).await?.iter().map(compare).collect()
    }

    async fn retrieve(
        &self,
        request: &Request<'_>,
        words: &Words,
        similarities: Option<&[f32]>,
    ) -> Resolution {
        let build = || {
            let tools = self.tools.clone();
            tokio::task::spawn_blocking(move || Index::new(&tools))
        };
        let index = self.index.get_or_try_init(build).await;
        // Small talk has no word that could point at a tool.
        let Some(index) = index.ok().filter(|_| !words.is_empty()) else { return Resolution::default() };
        let mut scores = vec![0.0_f32; self.tools.len()];
        for (passage, (tool, by_words)) in index.scores(words).enumerate() {
            let by_meaning = similarities.and_then(|similarities| similarities.get(passage));
            let score = by_meaning
                .map_or(by_words, |by_meaning| WORDS_SHARE * by_words + (1.0 - WORDS_SHARE) * by_meaning);
            scores[tool] = scores[tool].max(score);
        }
        let mut ranked: Vec<(&Arc<Tool>, f32)> =
            self.tools.iter().zip(scores).filter(|(_, score)| *score > 0.0).collect();
        ranked.sort_by(|left, right| right.1.total_cmp(&left.1));
        let reachable: HashSet<&str> = request.reachable.iter().map(|tool| tool.name()).collect();
        let is_open = |tool: &Tool| {
            reachable.contains(tool.name())
                && lies_in(tool.name(), request.namespace)
                && !is_vetoed(tool, words)
        };
        let best: Vec<_> =
            ranked.into_iter().filter(|(tool, _)| is_open(tool)).take(MAX_CANDIDATES).collect();

        let share = ((reachable.len() as f32).ln() / FULL_MARGIN_TOOLS.ln()).clamp(LEAST_MARGIN_SHARE, 1.0);
        let runner_up = best.get(1).map_or(0.0, |(_, score)| *score);
        let chosen = best.first().filter(|(tool, score)| {
            let is_clear =
                *score >= self.settings.min_score && score - runner_up >= self.settings.min_margin * share;
            is_clear && tool.risk() == Risk::Read && !words.order_a_change()
        });
        let candidate = |(tool, score): &(&Arc<Tool>, f32)| Candidate {
            tool: tool.name().into(),
            score: (score.min(1.0) * 1000.0).round() / 1000.0,
        };
        Resolution {
            tool: chosen.map(|(tool, _)| tool.name().into()),
            candidates: best.iter().map(candidate).collect(),
            ..Resolution::default()
        }
    }
}

/// The candidates that are worth showing to a caller or a model.
pub fn plausible(candidates: &[Candidate]) -> impl Iterator<Item = &Candidate> {
    candidates.iter().filter(|candidate| candidate.score >= CANDIDATE_SCORE)
}

/// Whether a tool lies in a namespace, if one is given.
pub fn lies_in(tool: &str, namespace: Option<&str>) -> bool {
    namespace.is_none_or(|namespace| is_within(tool, namespace))
}

fn is_vetoed(tool: &Tool, words: &Words) -> bool {
    tool.spec().never_for.iter().any(|phrase| words.contain(phrase))
}
