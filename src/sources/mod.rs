//! Adapters that turn other agent systems into our rows. Their files are read, never edited.

mod agmsg;
mod dsh;
mod files;
mod findings;
mod http;
mod netclaw;
mod openclaw;
mod source;
mod sqlite;
mod tail;
#[cfg(test)]
mod testing;
mod websocket;

pub(crate) use source::{Source, SourceSpec};
