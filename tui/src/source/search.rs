//! Search, by event and by run.

use std::collections::BTreeSet;

use reach_client::{Client, ClientError};
use reach_query::search::OneHitPer;
use reach_schemas::Json;
use reach_schemas::traces::{SearchQuery, SearchReply};

use super::{PAGE, Source, ask};

const DEFAULT_RUNS: u32 = 50;
/// How many pages of events are read for one page of runs. A few long runs may fill them all.
const MAX_PAGES: usize = 20;

impl Source {
    /// One page of the events that match.
    pub async fn search(&self, query: SearchQuery) -> Result<SearchReply, ClientError> {
        match self {
            Self::Server(client) => client.search(&query).await,
            Self::File(file) => ask(file, move |file| file.search(&query, OneHitPer::Step)).await,
        }
    }

    /// One page of the runs that match, each by its newest hit. `total` still counts events.
    pub async fn search_runs(&self, query: SearchQuery) -> Result<SearchReply, ClientError> {
        match self {
            Self::Server(client) => first_hit_of_each_run(client, query).await,
            Self::File(file) => ask(file, move |file| file.search(&query, OneHitPer::Run)).await,
        }
    }
}

/// The cursor holds the server's own, and the runs that earlier pages listed.
async fn first_hit_of_each_run(client: &Client, mut query: SearchQuery) -> Result<SearchReply, ClientError> {
    let wanted = query.limit.unwrap_or(DEFAULT_RUNS).max(1);
    let continued = query.cursor.as_deref().and_then(|cursor| serde_json::from_str(cursor).ok());
    let (mut cursor, mut listed): (Option<String>, BTreeSet<String>) =
        continued.unwrap_or_else(|| (query.cursor.take(), BTreeSet::new()));
    let (mut reply, mut page_size) = (SearchReply::default(), wanted);
    for _ in 0..MAX_PAGES {
        page_size = page_size.saturating_mul(4).min(PAGE);
        let asked = SearchQuery { cursor: cursor.clone(), limit: Some(page_size), ..query.clone() };
        let SearchReply { total, hits, next, behind, unanswered } = client.search(&asked).await?;
        (reply.total, reply.behind, reply.unanswered) = (total, behind, unanswered);
        for hit in hits {
            if reply.hits.len() == wanted as usize && !listed.contains(&hit.trace_id) {
                // The next page of runs reads this page of events again.
                return Ok(SearchReply { next: Some(Json::of(&(cursor, listed)).to_string()), ..reply });
            }
            reply.hits.extend(listed.insert(hit.trace_id.clone()).then_some(hit));
        }
        if next.is_none() {
            return Ok(reply);
        }
        cursor = next;
    }
    Ok(SearchReply { next: Some(Json::of(&(cursor, listed)).to_string()), ..reply })
}
