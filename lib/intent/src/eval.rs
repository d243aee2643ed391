//! Sample requests, replayed against the tools before a launch. Nothing runs, and no model picks.

use std::collections::BTreeMap;

use reach_schemas::Object;
use reach_schemas::text::prefix;
use serde::{Deserialize, Serialize};

use super::embeddings::BATCH;
use super::terms::Words;
use super::{EmbeddingError, MAX_INTENT_BYTES, Request, Resolver};

/// A request, and the tool that it should lead to.
#[derive(Debug, Clone, Deserialize)]
pub struct Case {
    /// The request in words.
    pub query: String,
    /// The right tool; null for a request that must run nothing.
    #[serde(deserialize_with = "Option::deserialize")]
    pub tool: Option<String>,
}

/// How well the requests were routed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Evaluation {
    /// The requests.
    pub cases: usize,
    /// Those whose tool was ranked first, or that have none and ran none.
    pub first: usize,
    /// Those whose tool was among the five best.
    pub shortlisted: usize,
    /// Those for which a tool was chosen unaided.
    pub routed: usize,
    /// Of those, the ones for which it was the wrong tool.
    pub wrong: usize,
    /// The pairs of tools that were confused, most often first.
    pub confused: Vec<Confusion>,
}

/// One tool ranked first in place of another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Confusion {
    /// The right tool, if there was one.
    pub wanted: Option<String>,
    /// The tool that came first.
    pub got: String,
    /// How often.
    pub count: usize,
    /// The first request for which it did.
    pub example: String,
}

impl Resolver {
    /// Routes each case as for a caller who may reach every tool.
    pub async fn evaluate(&self, cases: &[Case]) -> Result<Evaluation, EmbeddingError> {
        let mut evaluation = Evaluation { cases: cases.len(), ..Evaluation::default() };
        let mut confusions: BTreeMap<(Option<String>, String), (usize, &str)> = BTreeMap::new();
        for batch in cases.chunks(BATCH) {
            let queries: Vec<&str> =
                batch.iter().map(|case| prefix(case.query.trim(), MAX_INTENT_BYTES)).collect();
            let mut similarities = self.similarities(&queries).await?.into_iter();
            for (case, query) in batch.iter().zip(queries) {
                let request = Request {
                    words: query,
                    masked: query,
                    args: &Object::new(),
                    namespace: None,
                    reachable: &self.tools,
                };
                let (words, similarities) = (Words::of(query), similarities.next());
                let found = match self.by_name_or_rule(&request, &words) {
                    Some(settled) => settled,
                    None => self.retrieve(&request, &words, similarities.as_deref()).await,
                };
                let mut ranked = found.candidates.iter().map(|candidate| &candidate.tool);
                let top = if case.tool.is_some() { ranked.clone().next() } else { found.tool.as_ref() };
                let is_right = top == case.tool.as_ref();
                evaluation.first += usize::from(is_right);
                evaluation.shortlisted +=
                    usize::from(is_right || ranked.any(|tool| Some(tool) == case.tool.as_ref()));
                evaluation.routed += usize::from(found.tool.is_some());
                evaluation.wrong += usize::from(found.tool.is_some() && !is_right);
                if let Some(got) = top.filter(|_| !is_right) {
                    confusions.entry((case.tool.clone(), got.clone())).or_insert((0, query)).0 += 1;
                }
            }
        }
        evaluation.confused = (confusions.into_iter())
            .map(|((wanted, got), (count, example))| Confusion {
                wanted,
                got,
                count,
                example: example.into(),
            })
            .collect();
        evaluation.confused.sort_by_key(|confusion| std::cmp::Reverse(confusion.count));
        Ok(evaluation)
    }
}
