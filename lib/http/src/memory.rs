//! The memory that a server's requests share. Work that has no room waits or is refused, before it allocates.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::ApiError;

/// One permit. Less than this is not counted, so a small request takes no lock.
const UNIT_BYTES: usize = 16 << 10;
const WAIT_TIMEOUT: Duration = Duration::from_secs(20);
/// Reads that need more than this take turns, however much room there is. More at once would be no quicker.
const LARGE_BYTES: usize = 16 << 20;
const LARGE_AT_ONCE: usize = 2;

/// Why work does not get the memory that it needs.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum NoMemory {
    /// Other requests have it.
    #[error(
        "the server is using all the memory that `memory_limit_mib` leaves for requests; try again shortly"
    )]
    Busy,
    /// There is not so much.
    #[error("this needs more than the {mib} MiB that the server's `memory_limit_mib` leaves for requests")]
    TooLarge {
        /// How much there is.
        mib: usize,
    },
}

impl From<NoMemory> for ApiError {
    fn from(error: NoMemory) -> Self {
        match error {
            NoMemory::Busy => Self::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", error),
            NoMemory::TooLarge { .. } => Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", error),
        }
    }
}

/// A budget of memory, which clones share. The default is the largest that is of use.
#[derive(Debug, Clone)]
pub struct Memory {
    bytes: usize,
    units: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

impl Default for Memory {
    fn default() -> Self {
        Self::new(usize::MAX)
    }
}

impl Memory {
    /// A budget of so many bytes, or of 2 GiB if that is less: a longer queue of requests would help nobody.
    pub fn new(bytes: usize) -> Self {
        let bytes = bytes.min(2 << 30);
        Self {
            bytes,
            units: Semaphore::new(bytes / UNIT_BYTES).into(),
            turns: Semaphore::new(LARGE_AT_ONCE).into(),
        }
    }

    /// A share that holds nothing yet.
    pub fn share(&self) -> Share {
        Share { memory: self.clone(), bytes: 0, units: None, turn: None }
    }
}

/// What one request holds of a budget, until it is dropped.
#[derive(Debug)]
pub struct Share {
    memory: Memory,
    bytes: usize,
    units: Option<OwnedSemaphorePermit>,
    turn: Option<OwnedSemaphorePermit>,
}

impl Share {
    /// Takes more at once, or fails. This is for a request that can be sent again.
    pub fn try_grow(&mut self, bytes: usize) -> Result<(), NoMemory> {
        let units = self.units_for(bytes)?;
        let take = || self.memory.units.clone().try_acquire_many_owned(units).map_err(|_| NoMemory::Busy);
        let permit = (units > 0).then(take).transpose()?;
        self.add(bytes, permit);
        Ok(())
    }

    /// The same for a generous estimate. If that is more than the budget, the request runs alone.
    pub fn try_grow_up_to(&mut self, bytes: usize) -> Result<(), NoMemory> {
        self.try_grow(bytes.min(self.memory.bytes - self.bytes))
    }

    /// Takes more for a read, and waits a while if need be.
    pub async fn grow(&mut self, bytes: usize) -> Result<(), NoMemory> {
        let units = self.units_for(bytes)?;
        if self.turn.is_none() && self.bytes + bytes > LARGE_BYTES {
            self.turn = Some(acquire(&self.memory.turns, 1).await?);
        }
        let permit = if units > 0 { Some(acquire(&self.memory.units, units).await?) } else { None };
        self.add(bytes, permit);
        Ok(())
    }

    /// The same, until it holds at least so much.
    pub async fn grow_to(&mut self, bytes: usize) -> Result<(), NoMemory> {
        self.grow(bytes.saturating_sub(self.bytes)).await
    }

    fn units_for(&self, more_bytes: usize) -> Result<u32, NoMemory> {
        match self.bytes.saturating_add(more_bytes) {
            total if total > self.memory.bytes => Err(NoMemory::TooLarge { mib: self.memory.bytes >> 20 }),
            total => Ok((total / UNIT_BYTES - self.bytes / UNIT_BYTES) as u32),
        }
    }

    fn add(&mut self, bytes: usize, permit: Option<OwnedSemaphorePermit>) {
        self.bytes += bytes;
        match (&mut self.units, permit) {
            (Some(held), Some(permit)) => held.merge(permit),
            (held @ None, permit) => *held = permit,
            (Some(_), None) => {}
        }
    }
}

async fn acquire(semaphore: &Arc<Semaphore>, count: u32) -> Result<OwnedSemaphorePermit, NoMemory> {
    let permit = timeout(WAIT_TIMEOUT, semaphore.clone().acquire_many_owned(count)).await;
    permit.ok().and_then(Result::ok).ok_or(NoMemory::Busy)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn work_waits_or_is_refused_until_the_memory_is_given_back() {
        let memory = Memory::new(1 << 20);
        let (mut first, mut second) = (memory.share(), memory.share());
        assert!(matches!(first.try_grow(2 << 20), Err(NoMemory::TooLarge { mib: 1 })));
        first.try_grow_up_to(2 << 20).unwrap();
        assert!(matches!(second.try_grow(1 << 19), Err(NoMemory::Busy)));
        let mut waiting = Box::pin(second.grow(1 << 19));
        assert!((&mut waiting).now_or_never().is_none());
        drop(first);
        waiting.await.unwrap();
    }

    #[tokio::test]
    async fn large_reads_take_turns_and_hold_up_no_small_one() {
        let memory = Memory::default();
        let mut shares: [_; LARGE_AT_ONCE + 1] = std::array::from_fn(|_| memory.share());
        let began = shares.iter_mut().filter_map(|share| share.grow(2 * LARGE_BYTES).now_or_never()).count();
        assert_eq!(began, LARGE_AT_ONCE);
        memory.share().grow(LARGE_BYTES).await.unwrap();
    }
}
