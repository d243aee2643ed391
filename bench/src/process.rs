//! Programs under test, and what they cost with all their children.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const TIMEOUT: Duration = Duration::from_secs(1800);
/// Linux reports CPU time in hundredths of a second on every architecture.
const TICKS_PER_SECOND: f64 = 100.0;

/// A program that runs in a scratch folder until it is dropped.
pub(crate) struct Process {
    child: Child,
    folder: TempDir,
}

impl Process {
    /// Starts a program, and waits until it listens on `port`.
    pub(crate) fn listening(command: &mut Command, folder: TempDir, port: u16) -> anyhow::Result<Self> {
        let mut process = Self { child: spawn(command, folder.path())?, folder };
        process.wait_for_port(port)?;
        Ok(process)
    }

    /// Starts it again, after [`Self::stop`], in the same folder.
    pub(crate) fn resume(&mut self, command: &mut Command, port: u16) -> anyhow::Result<()> {
        self.child = spawn(command, self.folder())?;
        self.wait_for_port(port)
    }

    fn wait_for_port(&mut self, port: u16) -> anyhow::Result<()> {
        wait_until(|| {
            let has_ended = self.child.try_wait()?.is_some();
            ensure!(!has_ended, "a server ended:\n{}", fs::read_to_string(self.folder().join("log"))?);
            Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())
        })
    }

    /// Waits for the work that trails a load, such as merges: until it uses under a tenth of a core.
    pub(crate) fn wait_until_idle(&self) -> anyhow::Result<()> {
        wait_until(|| {
            let before = self.cpu_seconds();
            std::thread::sleep(Duration::from_secs(1));
            Ok(self.cpu_seconds() - before < 0.1)
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn cpu_seconds(&self) -> f64 {
        let ticks = |stat: String| {
            let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
            user_and_system.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()
        };
        self.read_each("stat").filter_map(ticks).sum::<f64>() / TICKS_PER_SECOND
    }

    pub(crate) fn resident_megabytes(&self) -> f64 {
        self.megabytes("VmRSS:")
    }

    /// The sum of each process's own peak, which is at least their peak together.
    pub(crate) fn peak_megabytes(&self) -> f64 {
        self.megabytes("VmHWM:")
    }

    /// The same without the processes below it.
    pub(crate) fn own_peak_megabytes(&self) -> anyhow::Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        megabytes_in(&status, "VmHWM:").context("a server has ended")
    }

    /// Asks it to end, waits for that, and returns the bytes of disk under its `data` folder.
    pub(crate) fn stop_and_measure_disk(mut self) -> anyhow::Result<f64> {
        self.stop();
        Ok(disk_bytes(&self.folder().join("data"))? as f64)
    }

    pub(crate) fn stop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None))
            && kill_process(Pid::from_child(&self.child), Signal::TERM).is_ok()
        {
            let _ = self.child.wait();
        }
    }

    fn megabytes(&self, field: &str) -> f64 {
        self.read_each("status").filter_map(|status| megabytes_in(&status, field)).sum()
    }

    fn read_each(&self, file: &str) -> impl Iterator<Item = String> {
        let pids = family(self.child.id().to_string()).into_iter();
        pids.filter_map(move |pid| fs::read_to_string(format!("/proc/{pid}/{file}")).ok())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A field of /proc/PID/status.
pub(crate) fn megabytes_in(status: &str, field: &str) -> Option<f64> {
    let kibibytes: f64 = status.split_once(field)?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// A process and all below it.
fn family(pid: String) -> Vec<String> {
    let parent_of = |other: &str| {
        let stat = fs::read_to_string(format!("/proc/{other}/stat")).ok()?;
        stat.rsplit_once(')')?.1.split_whitespace().nth(1).map(String::from)
    };
    let all = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    let children =
        all.filter(|other| other.parse::<u32>().is_ok() && parent_of(other).as_ref() == Some(&pid));
    children.flat_map(family).chain([pid.clone()]).collect()
}

fn spawn(command: &mut Command, folder: &Path) -> anyhow::Result<Child> {
    let log = File::create(folder.join("log"))?;
    let child = command.current_dir(folder).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
    child.with_context(|| format!("cannot start {command:?}"))
}

fn disk_bytes(path: &Path) -> std::io::Result<u64> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_dir() {
        return Ok(metadata.blocks() * 512);
    }
    fs::read_dir(path)?.map(|entry| disk_bytes(&entry?.path())).sum()
}

pub(crate) fn free_port() -> anyhow::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// Asks at a pace that adds at most 2% to the time measured, so that asking costs little.
pub(crate) fn wait_until(mut is_done: impl FnMut() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    let started = Instant::now();
    while !is_done()? {
        if started.elapsed() > TIMEOUT {
            bail!("gave up waiting");
        }
        std::thread::sleep(
            (started.elapsed() / 50).clamp(Duration::from_millis(2), Duration::from_millis(200)),
        );
    }
    Ok(())
}

/// Runs a program to its end, and returns what it printed and the seconds that it took.
pub(crate) fn timed(command: &mut Command) -> anyhow::Result<(String, f64)> {
    let started = Instant::now();
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let (printed, complaint) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{command:?} failed:\n{printed}{complaint}");
    Ok((printed.trim().into(), started.elapsed().as_secs_f64()))
}
