//! Reads the config again whenever it changes.

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Config, LastGood, SourceKinds, load_from};
use crate::os;
use crate::os::Home;
use crate::os::{FileChange, PathWatch};

/// File events this close together count as one save.
const DEBOUNCE: Duration = Duration::from_millis(100);
/// How long a half-written, empty or missing file is assumed to be in the middle of a save.
const SAVE_GRACE: Duration = Duration::from_secs(2);

/// Returns a channel with the current config, updated after each change. Call it inside a Tokio runtime. The watching
/// task ends when the last receiver is dropped.
pub(crate) fn follow(home: Home, kinds: SourceKinds<'static>) -> watch::Receiver<Config> {
    follow_files(home.config_candidates(), home, kinds)
}

pub(super) fn follow_files(
    candidates: Vec<PathBuf>,
    home: Home,
    kinds: SourceKinds<'static>,
) -> watch::Receiver<Config> {
    // Start watching before reading, so that no change is missed.
    let changes = PathWatch::new(&candidates);
    let (sender, receiver) = watch::channel(load_from(&candidates, kinds, || LastGood::read(&home)));
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            () = reload(changes, &candidates, kinds, &sender) => {}
        }
    });
    receiver
}

async fn reload(
    mut changes: PathWatch,
    candidates: &[PathBuf],
    kinds: SourceKinds<'static>,
    sender: &watch::Sender<Config>,
) {
    let mut change = changes.changed().await;
    let mut waited = false;
    loop {
        debounce(&mut changes, change).await;
        let paths = candidates.to_vec();
        let earlier = sender.borrow().last_good.clone();
        let read = os::blocking(move || (PathWatch::new(&paths), load_from(&paths, kinds, || earlier.clone())));
        let Ok((renewed, config)) = read.await else { return };
        changes = renewed;
        if !waited && has_vanished(&sender.borrow(), &config) {
            change = timeout(SAVE_GRACE, changes.changed()).await.unwrap_or(FileChange::Unknown);
            waited = change == FileChange::Unknown;
            continue;
        }
        if *sender.borrow() != config {
            sender.send_replace(config);
        }
        change = changes.changed().await;
        waited = false;
    }
}

/// Returns once the writer has closed the file and nothing more has followed.
async fn debounce(changes: &mut PathWatch, mut change: FileChange) {
    let deadline = Instant::now() + 5 * SAVE_GRACE;
    loop {
        let timeout = if change == FileChange::Writing { SAVE_GRACE } else { DEBOUNCE };
        match timeout_at(deadline.min(Instant::now() + timeout), changes.changed()).await {
            Ok(next) if Instant::now() < deadline => change = next,
            _ => return,
        }
    }
}

fn has_vanished(old: &Config, new: &Config) -> bool {
    let is_blank = new.last_good.as_ref().is_some_and(|last_good| last_good.text.trim().is_empty());
    old.path.is_some() && old != new && (is_blank || new.path != old.path)
}
