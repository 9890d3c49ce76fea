//! Work that grows with the number of rows. It is kept off the server's one thread, where beats would wait behind it.

use std::convert::Infallible;
use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use crate::model::{Error, Result, Snapshot};
use crate::os;
use crate::sources::Hub;

const CHUNK_BYTES: usize = 256 << 10;

pub(super) async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    os::blocking(work).await.map_err(Error::context("can't write the rows"))
}

/// Sends the body's chunks into an unbounded channel, so a client that has stopped reading blocks no thread.
pub(super) struct ChunkWriter(mpsc::UnboundedSender<Bytes>);

impl Write for ChunkWriter {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.0.send(Bytes::copy_from_slice(chunk)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A response body made by calling `write` on the sorted snapshot. A long one is streamed in chunks; a short one gets a
/// `Content-Length`.
pub(super) async fn snapshot_body(
    hub: &Hub,
    write: fn(&Snapshot, &mut BufWriter<ChunkWriter>) -> io::Result<()>,
) -> Result<Body> {
    let mut rows = hub.unsorted_snapshot().await;
    let (sender, mut chunks) = mpsc::unbounded_channel();
    drop(os::blocking(move || {
        rows.sort_and_count();
        let mut body = BufWriter::with_capacity(CHUNK_BYTES, ChunkWriter(sender));
        // Writing fails only if the client has disconnected. The body is closed first, so the response need not wait
        // for the rows to be freed.
        let _ = write(&rows, &mut body).and_then(|()| body.flush());
        drop(body);
    }));
    let first = chunks.recv().await.ok_or_else(|| Error::failed("can't write the rows"))?;
    let Some(second) = chunks.recv().await else { return Ok(first.into()) };
    let rest = stream::poll_fn(move |task| chunks.poll_recv(task));
    Ok(Body::from_stream(stream::iter([first, second]).chain(rest).map(Ok::<_, Infallible>)))
}
