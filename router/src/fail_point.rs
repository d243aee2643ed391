//! Crashes on demand, for tests of recovery. Without the cargo feature `fail-points` this compiles to nothing.

/// Kills the process, as `kill -9` would, if `REACH_FAIL_POINT` names this point.
pub(crate) fn fail_point(name: &str) {
    static WANTED: std::sync::LazyLock<Option<String>> =
        std::sync::LazyLock::new(|| std::env::var("REACH_FAIL_POINT").ok());
    if cfg!(feature = "fail-points") && WANTED.as_deref() == Some(name) {
        rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL).ok();
    }
}
