//! Gives a model's turns back the messages that earlier turns brought: [`reach_ledger::messages`] says how they are
//! stored. Rows that are read get them in Rust, and conditions that ClickHouse evaluates get them in SQL.

use std::collections::BTreeSet;

use clickhouse::Client;
use clickhouse::error::Result;
use foldhash::HashMap;
use reach_ledger::messages::WholeText;
use serde::Deserialize;

use super::Row;

/// A SQL predicate for the rows that still have messages.
pub(crate) const HAS_MESSAGES: &str = "length(messages_seal) = 16";
const PLACE: &str = "(log, thread, thread_position)";

/// A SQL predicate for the rows of a thread from the first one on whose own messages meet a condition.
pub(crate) fn repeats_messages(condition: &str) -> String {
    format!(
        "(thread_position > 0 AND {PLACE} GLOBAL IN (
            SELECT log, thread, arrayJoin(range(minIf(thread_position, {condition}), max(thread_position) + 1))
            FROM events WHERE thread_position > 0 GROUP BY log, thread HAVING countIf({condition}) > 0))"
    )
}

/// A SQL predicate for the bases, near and far, of the rows that meet a condition.
pub(crate) fn is_base_of(condition: &str) -> String {
    format!(
        "(thread_position > 0 AND {PLACE} GLOBAL IN (
            SELECT log, thread, arrayJoin(range(1, max(thread_position))) FROM events
            WHERE thread_position > 1 AND ({condition}) GROUP BY log, thread))"
    )
}

/// A subquery for the rows that meet a condition, with their messages back in their payloads.
pub(crate) fn as_sent(condition: &str) -> String {
    let digits = WholeText::LENGTH_DIGITS;
    let bytes = format!("toUInt64OrZero(substring(payload, {}, {}))", digits.start + 1, digits.len());
    let whole = format!(
        "concat(substring(text, 1, {bytes}), ']', substring(payload, {}))",
        WholeText::MARK_BYTES + 1
    );
    format!(
        "(SELECT * EXCEPT text REPLACE (if(thread_position = 0 OR payload = '', payload, {whole}) AS payload)
          FROM (SELECT * FROM events WHERE {condition}) AS stored GLOBAL LEFT JOIN (
            SELECT log, thread, arrayStringConcat(arraySort(groupArray((thread_position, messages))).2) AS text
            FROM events WHERE thread_position > 0
            AND (log, thread) GLOBAL IN (SELECT log, thread FROM events WHERE thread_position > 0 AND {condition})
            GROUP BY log, thread) AS threads USING (log, thread))"
    )
}

/// The beginnings of some threads.
#[derive(Default)]
pub(crate) struct Threads(HashMap<(String, u64), Thread>);

#[derive(Default)]
struct Thread {
    text: String,
    /// How many records' pieces that is.
    length: u32,
}

#[derive(clickhouse::Row, Deserialize)]
struct Piece {
    log: String,
    thread: u64,
    thread_position: u32,
    messages: String,
}

impl Threads {
    /// The threads of these rows, as far as the rows need them. What they lack themselves is read.
    pub(crate) async fn of<'a>(client: &Client, rows: impl IntoIterator<Item = &'a Row>) -> Result<Self> {
        let mut threads = Self::default();
        threads.extend(client, rows).await.map(|()| threads)
    }

    /// The same, added to what is known.
    pub(crate) async fn extend<'a>(
        &mut self,
        client: &Client,
        rows: impl IntoIterator<Item = &'a Row>,
    ) -> Result<()> {
        let mut turns = Vec::from_iter(rows.into_iter().filter(|row| row.thread_position > 0));
        turns.sort_by_key(|row| row.leaf);
        for row in turns.iter().filter(|row| row.messages_seal.len() == 16) {
            self.add(&row.log, row.thread, row.thread_position, &row.messages);
        }
        turns.retain(|row| row.has_base() && self.text_of(row).is_none());
        let Some(query) = bases_of(client, &turns) else { return Ok(()) };
        let mut pieces = query.fetch::<Piece>()?;
        while let Some(Piece { log, thread, thread_position, messages }) = pieces.next().await? {
            self.add(&log, thread, thread_position, &messages);
        }
        Ok(())
    }

    /// Passes over a piece that is not the next of its thread.
    fn add(&mut self, log: &str, thread: u64, position: u32, piece: &str) {
        let thread = self.0.entry((log.into(), thread)).or_default();
        if thread.length.checked_add(1) == Some(position) {
            thread.text.push_str(piece);
            thread.length = position;
        }
    }

    /// The first `bytes` of a thread's text, which are the whole text of one of its turns.
    pub(crate) fn text(&self, log: &str, thread: u64, bytes: usize) -> Option<&str> {
        self.0.get(&(log.into(), thread))?.text.get(..bytes)
    }

    fn text_of(&self, row: &Row) -> Option<&str> {
        self.text(&row.log, row.thread, row.whole_text_bytes())
    }

    /// The row with all its messages, unless some are gone. It then reads as it was sent, and matches no hash.
    pub(crate) fn complete(&self, mut row: Row) -> Row {
        if let Some(text) = row.has_base().then(|| self.text_of(&row)).flatten() {
            row.messages = text.into();
        }
        row
    }
}

/// A query for the rows that hold the messages of these turns, in order. `None` if there are no turns.
pub(crate) fn bases_of(client: &Client, turns: &[&Row]) -> Option<clickhouse::query::Query> {
    let mut lengths: HashMap<(&str, u64), u32> = HashMap::default();
    for row in turns {
        let length = lengths.entry((&row.log, row.thread)).or_default();
        *length = row.thread_position.max(*length);
    }
    let first_leaf = turns.iter().map(|row| row.thread).min()?;
    let traces = BTreeSet::from_iter(turns.iter().map(|row| &row.trace_id));
    let lengths = Vec::from_iter(lengths.into_iter().map(|((log, thread), length)| (log, thread, length)));
    let sql = format!(
        "SELECT ?fields FROM events WHERE trace_id IN ? AND leaf >= ? AND {HAS_MESSAGES}
         AND {PLACE} IN (SELECT it.1, it.2, arrayJoin(range(1, it.3 + 1)) FROM (SELECT arrayJoin(?) AS it))
         ORDER BY log, leaf"
    );
    let query = super::spilling(client.query(&sql)).with_setting("max_query_size", "67108864");
    Some(query.bind(traces).bind(first_leaf).bind(lengths))
}
