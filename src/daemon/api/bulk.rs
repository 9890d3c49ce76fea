//! Work that grows with the number of rows. It is kept off the server's one thread, where beats would wait behind it.

use std::convert::Infallible;
use std::io::{self, BufWriter, Write};

use axum::body::{Body, Bytes};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use crate::model::{Error, Result, Snapshot};
use crate::sources::Hub;

const PIECE_BYTES: usize = 256 << 10;

pub(super) async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::doing("can't write the rows"))
}

/// It never waits, so a client that has stopped reading holds no thread.
pub(super) struct Pieces(mpsc::UnboundedSender<Bytes>);

impl Write for Pieces {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.0.send(Bytes::copy_from_slice(piece)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Every row, sorted and written. A long answer leaves in pieces as it is written; a short one states its length.
pub(super) async fn written(hub: &Hub, write: fn(&Snapshot, &mut BufWriter<Pieces>) -> io::Result<()>) -> Result<Body> {
    let mut rows = hub.gather().await;
    let (sender, mut pieces) = mpsc::unbounded_channel();
    tokio::task::spawn_blocking(move || {
        rows.settle();
        let mut body = BufWriter::with_capacity(PIECE_BYTES, Pieces(sender));
        // Only a client that has left can fail it. The answer is over before the rows are freed.
        let _ = write(&rows, &mut body).and_then(|()| body.flush());
        drop(body);
    });
    let first = pieces.recv().await.ok_or_else(|| Error::failed("can't write the rows"))?;
    let Some(second) = pieces.recv().await else { return Ok(first.into()) };
    let rest = stream::poll_fn(move |task| pieces.poll_recv(task));
    Ok(Body::from_stream(stream::iter([first, second]).chain(rest).map(Ok::<_, Infallible>)))
}
