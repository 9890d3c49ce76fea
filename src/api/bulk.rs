//! Work that grows with the number of rows. It is kept off the server's one thread, where beats would wait behind it.

use crate::model::{Error, Result, Snapshot};
use crate::snapshot::Hub;

pub(super) async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::doing("can't write the rows"))
}

/// Every row, sorted and written.
pub(super) async fn written<T: Send + 'static>(hub: &Hub, write: fn(Snapshot) -> T) -> Result<T> {
    let mut rows = hub.gather().await;
    aside(move || {
        rows.settle();
        write(rows)
    })
    .await
}
