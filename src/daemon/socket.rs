//! Keeps the API on the home's socket, even after something has removed the file.

use std::path::Path;
use std::time::Duration;

use axum::Router;

use crate::daemon::api;
use crate::model::{Error, Result};
use crate::os;

/// Time for a removal of the whole home to finish, which a new socket in it would hinder.
const PAUSE: Duration = Duration::from_secs(1);

pub(super) fn bind(path: &Path) -> Result<os::Listener> {
    os::Listener::bind(path).map_err(Error::doing(format!("can't listen on {}", path.display())))
}

/// An engine that nobody can reach would still hold the home, so one that can't listen again stops.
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
        changes.touched().await;
    }
}
