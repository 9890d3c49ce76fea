//! How this process receives signals.

use std::mem::MaybeUninit;

use tokio::signal::unix::{SignalKind, signal};

const LAST_SIGNAL: i32 = 64;

/// Resolves on TERM, INT or HUP.
pub(crate) async fn shutdown_signal() {
    async fn received(kind: SignalKind) {
        match signal(kind) {
            Ok(mut stream) => drop(stream.recv().await),
            // Without a handler the signal keeps its default effect, which also stops us.
            Err(_) => std::future::pending().await,
        }
    }
    tokio::select! {
        () = received(SignalKind::terminate()) => {}
        () = received(SignalKind::interrupt()) => {}
        () = received(SignalKind::hangup()) => {}
    }
}

/// Blocks every signal in this thread, so that they can be received with `sigwait`. Returns the set of them.
#[allow(unsafe_code)]
pub(in crate::os) fn block_all() -> libc::sigset_t {
    let mut all = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set before it is read, and no handler of ours is installed.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), std::ptr::null_mut());
        // While SIGCHLD is ignored, which can be inherited, the kernel throws exit codes away.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        all.assume_init()
    }
}

/// Installs a handler that does nothing for every signal except faults. Unlike an ignored signal, a handler is not
/// inherited across `exec`.
#[allow(unsafe_code)]
pub(super) fn catch_all() {
    extern "C" fn nothing(_: libc::c_int) {}
    const FAULTS: [i32; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
    for number in (1..=LAST_SIGNAL).filter(|number| !FAULTS.contains(number)) {
        // SAFETY: the handler touches nothing. A number that can't be caught gives an error.
        unsafe { libc::signal(number, nothing as *const () as libc::sighandler_t) };
    }
}

/// Runs `work` with no signal blocked, for starting a program, which would inherit the mask. Call `catch_all` first.
#[allow(unsafe_code)]
pub(super) fn with_none_blocked<T>(work: impl FnOnce() -> T) -> T {
    let mut none = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the one set before it is read, and this call the other.
    unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), before.as_mut_ptr());
    }
    let done = work();
    // SAFETY: the set was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    done
}

/// Undoes what `exec` would pass on: ignored signals and the mask. Safe between fork and exec.
#[allow(unsafe_code)]
pub(super) fn reset_all() {
    let mut none = MaybeUninit::uninit();
    // SAFETY: the default action runs none of our code, and `sigemptyset` initialises the set before it is read.
    unsafe {
        for number in 1..=LAST_SIGNAL {
            libc::signal(number, libc::SIG_DFL);
        }
        libc::sigemptyset(none.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
    }
}
