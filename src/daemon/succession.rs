//! Links an engine to those before and after it: it tells of a crash, and prepares for its own.

use super::driver::Handle;
use super::{Mode, Options};
use crate::client::{EngineRecord, Restarter};
use crate::engine::{ENGINE, Engine};
use crate::model::{Caller, EventKind, LOCAL, Result, SourceEvent};
use crate::os::{self, Home};

pub(super) struct Succession {
    home: Home,
    restarter: Option<Restarter>,
    /// The engine before this one, if it crashed.
    crashed: Option<EngineRecord>,
}

impl Succession {
    /// The caller holds the home's lock, and has opened the store.
    pub fn begin(home: &Home, options: &Options) -> Self {
        let is_background = matches!(options.mode, Mode::Background { .. });
        // Before the record is replaced, which ends the last engine's restarter.
        let restarter = is_background.then(|| Restarter::start(home));
        let crashed = EngineRecord::read(home);
        let record = EngineRecord {
            process: os::identify(std::process::id()).ok(),
            started_at: os::wall(),
            is_background,
            flags: options.flags(),
            crashes: crashed.as_ref().map_or(0, EngineRecord::crashes_in_a_row),
        };
        record.write(home);
        Self { home: home.clone(), restarter, crashed }
    }

    /// Records a crash, and returns the faults to alert about.
    pub async fn faults(&self, handle: &Handle) -> Vec<SourceEvent> {
        let restored = handle.read(|view| Ok(view.warnings.and_then(|it| it.set_aside.clone()))).await.ok().flatten();
        let mut faults = Vec::from_iter(restored.map(|notice| (EventKind::StoreRestored, notice)));
        if let Some(crashed) = &self.crashed {
            let message = describe(crashed);
            // An engine that crashes again and again would otherwise page every few seconds.
            if crashed.crashes_in_a_row().is_power_of_two() {
                faults.push((EventKind::EngineCrashed, message.clone()));
            }
            let record = |engine: &mut Engine| {
                engine.record_event(EventKind::EngineCrashed, message);
                Ok(())
            };
            let _ = handle.change(&Caller::named(ENGINE), record).await;
        }
        faults.into_iter().map(|(kind, message)| SourceEvent::new(kind, LOCAL, None, message)).collect()
    }

    /// Never returns.
    pub async fn keep_restarter_alive(&mut self) {
        match &mut self.restarter {
            Some(restarter) => match restarter.keep_alive().await {},
            None => std::future::pending().await,
        }
    }

    /// Only an engine that was told to stop stays stopped.
    pub fn end(self, served: &Result<()>) {
        match served {
            Ok(()) => EngineRecord::remove(&self.home),
            Err(_) => self.restarter.into_iter().for_each(Restarter::hand_over),
        }
    }
}

fn describe(crashed: &EngineRecord) -> String {
    let pid = crashed.process.as_ref().map(|process| format!(" (pid {})", process.pid)).unwrap_or_default();
    let repeats = match crashed.crashes_in_a_row() {
        1 => String::new(),
        count => format!(", {count} times in a row"),
    };
    format!("the engine{pid} crashed or was killed{repeats}; pid {} has taken over its runs", std::process::id())
}
