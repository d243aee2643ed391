//! A small HTTP/1.1 client for loopback. It shares the cores with the server, so it does as little as it can.

use std::cell::RefCell;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bytes::{Buf, Bytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub(crate) struct Load<'a> {
    pub(crate) port: u16,
    pub(crate) path: &'a str,
    pub(crate) headers: &'a [(&'a str, &'a str)],
    pub(crate) connections: usize,
    /// Requests a second, over all connections. Without it, each sends as soon as it has its reply.
    pub(crate) rate: Option<f64>,
    /// Text that every reply must hold.
    pub(crate) expect: &'a str,
}

pub(crate) struct Sent {
    pub(crate) seconds: f64,
    pub(crate) latencies_ms: Vec<f64>,
}

impl Sent {
    pub(crate) fn per_second(&self) -> f64 {
        self.latencies_ms.len() as f64 / self.seconds
    }
}

impl Load<'_> {
    /// Posts each body once. As an exporter would, it sends a body again after a 503.
    pub(crate) fn post(&self, bodies: impl Iterator<Item = Bytes>) -> anyhow::Result<Sent> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let bodies = RefCell::new(bodies.enumerate());
        let started = Instant::now();
        let connections = (0..self.connections).map(|_| self.drive(&bodies, started));
        let latencies = runtime.block_on(futures_util::future::try_join_all(connections))?;
        Ok(Sent { seconds: started.elapsed().as_secs_f64(), latencies_ms: latencies.concat() })
    }

    async fn drive(
        &self,
        bodies: &RefCell<impl Iterator<Item = (usize, Bytes)>>,
        started: Instant,
    ) -> anyhow::Result<Vec<f64>> {
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("POST {} HTTP/1.1\r\nhost: 127.0.0.1:{}\r\n{headers}", self.path, self.port);
        let (mut stream, mut reply, mut latencies) = (self.connect().await?, Vec::new(), Vec::new());
        let next_body = || bodies.borrow_mut().next();
        while let Some((number, body)) = next_body() {
            if let Some(rate) = self.rate {
                tokio::time::sleep_until((started + Duration::from_secs_f64(number as f64 / rate)).into())
                    .await;
            }
            let head = format!("{head}content-length: {}\r\n\r\n", body.len());
            let sent = Instant::now();
            let status = loop {
                stream.write_all_buf(&mut Buf::chain(head.as_bytes(), &*body)).await?;
                match read_reply(&mut stream, &mut reply).await? {
                    503 if sent.elapsed() < Duration::from_secs(300) => {
                        tokio::time::sleep(Duration::from_millis(100)).await
                    }
                    status => break status,
                }
                stream = self.connect().await?;
            };
            latencies.push(sent.elapsed().as_secs_f64() * 1e3);
            let is_right = (200..300).contains(&status)
                && memchr::memmem::find(&reply, self.expect.as_bytes()).is_some();
            ensure!(is_right, "a wrong answer from {}:\n{}", self.path, String::from_utf8_lossy(&reply));
        }
        Ok(latencies)
    }

    async fn connect(&self) -> anyhow::Result<TcpStream> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

async fn read_reply(stream: &mut TcpStream, reply: &mut Vec<u8>) -> anyhow::Result<u16> {
    reply.clear();
    loop {
        reply.reserve(4096);
        ensure!(stream.read_buf(reply).await? > 0, "the server hung up");
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head_bytes) = response.parse(reply)? else { continue };
        let length =
            response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let is_whole = match length {
            Some(length) => reply.len() >= head_bytes + str::from_utf8(length.value)?.parse::<usize>()?,
            None => reply.ends_with(b"\r\n0\r\n\r\n"),
        };
        if is_whole {
            return response.code.context("a reply has no status");
        }
    }
}
