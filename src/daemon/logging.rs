//! The engine's own log: a file a day in the home, for a week. The audit trail is the store's events.

use std::panic::AssertUnwindSafe;

use tracing_appender::rolling::{RollingFileAppender, Rotation};

use crate::os::Home;

const DAYS_KEPT: usize = 7;

/// Lines are written on a thread of their own, and dropped rather than waited for. They are flushed
/// when the result is dropped. A log that can't be opened does not stop the engine.
pub(crate) fn start_logging(home: &Home) -> Option<impl Drop + use<>> {
    let files = RollingFileAppender::builder()
        .rotation(Rotation::DAILY)
        .filename_prefix("unstuck")
        .filename_suffix("log")
        .max_log_files(DAYS_KEPT);
    let appender = files.build(home.logs()).ok()?;
    let queue = tracing_appender::non_blocking::NonBlockingBuilder::default().buffered_lines_limit(4096);
    // It panics if its thread can't start.
    let (writer, flushes) = std::panic::catch_unwind(AssertUnwindSafe(|| queue.finish(appender))).ok()?;
    tracing_subscriber::fmt().with_writer(writer).with_target(false).log_internal_errors(false).try_init().ok()?;
    Some(flushes)
}
