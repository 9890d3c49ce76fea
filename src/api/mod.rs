//! HTTP, JSON and an event stream: the server that the engine offers, and the client for it.

mod connection;
mod extract;
mod routes;
mod server;
mod stream;
pub(crate) mod wire;

pub(crate) use connection::Connection;
pub(crate) use routes::{Api, router};
pub(crate) use server::serve_socket;
