//! Serves HTTP/1.1 and HTTP/2 on one port, with a limit on connections and on silent clients.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use crate::Tls;
use crate::paced::Paced;

/// Further clients wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 8192;
/// For a TLS handshake, for a request's headers, and for the next request of an idle HTTP/1 client.
const HEADER_TIMEOUT: Duration = Duration::from_secs(20);
const PING_PERIOD: Duration = Duration::from_secs(60);
/// How long requests in progress may take once the listener stops.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);

/// A bound port.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Tls>,
}

impl Listener {
    /// Binds `HOST:PORT`. Clients that connect wait until [`serve`](Self::serve) is called.
    pub async fn bind(address: &str, tls: Option<Tls>) -> io::Result<Self> {
        let socket = TcpListener::bind(address).await?;
        // With the usual queue of 128, a burst of clients waits a second to be heard again.
        socket2::SockRef::from(&socket).listen(MAX_CONNECTIONS as i32)?;
        Ok(Self { address: socket.local_addr()?, socket, tls })
    }

    /// The URL at which programs on this machine reach it.
    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        if self.address.ip().is_unspecified() {
            format!("{scheme}://127.0.0.1:{}", self.address.port())
        } else {
            format!("{scheme}://{}", self.address)
        }
    }

    /// Serves until `stop`, and then until the requests in progress have been answered.
    pub async fn serve(mut self, routes: Router, stop: CancellationToken) {
        let mut connections = JoinSet::new();
        loop {
            let has_room = connections.len() < MAX_CONNECTIONS;
            tokio::select! {
                () = stop.cancelled() => break,
                Some(_) = connections.join_next() => {}
                // This form of `accept` waits out errors, such as having no file descriptors left.
                (stream, _) = axum::serve::Listener::accept(&mut self.socket), if has_room => {
                    connections.spawn(connect(stream, self.tls.clone(), routes.clone(), stop.clone()));
                }
            }
        }
        drop(self.socket);
        let drained = async { while connections.join_next().await.is_some() {} };
        if timeout(DRAIN_TIMEOUT, drained).await.is_err() {
            tracing::warn!(connections = connections.len(), "closed connections that were still busy");
        }
    }
}

async fn connect(stream: TcpStream, tls: Option<Tls>, routes: Router, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let Some(Tls(acceptor)) = tls else { return serve_connection(stream, routes, stop).await };
    match stop.run_until_cancelled(timeout(HEADER_TIMEOUT, acceptor.accept(stream))).await {
        Some(Ok(Ok(stream))) => serve_connection(stream, routes, stop).await,
        Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
        _ => {}
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    stop: CancellationToken,
) {
    let has_asked = Arc::new(AtomicBool::new(false));
    let noted = has_asked.clone();
    let service = ServiceExt::map_request(routes, move |request: axum::http::Request<_>| {
        noted.store(true, Ordering::Relaxed);
        request.map(Paced::new)
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(PING_PERIOD);
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)));
    // hyper's own timer starts only once it knows which protocol the client speaks.
    let never_asked = async {
        sleep(HEADER_TIMEOUT).await;
        if has_asked.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        _ = connection.as_mut() => {}
        () = never_asked => {}
        () = stop.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
