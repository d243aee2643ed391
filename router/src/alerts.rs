//! Webhooks. An alert never holds up a call, and the event is the record: an alert that cannot be sent is logged.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use parking_lot::Mutex;
use reach_connectors::backoff;
use reach_connectors::http_client::HttpClient;
use reach_schemas::Event;
use reach_schemas::text::one_line;
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::guards::{Recent, key_of};
use crate::settings::{AlertKind, AlertRule};

const MAX_WAITING: usize = 1000;
const MAX_TOPICS: usize = 10_000;
const MAX_TEXT_CHARS: usize = 600;
/// Denials and loops come in floods, so each topic is reported at most this often.
const MIN_INTERVAL: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Serialize)]
struct Alert {
    event: AlertKind,
    text: String,
    trace_id: String,
    action_id: Option<String>,
    tool: String,
    agent_id: Option<String>,
    /// How many times it happened since the last alert on this topic.
    count: u64,
}

#[derive(Default)]
struct Topic {
    quiet_until: Option<Instant>,
    count: u64,
}

pub(crate) struct Alerts {
    rules: Vec<AlertRule>,
    http: HttpClient,
    topics: Mutex<Recent<Topic>>,
    room: Arc<Semaphore>,
    tasks: TaskTracker,
}

impl Alerts {
    pub(crate) fn new(rules: Vec<AlertRule>, tasks: TaskTracker) -> Self {
        let room = Arc::new(Semaphore::new(MAX_WAITING));
        Self { rules, http: HttpClient::new(), topics: Recent::new(MAX_TOPICS).into(), room, tasks }
    }

    /// Tells the webhooks of an event, which is already redacted.
    pub(crate) fn raise(&self, kind: AlertKind, event: &Event) {
        if !self.rules.iter().any(|rule| rule.events.contains(&kind)) {
            return;
        }
        let Some(count) = self.count(kind, event) else { return };
        let http = match self.http.get() {
            Ok(http) => http,
            Err(error) => return tracing::error!("alerts cannot be sent: {error}"),
        };
        let alert = Alert {
            event: kind,
            text: inert(&one_line(&describe(kind, event), MAX_TEXT_CHARS)),
            trace_id: event.trace_id.clone(),
            action_id: event.action_id.clone(),
            tool: event.tool.clone(),
            agent_id: event.agent_id.clone(),
            count,
        };
        for rule in self.rules.iter().filter(|rule| rule.events.contains(&kind)) {
            let Ok(place) = self.room.clone().try_acquire_owned() else {
                tracing::warn!("an alert was dropped, since {MAX_WAITING} are waiting: {}", alert.text);
                continue;
            };
            let (http, url, alert) = (http.clone(), rule.webhook.clone(), alert.clone());
            self.tasks.spawn(async move {
                let post = || async {
                    http.post(url.clone()).timeout(TIMEOUT).json(&alert).send().await?.error_for_status()
                };
                if let Err(error) = post.retry(backoff(Duration::from_millis(500), 3)).await {
                    // A webhook's address is often its secret.
                    tracing::warn!("an alert was not delivered ({}): {}", error.without_url(), alert.text);
                }
                drop(place);
            });
        }
    }

    /// `None` while this topic is quiet.
    fn count(&self, kind: AlertKind, event: &Event) -> Option<u64> {
        let key = match kind {
            AlertKind::Denials => key_of((kind, &event.agent_id, &event.tool)),
            AlertKind::Loop => key_of((kind, &event.trace_id)),
            AlertKind::Approval
            | AlertKind::PendingStuck
            | AlertKind::BreakerOpen
            | AlertKind::ToolChanged => return Some(1),
        };
        let (mut topics, now) = (self.topics.lock(), Instant::now());
        let topic = topics.entry(key, Topic::default);
        topic.count += 1;
        topic.quiet_until.is_none_or(|until| until <= now).then(|| {
            topic.quiet_until = Some(now + MIN_INTERVAL);
            std::mem::take(&mut topic.count)
        })
    }
}

/// Arguments and results stay out: a chat channel is beyond the reach of an erasure.
fn describe(kind: AlertKind, event: &Event) -> String {
    let (tool, trace) = (one_line(&event.tool, 100), &event.trace_id);
    let agent = event.agent_id.as_deref().unwrap_or("an agent");
    let action = event.action_id.as_deref().unwrap_or_default();
    let what = match kind {
        AlertKind::Approval => {
            format!("{agent} asks to call {tool}. Action {action} is in `reach approvals list`.")
        }
        AlertKind::PendingStuck => format!(
            "The call of {agent} to {tool} has no known result. Action {action} is in `reach actions list`."
        ),
        AlertKind::Loop => format!("{agent} is going round in circles, and was refused {tool}."),
        AlertKind::BreakerOpen => format!("{tool} keeps failing, and is being rested."),
        AlertKind::ToolChanged => {
            format!("{tool} has changed upstream, and is withheld until `reach tools accept`.")
        }
        AlertKind::Denials => format!("{agent} was denied {tool}."),
    };
    format!("{what} Trace {trace}")
}

/// Chat tools read `<!channel>`, `@everyone` and `[a](b)` as markup, and a model chooses some of these words.
fn inert(text: &str) -> String {
    text.replace('<', "‹").replace('>', "›").replace('@', "＠").replace("](", "] (")
}
