//! Commands that pass over every event, beside `sha256sum` of the same events.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Command;

use anyhow::ensure;
use tempfile::NamedTempFile;

use super::ingest::PER_REQUEST;
use crate::Options;
use crate::payloads::SampleCalls;
use crate::process::timed;
use crate::report::{Unit, beside, rounds};
use crate::server::Server;
use crate::wire::Format;

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let calls = SampleCalls::new(options.seed, options.events);
    let mut file = NamedTempFile::new()?;
    for body in Format::Events.bodies(&calls, 0..calls.count(), PER_REQUEST) {
        file.write_all(&body)?;
    }
    let rate = |command: &mut Command| anyhow::Ok(calls.count() as f64 / timed(command)?.1);

    let [hashed, imported, verified, exported] = rounds(options.rounds, || {
        let hashed = rate(Command::new("sha256sum").arg(file.path()))?;
        let server = Server::start(&[])?;
        let imported = rate(server.command(&["import"]).arg(file.path()))?;
        server.wait_for(calls.count())?;
        server.process.wait_until_idle()?;
        let verified = rate(&mut server.command(&["audit", "verify"]))?;
        let exported =
            rate(&mut server.command(&["audit", "export", "--format", "jsonl", "--output", "all.jsonl"]))?;
        let lines =
            BufReader::new(File::open(server.process.folder().join("all.jsonl"))?).split(b'\n').count();
        ensure!(lines == calls.count(), "the export has {lines} records");
        Ok([hashed, imported, verified, exported])
    })?;
    for (work, ours) in [("`import`", imported), ("`audit verify`", verified), ("`audit export`", exported)] {
        beside(work, Unit::PerSecond, &ours, "`sha256sum`", &hashed)?;
    }
    Ok(())
}
