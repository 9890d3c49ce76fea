//! Tells when nobody reads standard output any more.

use rustix::event::{PollFd, PollFlags, poll};

/// Returns once the reader of a pipe, or the terminal, is gone. For a file it never returns.
pub(crate) async fn output_closed() {
    let (closed, seen) = tokio::sync::oneshot::channel();
    let _ = std::thread::Builder::new().spawn(move || {
        // With no events asked for, only an error or a hang-up ends the wait.
        let output = std::io::stdout();
        let mut watched = [PollFd::new(&output, PollFlags::empty())];
        while poll(&mut watched, None) == Err(rustix::io::Errno::INTR) {}
        if watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
            let _ = closed.send(());
        }
    });
    if seen.await.is_err() {
        std::future::pending().await
    }
}
