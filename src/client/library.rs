//! The client that other Rust programs use.

use std::path::Path;

use super::Connection;
use super::wire::{self, NewMessage, Sent};
use super::{RESTART_TIMEOUT, RunHandle};
use crate::model::{Action, Admission, Done, Error, Registration, Result, Snapshot};
use crate::os::Home;

/// Talks to the engine of one home. It needs a tokio runtime, and is cheap to clone.
///
/// A call waits up to 15 seconds for an engine that is being restarted, and acts at most once.
#[derive(Clone)]
pub struct Client {
    pub(super) home: Home,
    pub(super) engine: Connection,
}

impl Client {
    /// A client for `home`. It starts no engine.
    pub fn connect(home: impl AsRef<Path>) -> Result<Self> {
        Self::for_home(Home::locate(Some(home.as_ref()))?)
    }

    /// A client for the home that the `unstuck` command would use.
    pub fn from_env() -> Result<Self> {
        Self::for_home(Home::locate(None)?)
    }

    pub(crate) fn for_home(home: Home) -> Result<Self> {
        Ok(Self { engine: Connection::local(&home)?.with_timeout(RESTART_TIMEOUT), home })
    }

    /// Every row that the engine knows.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.engine.get(wire::SNAPSHOT, &()).await
    }

    /// Performs an operator's action, and returns once it has taken effect.
    pub async fn act(&self, action: &Action) -> Result<Done> {
        self.engine.post(wire::ACTIONS, action).await
    }

    /// Puts a message in a session's inbox.
    pub async fn send(&self, session: &str, text: &str) -> Result<()> {
        let message = NewMessage { session: session.to_owned(), text: text.to_owned() };
        self.engine.post::<Sent>(wire::MESSAGES, &message).await.map(drop)
    }

    /// Registers a run that lives in this program. Refused if its session has one.
    pub async fn register(&self, registration: &Registration) -> Result<RunHandle> {
        self.admit(registration).await?.ok_or_else(|| Error::refused("a run is in the way, so this fire was skipped"))
    }

    /// Fires `reminder`, which this program schedules itself: registers the run if the reminder's duplicate guard is
    /// free. `None` means that the fire was skipped, and counted as a skip.
    pub async fn fire(&self, reminder: &str, registration: &Registration) -> Result<Option<RunHandle>> {
        self.admit(&Registration { reminder: Some(reminder.to_owned()), ..registration.clone() }).await
    }

    async fn admit(&self, registration: &Registration) -> Result<Option<RunHandle>> {
        // Spawned, so that if the caller is cancelled, the handle is still created and dropped, which ends the run.
        let client = self.clone();
        let registration = registration.clone();
        let admit = async move {
            let admission: Admission = client.engine.post(wire::REGISTER, &registration).await?;
            Ok(admission.run.map(|run| RunHandle::new(client, run)))
        };
        tokio::spawn(admit).await.map_err(Error::context("can't register the run"))?
    }
}
