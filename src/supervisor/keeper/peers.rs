//! The keeper's connections: engines that follow the run, and the run's own `beat` commands. No peer can block the
//! keeper.

use std::io::{self, Read, Write};

use super::protocol::{self, KeeperMessage, Request};
use crate::os::{Poll, StdListener, StdStream};

/// Further connections wait in the socket's backlog.
const MAX_PEERS: usize = 256;
/// A peer with more than this unread, in either direction, is dropped.
const MAX_BUFFERED_BYTES: usize = 256 << 10;

pub(super) struct Peer {
    stream: StdStream,
    received: Vec<u8>,
    unsent: Vec<u8>,
    follows: bool,
    /// It has not been sent the latest evidence.
    behind: bool,
    open: bool,
}

impl Peer {
    pub fn new(stream: StdStream, received: Vec<u8>, follows: bool) -> Self {
        let open = stream.set_nonblocking(true).is_ok();
        Self { stream, received, unsent: Vec::new(), follows, behind: false, open }
    }

    fn receive(&mut self) {
        // Reads until the end of the stream or `WouldBlock`. Either way, the bytes read so far stay in the buffer.
        let outcome = (&self.stream).take(MAX_BUFFERED_BYTES as u64).read_to_end(&mut self.received);
        self.open &= outcome.is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock)
            && self.received.len() < MAX_BUFFERED_BYTES;
    }

    pub fn send(&mut self, message: &KeeperMessage) {
        self.unsent.extend(protocol::encode(message));
        self.flush();
    }

    fn flush(&mut self) {
        while !self.unsent.is_empty() {
            match self.stream.write(&self.unsent) {
                Ok(written @ 1..) => drop(self.unsent.drain(..written)),
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => break,
                Ok(0) | Err(_) => self.unsent.clear(),
            }
        }
        self.open &= self.unsent.len() < MAX_BUFFERED_BYTES;
    }
}

pub(super) struct Peers {
    listener: StdListener,
    peers: Vec<Peer>,
}

impl Peers {
    pub fn new(listener: StdListener, engine: Peer) -> Self {
        Self { listener, peers: vec![engine] }
    }

    /// Every pending request, with the index of its peer. The indexes are valid until `drop_closed`.
    pub fn receive(&mut self) -> Vec<(usize, Request)> {
        while self.peers.len() < MAX_PEERS
            && let Ok((stream, _)) = self.listener.accept()
        {
            self.peers.push(Peer::new(stream, Vec::new(), false));
        }
        let mut requests = Vec::new();
        for (index, peer) in self.peers.iter_mut().enumerate() {
            peer.flush();
            peer.receive();
            while let Some(request) = protocol::take(&mut peer.received) {
                peer.follows |= request == Request::Follow;
                requests.push((index, request));
            }
        }
        requests
    }

    pub fn answer(&mut self, peer: usize, message: &KeeperMessage) {
        if let Some(peer) = self.peers.get_mut(peer) {
            peer.send(message);
        }
    }

    /// Sends to every follower. Evidence is skipped for one that is not reading, since later evidence replaces it.
    pub fn announce(&mut self, message: &KeeperMessage) {
        let is_evidence = matches!(message, KeeperMessage::Evidence(_));
        for peer in self.peers.iter_mut().filter(|peer| peer.follows) {
            peer.behind = is_evidence && !peer.unsent.is_empty();
            if !peer.behind {
                peer.send(message);
            }
        }
    }

    /// Whether a follower that missed evidence is reading again.
    pub fn any_has_caught_up(&self) -> bool {
        self.peers.iter().any(|peer| peer.behind && peer.unsent.is_empty())
    }

    pub fn is_followed(&self) -> bool {
        self.peers.iter().any(|peer| peer.follows && peer.open)
    }

    pub fn drop_closed(&mut self) {
        self.peers.retain(|peer| peer.open);
    }

    pub fn register<'a>(&'a self, poll: &mut Poll<'a>) {
        if self.peers.len() < MAX_PEERS {
            poll.readable(&self.listener);
        }
        for peer in &self.peers {
            poll.readable(&peer.stream);
            if !peer.unsent.is_empty() {
                poll.writable(&peer.stream);
            }
        }
    }
}
