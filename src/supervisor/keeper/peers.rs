//! The keeper's connections: engines that follow the run, and the run's own `beat`s. None can block it.

use std::io::{self, Read, Write};

use super::protocol::{self, KeeperMessage, Request};
use crate::os::{PlainListener, PlainStream, Poll};

/// More wait their turn in the socket's backlog.
const MAX_PEERS: usize = 256;
/// A peer with more than this unread, in either direction, is dropped.
const MAX_BUFFERED_BYTES: usize = 256 << 10;

pub(super) struct Peer {
    stream: PlainStream,
    received: Vec<u8>,
    unsent: Vec<u8>,
    follows: bool,
    /// It has not been sent the latest evidence.
    behind: bool,
    open: bool,
}

impl Peer {
    pub fn new(stream: PlainStream, received: Vec<u8>, follows: bool) -> Self {
        let open = stream.set_nonblocking(true).is_ok();
        Self { stream, received, unsent: Vec::new(), follows, behind: false, open }
    }

    fn receive(&mut self) {
        // Read to the end, or to "would block"; either way what came is kept.
        let outcome = (&self.stream).take(MAX_BUFFERED_BYTES as u64).read_to_end(&mut self.received);
        self.open &= outcome.is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock)
            && self.received.len() < MAX_BUFFERED_BYTES;
    }

    pub fn send(&mut self, notice: &KeeperMessage) {
        self.unsent.extend(protocol::encode(notice));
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
    listener: PlainListener,
    peers: Vec<Peer>,
}

impl Peers {
    pub fn new(listener: PlainListener, engine: Peer) -> Self {
        Self { listener, peers: vec![engine] }
    }

    /// Every request that is waiting, with the peer to answer. Peers keep their numbers until `tidy`.
    pub fn receive(&mut self) -> Vec<(usize, Request)> {
        while self.peers.len() < MAX_PEERS
            && let Ok((stream, _)) = self.listener.accept()
        {
            self.peers.push(Peer::new(stream, Vec::new(), false));
        }
        let mut requests = Vec::new();
        for (number, peer) in self.peers.iter_mut().enumerate() {
            peer.flush();
            peer.receive();
            while let Some(request) = protocol::take(&mut peer.received) {
                peer.follows |= request == Request::Follow;
                requests.push((number, request));
            }
        }
        requests
    }

    pub fn answer(&mut self, peer: usize, notice: &KeeperMessage) {
        if let Some(peer) = self.peers.get_mut(peer) {
            peer.send(notice);
        }
    }

    /// Tells every follower. One that is not reading misses evidence, since the next replaces it.
    pub fn announce(&mut self, notice: &KeeperMessage) {
        let is_evidence = matches!(notice, KeeperMessage::Evidence(_));
        for peer in self.peers.iter_mut().filter(|peer| peer.follows) {
            peer.behind = is_evidence && !peer.unsent.is_empty();
            if !peer.behind {
                peer.send(notice);
            }
        }
    }

    /// Whether a follower that missed evidence is reading again.
    pub fn someone_has_caught_up(&self) -> bool {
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
