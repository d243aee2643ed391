//! Which rows an erasure covers.

use std::sync::Arc;

use reach_ledger::Extent;
use reach_schemas::Json;
use reach_schemas::audit::Subject;

use super::{RemovalError, Remover, holds, is_left, is_own, is_policy_set, subject};
use crate::audit::reads::READ_PREFIX;
use crate::audit::sql::Params;
use crate::store::any_of;

/// How many different search words of recorded reads are looked for in the erased data, newest first.
const MAX_SEARCHED_WORDS: usize = 2_000;

/// The rows that an erasure covers, as SQL.
pub(super) struct Scope<'a> {
    pub(super) remover: &'a Arc<Remover>,
    pub(super) subject: &'a Subject,
    pub(super) params: Params,
    /// The events that lose their payload and identity.
    pub(super) events: String,
    /// The events that lose their approver's name: the subject's own, or that of a user who is erased from them.
    pub(super) approvers: String,
    /// Recorded reads, and released holds, that name the subject.
    pub(super) reads: String,
}

impl<'a> Scope<'a> {
    pub(super) async fn new(remover: &'a Arc<Remover>, subject: &'a Subject) -> Result<Self, RemovalError> {
        let (mut params, own) = (Params::default(), is_own());
        let has_data = "(fingerprint != 0 OR user_id != '' OR session_id != '')";
        let is_about = subject::is_about(subject, &mut params);
        let events = format!("({is_about} AND {has_data} AND NOT {own} AND NOT {})", is_policy_set());
        let has_approver = is_left(Extent::Approver);
        let approves_own_call = format!(
            "(trace_id, approver) GLOBAL IN (SELECT trace_id, user_id FROM events WHERE user_id != ''
                AND trace_id GLOBAL IN (SELECT trace_id FROM events WHERE {has_approver} AND {events}))"
        );
        let is_approver = subject::is_approver(subject, &mut params);
        let approvers = format!("({has_approver} AND ({is_approver} OR ({events} AND {approves_own_call})))");
        let mut scope = Self { remover, subject, params, events, approvers, reads: String::new() };

        let searched = scope.searched_words_in_events().await?;
        let params = &mut scope.params;
        let names_subject = match subject {
            Subject::Match(text) => subject::mentions(text, params),
            _ => format!("position(payload, {}) > 0", params.text(Json::of(subject.text()).get())),
        };
        let searches =
            searched.chunks(100).map(|words| format!("hasAny({}, {})", searched_words(), params.list(words)));
        let names_it = any_of(searches.collect::<Vec<_>>().into_iter().chain([names_subject]));
        let is_released_hold = holds::is_released();
        scope.reads =
            format!("({own} AND {has_data} AND ({} OR {is_released_hold}) AND {names_it})", is_read());
        Ok(scope)
    }

    pub(super) fn user(&self) -> Option<String> {
        matches!(self.subject, Subject::User(_)).then(|| self.subject.text().into())
    }

    pub(super) async fn fetch<T>(&self, params: &Params, sql: &str) -> Result<Vec<T>, RemovalError>
    where
        T: clickhouse::RowOwned + clickhouse::RowRead,
    {
        Ok(params.query(&self.remover.store.client(), sql).fetch_all().await?)
    }

    pub(super) async fn texts(&self, params: &Params, sql: &str) -> Result<Vec<String>, RemovalError> {
        let rows: Vec<(String, u8)> = self.fetch(params, &format!("SELECT *, 0 FROM ({sql})")).await?;
        Ok(rows.into_iter().map(|(text, _)| text).collect())
    }

    /// How many rows meet a condition, and in how many traces.
    pub(super) async fn count_with(
        &self,
        params: &Params,
        condition: &str,
    ) -> Result<(u64, u64), RemovalError> {
        let sql = format!("SELECT count(), uniqExact(trace_id) FROM events WHERE {condition}");
        Ok(self.fetch(params, &sql).await?.pop().unwrap_or_default())
    }

    pub(super) async fn count(&self, condition: &str) -> Result<(u64, u64), RemovalError> {
        self.count_with(&self.params, condition).await
    }

    /// An auditor who searched for a person's e-mail address named them too.
    async fn searched_words_in_events(&self) -> Result<Vec<String>, RemovalError> {
        let sql = format!(
            "SELECT arrayJoin({}) AS word FROM events WHERE {} AND {}
             GROUP BY word ORDER BY max(received_at) DESC LIMIT {MAX_SEARCHED_WORDS}",
            searched_words(),
            is_own(),
            is_read()
        );
        let mut found = Vec::new();
        for words in self.texts(&Params::default(), &sql).await?.chunks(20) {
            let mut params = self.params.clone();
            let occurs = words.iter().map(|word| format!("max({})", subject::mentions(word, &mut params)));
            let sql = format!(
                "SELECT [{}] FROM events WHERE {}",
                occurs.collect::<Vec<_>>().join(", "),
                self.events
            );
            let occurs: Vec<u8> = self.fetch(&params, &sql).await?.pop().unwrap_or_default();
            found.extend(
                words.iter().zip(occurs).filter(|&(_, occurs)| occurs == 1).map(|(word, _)| word.clone()),
            );
        }
        Ok(found)
    }
}

pub(super) fn is_read() -> String {
    format!("startsWith(tool, '{READ_PREFIX}')")
}

/// The words of a recorded read's free text, less the paths of its conditions.
fn searched_words() -> String {
    let texts = ["q", "where", "session"]
        .map(|name| format!("JSONExtractString(payload, 'input_snapshot', '{name}')"));
    format!(
        r#"arrayFilter(word -> length(word) BETWEEN 4 AND 200 AND NOT match(word, '^(args|result|facts)([.[]|$)'),
            extractAll(concatWithSeparator(' ', {}), '[^\\s"\'=<>~!()*:]+'))"#,
        texts.join(", ")
    )
}
