//! The HTTP server that the engine offers: JSON routes and an event stream.

mod bulk;
mod extract;
mod routes;
mod server;
mod stream;
mod tcp;

pub(crate) use routes::{Api, router};
pub(crate) use server::serve_socket;
pub(crate) use tcp::{Access, Port, Tokens};
