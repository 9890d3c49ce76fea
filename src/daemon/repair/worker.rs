//! Reads one source over and over, and carries out what the policy decides.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::watch;

use super::ledger::Ledger;
use super::policy::{Decision, Policy};
use super::trouble::{self, Trouble};
use super::{Repairer, restart};
use crate::config::Repairs;
use crate::model::{Caller, ErrorKind, EventKind, Result, SourceEvent, text};
use crate::sources::Provider;
use crate::{os, sources};

const READ_EVERY: Duration = Duration::from_secs(2);
/// The actor of every event and action of a repair.
const ACTOR: &str = "repair";
const LEDGER: &str = "repairs.json";

pub(super) struct Worker {
    shared: Repairer,
    source: String,
    repairs: Repairs,
    folder: PathBuf,
    policy: Policy,
    is_ledger_failing: bool,
}

impl Worker {
    pub fn new(shared: Repairer, source: String, repairs: Repairs) -> Self {
        let folder = sources::data_dir(&shared.home, &source);
        Self { shared, source, repairs, folder, policy: Policy::default(), is_ledger_failing: false }
    }

    /// Returns once the settings have changed.
    pub async fn run<T>(mut self, mut settings: watch::Receiver<T>) {
        while tokio::time::timeout(READ_EVERY, settings.changed()).await.is_err() {
            let Ok(provider) = self.shared.hub.provider_of(&self.source) else { continue };
            match self.decide(&*provider).await {
                Decision::Wait => {}
                Decision::Repair(trouble) if self.repairs.dry_run => {
                    self.report(EventKind::RepairDryRun, &trouble, format!("would {}", trouble.remedy)).await;
                }
                Decision::Repair(trouble) => self.repair(&*provider, &trouble).await,
                Decision::Stop(trouble) => {
                    let kind = if self.repairs.dry_run { EventKind::RepairDryRun } else { EventKind::RepairsStopped };
                    let verb = if self.repairs.dry_run { "would stop" } else { "stopped" };
                    let budget = text::count(self.repairs.per_hour, "repair");
                    let message = format!("{verb} after {budget} within an hour; someone must {}", trouble.remedy);
                    self.report(kind, &trouble, message).await;
                }
            }
        }
    }

    /// Without a ledger a repair could be repeated without end, so none is made.
    async fn decide(&mut self, provider: &dyn Provider) -> Decision {
        let reading = provider.snapshot().await;
        let file = self.folder.join(LEDGER);
        let stored =
            change_ledger(&file, |ledger| self.policy.decide(ledger, &reading, &self.repairs, os::now())).await;
        let was_failing = std::mem::replace(&mut self.is_ledger_failing, stored.is_err());
        if let (Err(cause), false) = (&stored, was_failing) {
            let message = format!("repairs are off while {} can't be used: {cause}", file.display());
            self.publish(SourceEvent::new(EventKind::RepairsStopped, &self.source, None, message)).await;
        }
        stored.unwrap_or(Decision::Wait)
    }

    async fn repair(&self, provider: &dyn Provider, trouble: &Trouble) {
        self.report(EventKind::RepairStarted, trouble, format!("will {}", trouble.remedy)).await;
        // Storing the intent took time.
        let current = trouble::find(&provider.snapshot().await, &self.repairs, os::wall());
        if !current.found.iter().any(|other| other.id == trouble.id) {
            let forget = |ledger: &mut Ledger| ledger.attempts.pop();
            let _ = change_ledger(&self.folder.join(LEDGER), forget).await;
            let message = format!("did not {}; that is no longer clearly so", trouble.remedy);
            return self.report(EventKind::RepairCancelled, trouble, message).await;
        }
        let Err(cause) = self.carry_out(provider, trouble).await else { return };
        // A refusal changes nothing, and the operator has been told of the trouble itself.
        let is_cancelled = matches!(cause.kind, ErrorKind::Refused | ErrorKind::NotFound);
        if is_cancelled {
            let _ = change_ledger(&self.folder.join(LEDGER), |ledger| ledger.mark_cancelled(&trouble.id)).await;
        }
        let kind = if is_cancelled { EventKind::RepairCancelled } else { EventKind::RepairFailed };
        self.report(kind, trouble, format!("did not {}; {cause}", trouble.remedy)).await;
    }

    /// The result is recorded as any other action on that source.
    async fn carry_out(&self, provider: &dyn Provider, trouble: &Trouble) -> Result<()> {
        if let Some(action) = trouble.action.clone() {
            provider.act(&self.source, action, &Caller::named(ACTOR)).await?;
        } else if let Some(command) = &self.repairs.restart {
            let message = restart::restart(command, provider, &self.folder.join("restart.log")).await?;
            self.report(EventKind::SourceAction, trouble, message).await;
        }
        Ok(())
    }

    async fn report(&self, kind: EventKind, trouble: &Trouble, message: String) {
        self.publish(SourceEvent::new(kind, &self.source, trouble.target(), message).caused_by(trouble.rule.into()))
            .await;
    }

    async fn publish(&self, event: SourceEvent) {
        let _ = self.shared.reports.send(event.clone());
        if let Err(cause) = self.shared.engine.record(event, ACTOR).await {
            tracing::warn!("can't record a repair of {}: {cause}", self.source);
        }
    }
}

/// Returns once the change is on disk.
async fn change_ledger<T>(file: &Path, change: impl FnOnce(&mut Ledger) -> T) -> io::Result<T> {
    let before = Ledger::load(file)?;
    let mut ledger = before.clone();
    let result = change(&mut ledger);
    if ledger != before {
        let file = file.to_owned();
        os::blocking(move || ledger.save(&file)).await??;
    }
    Ok(result)
}
