//! What the adapters share: reading files, databases and logs, and calling a system's API.

pub(super) mod actions;
pub(super) mod files;
pub(super) mod http;
pub(super) mod loose_json;
pub(super) mod shared_host;
pub(super) mod sqlite;
pub(super) mod strings;
pub(super) mod system;
pub(super) mod tail;
pub(super) mod versions;
pub(super) mod warnings;
pub(super) mod websocket;
