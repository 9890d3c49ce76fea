//! A registered run, from the side of the program that hosts it.

use super::Client;
use super::wire::{self, Empty, Grant, Heard, Note, RunResult};
use crate::model::{LockRequest, Registration, Result, RunId, RunStatus, Span, Token};
use crate::os::Home;

/// How long a dropped handle goes on trying to reach the engine.
const END_ON_DROP_TIMEOUT: Span = Span::secs(3600);

/// A run in this program. Dropping it ends the run as failed and frees its locks, so a task that
/// is aborted or panics leaves nothing held.
#[must_use = "dropping the handle ends the run"]
pub struct RunHandle {
    client: Client,
    id: RunId,
    has_ended: bool,
}

impl RunHandle {
    pub(super) fn new(client: Client, id: RunId) -> Self {
        Self { client, id, has_ended: false }
    }

    /// Its id, as the console shows it.
    pub fn id(&self) -> RunId {
        self.id
    }

    /// Reports that the run is making progress. Returns whether it has been asked to stop.
    pub async fn beat(&self, note: Option<&str>) -> Result<bool> {
        self.send("beat", note).await
    }

    /// Reports that the run waits for a person, until its next beat.
    pub async fn waiting(&self, note: Option<&str>) -> Result<bool> {
        self.send("waiting", note).await
    }

    async fn send(&self, endpoint: &str, note: Option<&str>) -> Result<bool> {
        let note = Note { note: note.map(str::to_owned) };
        self.client.engine.post(&wire::run(self.id, endpoint), &note).await.map(|reply: Heard| reply.stop)
    }

    /// Waits for a lock, which is held until [`unlock`](Self::unlock) or the end of the run.
    pub async fn lock(&self, name: &str) -> Result<Token> {
        let request = LockRequest {
            lock: name.parse()?,
            run: Some(self.id),
            pid: None,
            max_hold: None,
            wait_for: None,
            within: Vec::new(),
            takeover: None,
        };
        self.client.engine.with_timeout(Span::NEVER).post(wire::ACQUIRE, &request).await.map(|grant: Grant| grant.token)
    }

    /// Releases a lock. Refused if the token was revoked.
    pub async fn unlock(&self, name: &str, token: Token) -> Result<()> {
        self.client.engine.post::<Empty>(wire::RELEASE, &Grant { lock: name.parse()?, token }).await.map(drop)
    }

    /// Returns once an operator or a limit wants the run stopped. Race it against the work.
    pub async fn stop_requested(&self) -> Result<()> {
        self.client
            .engine
            .with_timeout(Span::NEVER)
            .get::<RunStatus>(&wire::run(self.id, ""), &[("until", "stopping")])
            .await
            .map(drop)
    }

    /// Ends the run as succeeded, or as failed for the given reason.
    pub async fn end(mut self, result: Result<(), &str>) -> Result<()> {
        end(&self.client, self.id, result).await?;
        self.has_ended = true;
        Ok(())
    }
}

async fn end(client: &Client, run: RunId, result: Result<(), &str>) -> Result<()> {
    let result = RunResult { failed: result.is_err(), why: result.err().map(str::to_owned) };
    client.engine.post::<Empty>(&wire::run(run, "end"), &result).await.map(drop)
}

impl Drop for RunHandle {
    fn drop(&mut self) {
        if !self.has_ended {
            let home = self.client.home.clone();
            let run = self.id;
            // On a new thread, since the caller's runtime may be shut down or blocked.
            let _ = std::thread::Builder::new().spawn(move || end_dropped(home, run));
        }
    }
}

fn end_dropped(home: Home, run: RunId) -> Option<()> {
    let runtime = crate::os::runtime().ok()?;
    let mut client = Client::for_home(home).ok()?;
    client.engine = client.engine.with_timeout(END_ON_DROP_TIMEOUT);
    runtime.block_on(end(&client, run, Err("its handle was dropped"))).ok()
}

impl Registration {
    /// A run in `session`, hosted by this process.
    pub fn new(session: impl Into<String>) -> Self {
        Self { session: session.into(), pid: Some(std::process::id()), ..Self::default() }
    }
}
