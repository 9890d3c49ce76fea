//! Receives updates as server-sent events, and fails on a gap in their sequence numbers.

use crate::model::{Error, Result, Update};

pub(crate) const MAX_UPDATE_BYTES: usize = 512 << 20;

pub(crate) struct Updates {
    response: reqwest::Response,
    received: Vec<u8>,
    /// How much of `received` is known to hold no line end.
    searched: usize,
    sequence: u64,
}

impl Updates {
    pub(crate) fn new(response: reqwest::Response) -> Self {
        Self { response, received: Vec::new(), searched: 0, sequence: 0 }
    }

    /// Cancel safe. After an error, subscribe again.
    pub async fn next(&mut self) -> Result<Update> {
        loop {
            let line = self.line().await?;
            if let Some(number) = line.strip_prefix(b"id:") {
                self.sequence += 1;
                if number.trim_ascii() != self.sequence.to_string().as_bytes() {
                    return Err(Error::unavailable("an update was lost"));
                }
            } else if let Some(data) = line.strip_prefix(b"data:") {
                return super::lenient::update(data);
            }
        }
    }

    /// How many bytes of the next update have arrived.
    pub fn buffered_bytes(&self) -> usize {
        self.received.len()
    }

    async fn line(&mut self) -> Result<Vec<u8>> {
        loop {
            if let Some(at) = memchr::memchr(b'\n', &self.received[self.searched..]) {
                let rest = self.received.split_off(std::mem::take(&mut self.searched) + at + 1);
                return Ok(std::mem::replace(&mut self.received, rest));
            }
            self.searched = self.received.len();
            if self.searched > MAX_UPDATE_BYTES {
                return Err(Error::too_large(format!("an update is over {} MiB", MAX_UPDATE_BYTES >> 20)));
            }
            let chunk =
                self.response.chunk().await.map_err(|cause| Error::unavailable(crate::os::net::cause(cause)))?;
            self.received.extend_from_slice(&chunk.ok_or_else(|| Error::unavailable("the engine stopped"))?);
        }
    }
}
