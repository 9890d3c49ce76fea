//! Serves the routes on the home's socket, which only its owner can reach.

use std::time::Duration;

use axum::Router;

use crate::os;

/// The pause after a failed accept, which mostly means that descriptors have run out.
pub(super) const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

struct Socket(os::Listener);

impl axum::serve::Listener for Socket {
    type Io = os::Stream;
    type Addr = ();

    async fn accept(&mut self) -> (os::Stream, ()) {
        loop {
            match self.0.accept().await {
                Ok(stream) => return (stream, ()),
                Err(cause) => tracing::warn!("can't accept a connection: {cause}"),
            }
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    }

    fn local_addr(&self) -> std::io::Result<()> {
        Ok(())
    }
}

pub(crate) async fn serve_socket(listener: os::Listener, router: Router) {
    if let Err(cause) = axum::serve(Socket(listener), router).await {
        tracing::error!("the API stopped: {cause}");
    }
}
