//! MCP on this process's standard input and output.

use std::io;
use std::os::fd::AsFd;

use reach_connectors::mcp::{McpError, wire};
use reach_router::{Caller, Router};
use reach_schemas::gateway::Situation;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio_util::io::InspectReader;

use super::{Client, Server};

/// Serves one client until it closes standard input or goes away. Call [`Router::shutdown`] afterwards, so
/// that writes which are still running finish.
pub async fn serve_stdio(router: &Router, caller: Caller, situation: Situation) -> Result<(), McpError> {
    let client = Client { caller, situation, ..Client::default() };
    let (_gone_on_return, done) = (client.gone.clone().drop_guard(), client.done.clone());
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let input = InspectReader::new(input, move |read: &[u8]| {
        if read.is_empty() {
            done.cancel();
        }
    });
    let server = Server::new(router.clone(), Default::default(), Some(client));
    let serving = async {
        match server.serve((wire::wrapping(input), output)).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|error| McpError(error.to_string())),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(McpError(format!("the client did not open an MCP connection: {error}"))),
        }
    };
    until_client_leaves(serving).await
}

/// A client may close its end of our input and still read the replies. Once it closes our output it has left.
pub(super) async fn until_client_leaves(
    work: impl Future<Output = Result<(), McpError>>,
) -> Result<(), McpError> {
    let output_closed = async {
        // A file cannot be watched, and never closes.
        let output =
            pipe::Sender::from_owned_fd_unchecked(io::stdout().as_fd().try_clone_to_owned().ok()?).ok()?;
        while !output.ready(Interest::WRITABLE).await.ok()?.is_write_closed() {
            // Nothing is written here. This only makes the next wait last until something changes.
            output.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
        }
        Some(())
    };
    tokio::select! {
        finished = work => finished,
        Some(()) = output_closed => Ok(()),
    }
}
