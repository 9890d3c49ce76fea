//! What has passed on a TCP connection, in each direction.

use std::net::SocketAddr;

use crate::model::Millis;

/// The kernel dates the traffic, so one reading shows how long a connection has been silent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Exchange {
    pub peer: SocketAddr,
    pub sent_bytes: u64,
    pub received_bytes: u64,
    pub since_sent: Millis,
    pub since_received: Millis,
}
