//! OTLP over gRPC, as an exporter sends it: a few calls at a time on one HTTP/2 connection.

use std::cell::RefCell;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use tokio::net::TcpStream;

use crate::server::ADMIN_KEY;

const EXPORT: &str = "opentelemetry.proto.collector.trace.v1.TraceService/Export";
const CONCURRENCY: usize = 4;
const UNAVAILABLE: &str = "14";

/// Sends each message until it is taken.
pub(crate) fn export(port: u16, messages: impl Iterator<Item = Bytes>) -> anyhow::Result<()> {
    let messages = RefCell::new(messages);
    let next = || messages.borrow_mut().next();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        socket.set_nodelay(true)?;
        let (client, connection) = h2::client::handshake(socket).await?;
        tokio::spawn(connection);
        let callers = (0..CONCURRENCY).map(|_| async {
            while let Some(message) = next() {
                while !call(client.clone(), port, message.clone()).await? {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
            anyhow::Ok(())
        });
        futures_util::future::try_join_all(callers).await
    })?;
    Ok(())
}

/// Returns false if the server is too busy.
async fn call(client: SendRequest<Bytes>, port: u16, message: Bytes) -> anyhow::Result<bool> {
    let request = http::Request::post(format!("http://127.0.0.1:{port}/{EXPORT}"))
        .header("content-type", "application/grpc")
        .header("authorization", format!("Bearer {ADMIN_KEY}"));
    let (response, mut upload) = client.ready().await?.send_request(request.body(())?, false)?;
    upload.send_data([&[0][..], &u32::try_from(message.len())?.to_be_bytes()].concat().into(), false)?;
    upload.send_data(message, true)?;
    let (head, mut download) = response.await?.into_parts();
    while let Some(chunk) = download.data().await {
        download.flow_control().release_capacity(chunk?.len())?;
    }
    let ending = download.trailers().await?.unwrap_or(head.headers);
    let status = ending.get("grpc-status").context("a reply has no status")?;
    ensure!(status == "0" || status == UNAVAILABLE, "a wrong answer over gRPC: {ending:?}");
    Ok(status == "0")
}
