//! Runs work that blocks on a thread of its own. Tokio's pool is not used, since it panics when no thread can start.

use std::sync::mpsc;
use std::{io, thread};

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

/// Starts `work` at once, whether or not the result is awaited. If no thread can start, it runs on this one, so it must
/// be work that can't hang. The result is an error if it panics.
pub(crate) fn blocking<T, F>(work: F) -> impl Future<Output = io::Result<T>> + Send + use<T, F>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    let (reply, replied) = oneshot::channel();
    if let Err((_, work)) = start(move || drop(reply.send(work()))) {
        work();
    }
    replied.map(|result| result.map_err(|_| panicked()))
}

/// Like `blocking`, for work that can hang, as on a dead mount. It is an error if no thread can start.
pub(crate) fn try_blocking<T, F>(work: F) -> impl Future<Output = io::Result<T>> + Send + use<T, F>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    let (reply, replied) = oneshot::channel();
    let started = start(move || drop(reply.send(work()))).map_err(|(cause, _)| cause);
    async move {
        started.map_err(|cause| io::Error::other(format!("no thread can start; is a limit used up? {cause}")))?;
        replied.await.map_err(|_| panicked())
    }
}

/// Gives the work back if no thread can start.
fn start<F: FnOnce() + Send + 'static>(work: F) -> Result<(), (io::Error, F)> {
    let (sender, receiver) = mpsc::channel::<F>();
    let runtime = Handle::try_current().ok();
    let thread = thread::Builder::new().name("blocking".to_owned()).spawn(move || {
        let _context = runtime.as_ref().map(Handle::enter);
        receiver.into_iter().for_each(|work| work());
    });
    match thread {
        Ok(_) => sender.send(work).map_err(|unsent| (panicked(), unsent.0)),
        Err(cause) => Err((cause, work)),
    }
}

fn panicked() -> io::Error {
    io::Error::other("its thread panicked")
}
