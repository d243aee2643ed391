//! The Model Context Protocol, as a server and as a client.
