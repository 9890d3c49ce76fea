//! Detects that nobody reads standard output any more.

/// Returns once the reader of a pipe, or the terminal, is gone. For a file it never returns.
pub(crate) async fn output_closed() {
    let (closed, seen) = tokio::sync::oneshot::channel();
    let _ = std::thread::Builder::new().spawn(move || super::native::wait_for_hang_up().then(|| closed.send(())));
    if seen.await.is_err() {
        std::future::pending().await
    }
}
