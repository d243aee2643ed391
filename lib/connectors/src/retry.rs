//! The pauses of everything that is tried again.

use std::time::Duration;

use backon::ExponentialBuilder;

/// This many retries, after pauses that double from `first_pause`. They have jitter, so replicas do not keep step.
pub fn backoff(first_pause: Duration, retries: usize) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first_pause).with_max_times(retries).with_jitter()
}

/// Pauses without end and without jitter, which double from `first_pause` up to `longest_pause`.
pub fn endless_backoff(first_pause: Duration, longest_pause: Duration) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first_pause).with_max_delay(longest_pause).without_max_times()
}
