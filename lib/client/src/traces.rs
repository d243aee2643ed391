//! Listing, searching and opening traces.

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reach_schemas::failures::{Failures, SplitBy};
use reach_schemas::traces::{
    ChainPage, Overview, OverviewQuery, SearchQuery, SearchReply, TailEvent, TraceFilter, TracePage,
};
use reach_schemas::{Chain, Event, Step};
use reqwest::{Method, RequestBuilder};

use crate::{Client, ClientError};

impl Client {
    /// One page of the trace list.
    pub async fn traces(&self, filter: &TraceFilter) -> Result<TracePage, ClientError> {
        self.get(&["api", "traces"], filter).await
    }

    /// One page of the list as whole chains. The payloads of a large one are `deferred`.
    pub async fn chains(&self, filter: &TraceFilter) -> Result<ChainPage, ClientError> {
        self.get(&["api", "chains"], filter).await
    }

    /// The failed runs among those that a filter keeps, grouped by what went wrong.
    pub async fn failures(&self, filter: &TraceFilter, by: Option<SplitBy>) -> Result<Failures, ClientError> {
        self.json(self.request(Method::GET, &["api", "failures"]).query(filter).query(&[("by", by)])).await
    }

    /// A trace, by its id or a unique prefix. The payloads of a large one are `deferred`.
    ///
    /// An unknown id is refused with 404, and an ambiguous prefix with 409, naming the candidates.
    pub async fn trace(&self, id: &str) -> Result<Chain, ClientError> {
        self.json(self.trace_request(id, &[])).await
    }

    /// One step of a trace, with its payloads.
    pub async fn step(&self, id: &str, index: usize) -> Result<Step, ClientError> {
        self.json(self.trace_request(id, &["steps", &index.to_string()])).await
    }

    /// Every event of a trace, whole and in order of arrival, with the policy sets that it cites.
    pub async fn trace_events(&self, id: &str) -> Result<Vec<Event>, ClientError> {
        let lines = self.lines(self.trace_request(id, &["events"])).await?;
        lines.map(|line| self.decode(line?.as_bytes())).try_collect().await
    }

    fn trace_request(&self, id: &str, rest: &[&str]) -> RequestBuilder {
        // URL parsers drop these segments, and these characters, from a path.
        let fits_in_path = !matches!(id, "." | "..") && !id.contains(['\t', '\n', '\r']);
        let path = [&["api", "traces", if fits_in_path { id } else { "-" }], rest].concat();
        self.request(Method::GET, &path).query(&[("id", (!fits_in_path).then_some(id))])
    }

    /// One page of the events that match, newest first.
    pub async fn search(&self, query: &SearchQuery) -> Result<SearchReply, ClientError> {
        self.get(&["api", "search"], query).await
    }

    /// Calls, errors, denials, loops and latency, over time and by tool and policy; and tokens and cost.
    pub async fn overview(&self, query: &OverviewQuery) -> Result<Overview, ClientError> {
        self.get(&["api", "overview"], query).await
    }

    /// Events as they arrive. The stream ends if the server stops, or if this reader falls behind.
    pub async fn tail(&self) -> Result<BoxStream<'static, Result<TailEvent, ClientError>>, ClientError> {
        let client = self.clone();
        let lines = self.lines(self.request(Method::GET, &["api", "tail"])).await?;
        let events = lines.try_filter_map(move |line| {
            std::future::ready(
                line.strip_prefix("data:").map(|data| client.decode(data.as_bytes())).transpose(),
            )
        });
        Ok(events.boxed())
    }
}
