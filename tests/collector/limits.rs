//! Requests that are too large, too deep, too slow or too many.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use reqwest::Method;

use super::{get_open, post_raw, send};
use crate::support::{ADMIN_KEY, Reply, Sandbox, Server, eventually};

pub(super) const MIB: usize = 1 << 20;

/// A server with the least memory that one may have.
pub(super) fn smallest_server() -> Server {
    let sandbox = Sandbox::new();
    sandbox.write("reach.yaml", "memory_limit_mib: 1024");
    Server::start_in(sandbox, &[], &[])
}

/// Announces a body of `length` bytes, and sends `sent` of them.
fn begin_request(server: &Server, length: usize, sent: usize) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let head = format!(
        "POST /v1/events HTTP/1.1\r\nHost: reach\r\nAuthorization: Bearer {ADMIN_KEY}\r\nContent-Length: {length}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).unwrap();
    stream.write_all(&vec![b' '; sent]).unwrap();
    stream
}

fn status_of(mut stream: TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).unwrap();
    std::str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

pub(super) fn peak_memory(server: &Server) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[test]
fn what_is_too_large_or_too_deep_is_refused_in_little_memory() {
    let server = Server::start();
    let mut member = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    member.write_all(&vec![b' '; MIB]).unwrap();
    let four_gib = member.finish().unwrap().repeat(4096);
    let encoded = |encoding: &str, body: Vec<u8>| {
        Reply::of(
            server
                .request(Method::POST, "/v1/events", ADMIN_KEY)
                .header("content-encoding", encoding)
                .body(body),
        )
    };
    assert_eq!(encoded("gzip", four_gib).expect(413)["code"], "too_large");
    encoded("zstd", b"not zstd".into()).expect(400);
    encoded("br", b"{}".into()).expect(415);

    assert_eq!(status_of(begin_request(&server, 1 << 40, 0)), 413, "refused on its headers");
    assert_eq!(
        status_of(begin_request(&server, 65 * MIB, 65 * MIB)),
        413,
        "also when it reads only after sending"
    );

    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let reply = post_raw(&server, deep.clone()).expect(200);
    assert_eq!((&reply["accepted"], &reply["rejected"][0]["line"]), (&0.into(), &1.into()));
    let kept_as_text = format!(r#"{{"trace_id":"deep","tool":"t","input_snapshot":{deep}}}"#);
    assert_eq!(post_raw(&server, kept_as_text).expect(200)["accepted"], 1);
    server.settle();
    assert_eq!(server.get("/api/traces/deep")["steps"][0]["tool"], "t");

    assert!(peak_memory(&server) < 400 * MIB, "{} MiB", peak_memory(&server) / MIB);
    assert!(
        get_open(&server, "/metrics")
            .body
            .as_str()
            .unwrap()
            .contains("reach_refusals_total{reason=\"too_large\"} 3")
    );
}

#[test]
fn clients_that_never_finish_are_refused_and_hold_bounded_memory() {
    let server = smallest_server();
    let mut silent = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    silent.write_all(b"P").unwrap();
    // Together they offer more than twice what the collector will hold.
    let stalled: Vec<_> = (0..10).map(|_| begin_request(&server, 60 * MIB, 59 * MIB)).collect();
    let statuses: Vec<_> = stalled.into_iter().map(status_of).collect();
    assert!(
        statuses.contains(&408) && statuses.iter().all(|status| [408, 503].contains(status)),
        "{statuses:?}"
    );
    assert!(peak_memory(&server) < 600 * MIB, "{} MiB", peak_memory(&server) / MIB);

    silent.set_nonblocking(true).unwrap();
    eventually("the silent client to be dropped", || matches!(silent.read(&mut [0]), Ok(0)).then_some(()));
    assert_eq!(send(&server, 0..10)["accepted"], 10);
}
