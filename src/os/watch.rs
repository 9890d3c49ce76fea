//! Waits until what a path leads to may have changed: through inotify on Linux, else by the clock.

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
    /// The system reports no changes, and it is time for another look.
    Unknown,
}

/// Watches the files as they are laid out now, so make a new one after each change.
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

    pub async fn touched(&mut self) -> FileChange {
        #[cfg(target_os = "linux")]
        if let Some(kernel) = &self.kernel
            && let Ok(touch) = kernel.touched().await
        {
            return touch;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        FileChange::Unknown
    }
}
