//! The outcomes that this gateway sent last, so that a read or a refusal, which has no row, can be asked for again.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use reach_router::Caller;
use reach_router::settings::Retention;
use reach_schemas::recent::{Recent, key_of};

const MAX_OUTCOMES: usize = 2000;
const MAX_OUTCOME_BYTES: usize = 16 << 10;
const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);

struct Answer {
    user: String,
    status: StatusCode,
    body: Bytes,
    sent_at: Instant,
}

pub(crate) struct Answered {
    answers: Mutex<Recent<Option<Answer>>>,
    max_age: Duration,
}

impl Answered {
    pub(crate) fn new(retention: &Retention) -> Self {
        Self { answers: Recent::new(MAX_OUTCOMES).into(), max_age: retention.limit(MAX_AGE) }
    }

    pub(crate) fn keep(&self, agent: &str, user: String, action_id: &str, status: StatusCode, body: &Bytes) {
        if body.len() <= MAX_OUTCOME_BYTES {
            let answer = Answer { user, status, body: body.clone(), sent_at: Instant::now() };
            *self.answers.lock().entry(key_of((agent, action_id)), || None) = Some(answer);
        }
    }

    pub(crate) fn find(&self, caller: &Caller, action_id: &str) -> Option<(StatusCode, Bytes)> {
        let answers = self.answers.lock();
        let answer = answers.get(key_of((caller.agent.as_str(), action_id)))?.as_ref()?;
        let is_shown = caller.covers(&answer.user) && answer.sent_at.elapsed() < self.max_age;
        is_shown.then(|| (answer.status, answer.body.clone()))
    }

    pub(crate) fn forget_all(&self) {
        *self.answers.lock() = Recent::new(MAX_OUTCOMES);
    }
}
