//! Keeps one server running, and its list of tools current.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::BackoffBuilder;
use rmcp::model::Tool;
use tokio::sync::{broadcast, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::session::SessionError;
use super::{Dialler, Link, Notice, Session, Status};
use crate::endless_backoff;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A server that stays up for this long also has its backoff reset.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A server need not announce a change, so it is asked this often too.
const RELIST_PERIOD: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_secs(1);

pub(super) struct Supervisor {
    pub(super) name: String,
    pub(super) dialler: Dialler,
    pub(super) status: watch::Sender<Status>,
    pub(super) tools_changed: Arc<AtomicBool>,
    pub(super) notices: broadcast::Sender<Notice>,
}

impl Supervisor {
    pub(super) async fn run(self, stop: CancellationToken) {
        stop.run_until_cancelled(self.keep_running()).await;
        if let Link::Up(session) = self.set(Link::Down("the router is stopping".to_owned())) {
            session.close().await;
        }
    }

    async fn keep_running(&self) {
        let backoff = endless_backoff(FIRST_PAUSE, LONGEST_PAUSE);
        let mut pauses = backoff.build();
        loop {
            match self.start().await {
                Ok(session) => {
                    let began = Instant::now();
                    // When only a secret has changed, the session serves on until the next is ready. Even one that
                    // failed is only let go, so that calls which are still running on it can finish.
                    if let Err(why) = self.monitor(&session).await {
                        self.set(Link::Starting);
                        self.report(&why);
                    }
                    if began.elapsed() > LONGEST_PAUSE {
                        pauses = backoff.build();
                    }
                }
                Err(why) => {
                    if !matches!(self.set(Link::Down(why.to_string())), Link::Down(_)) {
                        self.report(&why);
                    }
                }
            }
            sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
        }
    }

    async fn start(&self) -> Result<Arc<Session>, SessionError> {
        let session = Arc::new(self.dialler.connect().await?);
        self.publish(session.list().await?.ok_or(SessionError::ListTimeout)?, true);
        self.set(Link::Up(session.clone()));
        Ok(session)
    }

    /// Fails when the server does, and returns when it must be given a newer secret.
    async fn monitor(&self, session: &Session) -> Result<(), SessionError> {
        let following = async {
            let mut listed_at = Instant::now();
            while !self.dialler.has_newer_secrets(session).await {
                let was_asked = tokio::time::timeout(TICK, session.recheck.notified()).await.is_ok();
                if was_asked || listed_at.elapsed() > RELIST_PERIOD {
                    if let Some(tools) = session.list().await? {
                        self.publish(tools, false);
                    }
                    listed_at = Instant::now();
                    // A server that announces changes without end must not keep the router busy.
                    sleep(FIRST_PAUSE).await;
                }
            }
            Ok(())
        };
        tokio::select! {
            biased;
            status = session.exited() => Err(SessionError::Exited { status }),
            () = session.ended.cancelled() => Err(SessionError::Closed),
            ended = following => ended,
        }
    }

    fn publish(&self, mut tools: Vec<Tool>, has_just_started: bool) {
        tools.sort_by(|left, right| left.name.cmp(&right.name));
        tools.dedup_by(|later, first| later.name == first.name);
        let tools = Arc::new(tools);
        let has_changed = self.status.borrow().tools != tools;
        if has_changed {
            self.status.send_modify(|status| status.tools = tools.clone());
            self.tools_changed.store(true, Ordering::Release);
        }
        if has_changed || has_just_started {
            let tools =
                tools.iter().map(|tool| (tool.name.to_string(), super::tool::definition(tool))).collect();
            self.notices.send(Notice::Listed { connector: self.name.clone(), tools }).ok();
        }
    }

    fn report(&self, error: &SessionError) {
        self.notices.send(Notice::Failed { connector: self.name.clone(), error: error.to_string() }).ok();
    }

    /// Returns the link that this one replaces.
    fn set(&self, mut link: Link) -> Link {
        self.status.send_modify(|status| std::mem::swap(&mut status.link, &mut link));
        link
    }
}
