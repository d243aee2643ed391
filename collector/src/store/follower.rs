//! Copies the journal into ClickHouse, each leaf exactly once.
//!
//! An insert that failed, or that a crash cut short, may have stored all, some or none of its rows, and
//! may still be running. So before the first insert and after any failure, the follower waits for that
//! query to end, reads which leaves are there, and leaves those out.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Row, Store, StoreError};
use crate::log::{Log, LogReader, RESEND_WINDOW, ResendKey};

/// The journal is read a little at a time, which stays in the processor's cache, for a large insert.
const READ_BYTES: usize = 512 << 10;
const READS_PER_INSERT: usize = 64;
/// Each insert makes a part, which must later be merged. So unless a reader waits, events are gathered for this long.
const BATCH_PERIOD: Duration = Duration::from_millis(250);
/// The same while events pour in.
const BUSY_BATCH_PERIOD: Duration = Duration::from_secs(1);
const QUIET_AFTER: Duration = Duration::from_millis(50);
const INSERT_TIMEOUT: Duration = Duration::from_secs(120);
const ERROR_LOG_PERIOD: Duration = Duration::from_secs(60);
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(4);

#[derive(clickhouse::Row, serde::Deserialize)]
struct Present {
    leaf: u64,
    hash: [u8; 32],
}

pub(crate) struct Inserter {
    log: Arc<Log>,
    store: Arc<Store>,
    is_prepared: bool,
}

impl Inserter {
    pub(crate) fn new(log: Arc<Log>, store: Arc<Store>) -> Self {
        Self { log, store, is_prepared: false }
    }

    /// Makes the tables, checks that they belong with this log, and recalls which events would be resends.
    pub(crate) async fn prepare(&mut self) -> Result<(), StoreError> {
        let accepted = self.log.accepted_at_start();
        self.store.migrate().await?;
        if let Some(&leaf) = self.present_from(accepted, 1).await?.keys().next() {
            return Err(self.ahead(leaf));
        }
        let recent = "SELECT xxh3(concat(sender, '\\0', trace_id, '\\0', event_id)), fingerprint FROM events
            WHERE log = ? AND leaf >= ? AND event_id != ''";
        let query = self.store.client().query(recent).bind(self.log.id());
        let keys: Vec<ResendKey> =
            query.bind(accepted.saturating_sub(RESEND_WINDOW as u64)).fetch_all().await?;
        self.log.recall(keys);
        self.log.set_store_address(self.store.describe())?;
        self.is_prepared = true;
        Ok(())
    }

    /// Follows the journal until told to stop, trying again for as long as ClickHouse is away.
    pub(crate) async fn run(mut self, stop: CancellationToken) {
        let (mut pause, mut last_logged) = (FIRST_RETRY_PAUSE, Instant::now());
        loop {
            let stored_before = *self.log.stored().borrow();
            let Some(Err(error)) = stop.run_until_cancelled(self.follow()).await else { return };
            let is_new = self.log.set_insert_failure(Some(error.to_string()));
            if is_new || last_logged.elapsed() >= ERROR_LOG_PERIOD {
                last_logged = Instant::now();
                tracing::error!("{error}. Events wait in the journal");
            }
            let has_advanced = *self.log.stored().borrow() > stored_before;
            pause = if has_advanced { FIRST_RETRY_PAUSE } else { LONGEST_RETRY_PAUSE.min(pause * 2) };
            stop.run_until_cancelled(sleep(pause)).await;
        }
    }

    async fn follow(&mut self) -> Result<std::convert::Infallible, StoreError> {
        if !self.is_prepared {
            self.prepare().await?;
        }
        let from = *self.log.stored().borrow();
        self.wait_for_earlier_insert().await?;
        let mut present = self.present_from(from, u64::MAX).await?;
        let mut reader = self.log.follow(from);
        loop {
            let end = reader.leaf();
            if end >= self.log.accepted() {
                self.note_recovery();
            }
            self.log.wait_for(end).await;
            let (began, accepted) = (Instant::now(), self.log.accepted());
            reader = self.insert(reader, accepted, &mut present).await?;
            self.note_recovery();
            self.log.set_stored(reader.leaf());
            let has_caught_up = reader.leaf() >= accepted;
            if has_caught_up {
                let gathered = async {
                    sleep_until(began + BATCH_PERIOD).await;
                    drop(timeout_at(began + BUSY_BATCH_PERIOD, self.quiet()).await);
                };
                tokio::select! {
                    () = gathered => {}
                    () = self.log.wanted_beyond(reader.leaf()) => {}
                }
            }
        }
    }

    /// Returns when no event has arrived for a moment.
    async fn quiet(&self) {
        let mut accepted = None;
        while accepted.replace(self.log.accepted()) != accepted {
            sleep(QUIET_AFTER).await;
        }
    }

    /// Makes one insert of the next records, which ends soon after leaf `end` if not before.
    async fn insert(
        &self,
        mut reader: LogReader,
        end: u64,
        present: &mut HashMap<u64, [u8; 32]>,
    ) -> Result<LogReader, StoreError> {
        // The tables' version has been checked, so the client need not check each row against them.
        let insert = self.store.client().with_validation(false).insert::<Row>("events").await?;
        let timeout = Some(INSERT_TIMEOUT);
        let mut insert = insert.with_timeouts(timeout, timeout).with_setting("query_id", self.query_id());
        for _ in 0..READS_PER_INSERT {
            let records;
            (reader, records) = reader.next_async(READ_BYTES).await?;
            for record in records {
                match present.remove(&record.leaf) {
                    Some(hash) if hash != record.hash.0 => return Err(self.ahead(record.leaf)),
                    Some(_) => {}
                    None => insert.write(&Row::from(record)).await?,
                }
            }
            if reader.leaf() >= end {
                break;
            }
        }
        insert.end().await?;
        Ok(reader)
    }

    async fn wait_for_earlier_insert(&self) -> Result<(), StoreError> {
        let running = "SELECT count() FROM system.processes WHERE query_id = {id:String} OR initial_query_id = {id:String}";
        for node in self.store.nodes() {
            while node.query(running).param("id", self.query_id()).fetch_all::<u64>().await? != [0] {
                sleep(Duration::from_millis(50)).await;
            }
        }
        Ok(())
    }

    /// Asks each node itself: a replica that a `Distributed` table picks may not have the rows yet.
    async fn present_from(&self, from: u64, limit: u64) -> Result<HashMap<u64, [u8; 32]>, StoreError> {
        let sql = format!(
            "SELECT leaf, hash FROM {} WHERE log = ? AND leaf >= ? LIMIT ?",
            self.store.local("events")
        );
        let mut present = HashMap::default();
        for node in self.store.nodes() {
            let query = node.query(&sql).bind(self.log.id()).bind(from).bind(limit);
            present.extend(query.fetch_all().await?.into_iter().map(|Present { leaf, hash }| (leaf, hash)));
        }
        Ok(present)
    }

    /// The same for every insert, so that it can be found after a crash, and so that two never overlap.
    fn query_id(&self) -> String {
        format!("reach-insert-{}", self.log.id())
    }

    fn ahead(&self, leaf: u64) -> StoreError {
        StoreError::Ahead { log: self.log.id().into(), leaf }
    }

    fn note_recovery(&self) {
        if self.log.set_insert_failure(None) {
            tracing::info!("ClickHouse takes events again");
        }
    }
}
