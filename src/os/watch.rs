//! Waits until the file at a path may have changed: with inotify on Linux, and by polling elsewhere.

use std::path::PathBuf;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only inotify tells what happened"))]
pub(crate) enum FileChange {
    /// The file was written to, and is still open.
    Writing,
    /// A writer closed it, or it was made, replaced or removed.
    Done,
    /// The system does not report changes, and the polling interval has passed.
    Unknown,
}

/// Paths and links are resolved when it is created, so create a new one after each change.
pub(crate) struct PathWatch {
    #[cfg(target_os = "linux")]
    kernel: Option<super::linux::Inotify>,
}

impl PathWatch {
    /// The paths need not exist. Call it inside a runtime.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn new(paths: &[PathBuf]) -> Self {
        Self {
            #[cfg(target_os = "linux")]
            kernel: super::linux::Inotify::new(paths).ok(),
        }
    }

    pub async fn changed(&mut self) -> FileChange {
        #[cfg(target_os = "linux")]
        if let Some(kernel) = &self.kernel
            && let Ok(change) = kernel.changed().await
        {
            return change;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        FileChange::Unknown
    }
}
