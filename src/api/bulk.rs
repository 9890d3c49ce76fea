//! Work that grows with the number of rows. It is kept off the server's one thread, where beats would wait behind it.

use tokio::sync::oneshot;

use crate::model::{Error, Result, Snapshot};
use crate::snapshot::Hub;

pub(super) async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::doing("can't write the rows"))
}

/// Every row, sorted and written. The answer does not wait for the rows to be freed.
pub(super) async fn written<T: Send + 'static>(hub: &Hub, write: fn(&Snapshot) -> T) -> Result<T> {
    let (mut rows, (answer, answered)) = (hub.gather().await, oneshot::channel());
    tokio::task::spawn_blocking(move || {
        rows.settle();
        let _ = answer.send(write(&rows));
    });
    answered.await.map_err(Error::doing("can't write the rows"))
}
