//! Reads one source over and over, and carries out what the policy decides.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::watch;

use super::ledger::Ledger;
use super::policy::{Decision, Policy};
use super::trouble::{self, Trouble};
use super::{Repairer, restart};
use crate::config::Repairs;
use crate::model::{Caller, EventKind, Result, SourceEvent, text};
use crate::sources::Provider;
use crate::{os, sources};

const READ_EVERY: Duration = Duration::from_secs(2);
/// The actor of every event and action of a repair.
const ACTOR: &str = "repair";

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
        let file = self.folder.join("repairs.json");
        let stored = async {
            let before = Ledger::load(&file)?;
            let mut ledger = before.clone();
            let decision = self.policy.decide(&mut ledger, &reading, &self.repairs, os::now());
            if ledger != before {
                let file = file.clone();
                tokio::task::spawn_blocking(move || ledger.save(&file)).await??;
            }
            io::Result::Ok(decision)
        };
        let stored = stored.await;
        let was_failing = std::mem::replace(&mut self.is_ledger_failing, stored.is_err());
        if let (Err(cause), false) = (&stored, was_failing) {
            let message = format!("repairs are off while {} can't be used: {cause}", file.display());
            self.publish(SourceEvent::new(EventKind::RepairsStopped, &self.source, None, message)).await;
        }
        stored.unwrap_or(Decision::Wait)
    }

    async fn repair(&self, provider: &dyn Provider, trouble: &Trouble) {
        self.report(EventKind::RepairStarted, trouble, format!("will {}", trouble.remedy)).await;
        let Err(cause) = self.carry_out(provider, trouble).await else { return };
        let now = trouble::find(&provider.snapshot().await, &self.repairs, os::wall());
        // A gateway that is not back may look as if it was stopped on purpose.
        let is_over = trouble.action.is_some() && now.is_complete && !now.found.iter().any(|it| it.id == trouble.id);
        let kind = if is_over { EventKind::RepairCancelled } else { EventKind::RepairFailed };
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
