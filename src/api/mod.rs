//! HTTP, JSON and an event stream: the server that the engine offers, and the client for it.

mod bulk;
mod connection;
mod extract;
pub(crate) mod lenient;
mod routes;
mod server;
mod stream;
mod tcp;
mod updates;
pub(crate) mod wire;

pub(crate) use connection::Connection;
pub(crate) use routes::{Api, router};
pub(crate) use server::serve_socket;
pub(crate) use stream::PULSE;
pub(crate) use tcp::{Access, Port, Tokens};
pub(crate) use updates::{MAX_UPDATE_BYTES, Updates};
