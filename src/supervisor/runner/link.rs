//! A connection to one keeper.

use std::io;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;

use crate::os;
use crate::supervisor::keeper::Folder;
use crate::supervisor::keeper::protocol::{self, KeeperMessage, Request, StartRequest};

/// Far larger than any message that a keeper sends.
const MAX_BUFFERED_BYTES: usize = 4 << 20;

pub(super) struct Link {
    stream: Arc<os::Stream>,
    received: Vec<u8>,
}

/// The sending side of a link.
pub(super) struct Requests(Arc<os::Stream>);

impl Link {
    /// Sends the start request to a keeper that was just spawned.
    pub async fn start(mut stream: os::Stream, request: StartRequest) -> io::Result<Self> {
        stream.write_all(&protocol::encode(&request)).await?;
        Self::over(stream).await
    }

    /// Connects to a running keeper and follows it.
    pub async fn connect(folder: Folder) -> io::Result<Self> {
        let mut stream = os::Stream::connect(&*os::socket_address(&folder.socket())?).await?;
        stream.write_all(&protocol::encode(&Request::Follow)).await?;
        Self::over(stream).await
    }

    async fn over(stream: os::Stream) -> io::Result<Self> {
        stream.writable().await?;
        Ok(Self { stream: Arc::new(stream), received: Vec::new() })
    }

    pub fn requests(&self) -> Requests {
        Requests(Arc::clone(&self.stream))
    }

    /// `None` once the connection is over. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Option<KeeperMessage> {
        while self.received.len() < MAX_BUFFERED_BYTES {
            if let Some(message) = protocol::take(&mut self.received) {
                return Some(message);
            }
            self.stream.readable().await.ok()?;
            self.received.reserve(512);
            match self.stream.try_read_buf(&mut self.received) {
                Ok(1..) => {}
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => break,
            }
        }
        None
    }
}

impl Requests {
    /// The request is dropped if the socket's buffer is full. Callers that need an answer have a timeout.
    pub fn send(&self, request: &Request) {
        let _ = self.0.try_write(&protocol::encode(request));
    }
}
