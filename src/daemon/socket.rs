//! Keeps the API on the home's socket, even after something has removed the file.

use std::path::Path;
use std::time::Duration;

use axum::Router;

use crate::daemon::api;
use crate::model::{Error, Result};
use crate::os;

/// The wait before binding again. If the whole home is being deleted, a new socket in it would make that fail.
const PAUSE: Duration = Duration::from_secs(1);

pub(super) fn bind(path: &Path) -> Result<os::Listener> {
    os::Listener::bind(path).map_err(Error::context(format!("can't listen on {}", path.display())))
}

/// Returns if it can't listen again. The engine then stops, since it would hold the home's lock while unreachable.
pub(super) async fn serve(path: &Path, mut listener: os::Listener, router: Router) -> Error {
    loop {
        tokio::select! {
            () = api::serve_socket(listener, router.clone()) => return Error::failed("the API stopped"),
            () = removed(path) => tracing::warn!("the socket was removed"),
        }
        tokio::time::sleep(PAUSE).await;
        listener = match bind(path) {
            Ok(listener) => listener,
            Err(error) => return error,
        };
    }
}

async fn removed(path: &Path) {
    let mut changes = os::PathWatch::new(&[path.to_owned()]);
    while !matches!(path.try_exists(), Ok(false)) {
        changes.changed().await;
    }
}
