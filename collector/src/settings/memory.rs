//! `memory_limit_mib`, and how it is shared out.
//!
//! Requests get a quarter, and the embedded ClickHouse a third. The rest is for what has fixed bounds of its own:
//! the journal's buffers, the followers, the caches, and the code of both programs.

use reach_http::Memory;
use schemars::JsonSchema;
use serde::Deserialize;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

const MIN_MIB: u32 = 1024;

/// All the memory that a server may use, in MiB.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
pub struct MemoryLimit(u32);

/// A limit that no server can keep to.
#[derive(Debug, thiserror::Error)]
#[error("a server needs at least {MIN_MIB} MiB")]
pub struct LimitTooLow;

impl TryFrom<u32> for MemoryLimit {
    type Error = LimitTooLow;

    fn try_from(mib: u32) -> Result<Self, LimitTooLow> {
        if mib >= MIN_MIB { Ok(Self(mib)) } else { Err(LimitTooLow) }
    }
}

impl Default for MemoryLimit {
    /// That of this process's cgroup, or else the machine's memory.
    fn default() -> Self {
        let own = sysinfo::Pid::from_u32(std::process::id());
        let bytes = System::new().map(|mut system| {
            system.refresh_memory();
            system.refresh_processes_specifics(
                ProcessesToUpdate::Some(&[own]),
                false,
                ProcessRefreshKind::nothing(),
            );
            let cgroup = system.process(own).and_then(|own| own.cgroup_limits());
            cgroup.map_or(system.total_memory(), |cgroup| cgroup.total_memory)
        });
        Self(u32::try_from(bytes.unwrap_or_default() >> 20).unwrap_or(u32::MAX).max(MIN_MIB))
    }
}

impl MemoryLimit {
    /// The limit itself.
    pub fn mib(self) -> u32 {
        self.0
    }

    /// A new budget for a server's requests.
    pub fn for_requests(self) -> Memory {
        Memory::new(self.bytes() / 4)
    }

    pub(crate) fn engine_bytes(self) -> usize {
        self.bytes() / 3
    }

    fn bytes(self) -> usize {
        (self.0 as usize).saturating_mul(1 << 20)
    }
}
