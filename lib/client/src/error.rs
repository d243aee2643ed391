//! Why a request failed, in words that give the way out.

/// Why a request failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ClientError {
    /// The address or the key cannot be used.
    #[error("{0}")]
    Setup(String),
    /// The server did not answer, or stopped midway.
    #[error("cannot reach {url} ({cause}); start it with `reach serve`, or set REACH_URL")]
    Unreachable {
        /// The server.
        url: String,
        /// What the network said.
        cause: String,
    },
    /// The server answered with an error.
    #[error("{message}")]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The server's word for it, such as `not_found`.
        code: String,
        /// What went wrong.
        message: String,
    },
    /// The reply is not what an Agent-Reach server sends.
    #[error("the reply from {url} cannot be read ({cause}); is REACH_URL an Agent-Reach server?")]
    Unreadable {
        /// The server.
        url: String,
        /// What is wrong with it.
        cause: String,
    },
}

impl ClientError {
    /// The HTTP status, if the server refused.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the server says that there is no such thing.
    pub fn is_not_found(&self) -> bool {
        self.status() == Some(404)
    }
}
