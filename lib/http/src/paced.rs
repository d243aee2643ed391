//! Wraps every request's body: it times out a slow client, and drains the body of a request that was refused.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::time::{Instant, Sleep, sleep_until, timeout};

const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// A slower client runs out of time, however steadily it sends.
const SLOWEST_BYTES_A_MILLISECOND: u64 = 16;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// The error that ends a request's body when its client is too slow.
#[derive(Debug, thiserror::Error)]
#[error("the body stopped for 10 s, or came at under 16 kB a second; nothing was kept")]
pub struct TooSlow;

pub(crate) struct Paced {
    /// Empty once it has ended or failed.
    body: Body,
    /// When a client at the slowest pace would have sent what has come.
    earned: Instant,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl Paced {
    pub(crate) fn new(body: impl HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Self {
        Self { body: Body::new(body), earned: Instant::now(), deadline: None }
    }
}

impl HttpBody for Paced {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let last = match Pin::new(&mut self.body).poll_frame(context) {
            Poll::Ready(Some(Ok(frame))) => {
                let bytes = frame.data_ref().map_or(0, Bytes::len) as u64;
                self.earned += Duration::from_micros(bytes * 1000 / SLOWEST_BYTES_A_MILLISECOND);
                self.deadline = None;
                return Poll::Ready(Some(Ok(frame)));
            }
            Poll::Ready(Some(Err(error))) => Some(Err(error.into_inner())),
            Poll::Ready(None) => None,
            Poll::Pending => {
                let due = self.earned.min(Instant::now()) + LONGEST_SILENCE;
                ready!(
                    self.deadline.get_or_insert_with(|| Box::pin(sleep_until(due))).as_mut().poll(context)
                );
                Some(Err(TooSlow.into()))
            }
        };
        self.body = Body::empty();
        Poll::Ready(last)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Many clients read no reply until they have sent everything. If the connection closed under them, they
/// would see a broken pipe in place of the refusal.
impl Drop for Paced {
    fn drop(&mut self) {
        if !self.body.is_end_stream()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let mut unread = std::mem::take(&mut self.body);
            let discard = async move { while let Some(Ok(_)) = unread.frame().await {} };
            runtime.spawn(timeout(DISCARD_TIMEOUT, discard));
        }
    }
}
