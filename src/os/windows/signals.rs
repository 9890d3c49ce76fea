//! How this process learns that it should stop.

use std::future::pending;

use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};

/// Resolves on Ctrl-C, Ctrl-Break or the closing of the console.
pub(crate) async fn shutdown_signal() {
    // Without a handler each keeps its default effect, which also stops us.
    let (Ok(mut interrupt), Ok(mut quit), Ok(mut close)) = (ctrl_c(), ctrl_break(), ctrl_close()) else {
        return pending().await;
    };
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = quit.recv() => {}
        _ = close.recv() => {}
    }
}

/// Returns false: on Windows a closed pipe shows only when the next write fails.
pub(in crate::os) fn wait_for_hang_up() -> bool {
    false
}
