//! Makes up for what a restored store may lack: anything from the last moments before a power cut to everything.

use super::records::{Origin, next};
use crate::engine::Engine;
use crate::model::{EventKind, Evidence, LaunchId, LimitsPatch, Name, Phase, RunId, Span};

/// Far more ids than a copy can have missed. Supervised runs also have folders, which the driver has counted.
const RUN_ID_GAP: u64 = 1000;
const OTHER_ID_GAP: u64 = 1_000_000;

impl Engine {
    /// `kept` are the runs that have a keeper's record, each with its session's name if that is known.
    pub fn after_restore(&mut self, notice: String, kept: Vec<(RunId, Option<Name>)>) {
        let counters = &mut self.state.counters;
        counters.run += RUN_ID_GAP;
        counters.event += OTHER_ID_GAP;
        counters.other += OTHER_ID_GAP;
        // Others may check tokens, so these must rise even if no earlier one is known.
        counters.token = (counters.token + OTHER_ID_GAP).max(self.now.wall.unix_ms().unsigned_abs());
        self.record_event(EventKind::StoreRestored, notice);

        for id in self.state.reminders.ids() {
            self.skip_due_slots(id, "it may have fired before the store was restored");
        }
        for (id, session) in kept {
            if self.state.runs.get(id).is_none() {
                self.adopt_unknown(id, session);
            }
        }
    }

    /// Its limits and its locks are not known, so nothing but an operator ends it.
    fn adopt_unknown(&mut self, id: RunId, session: Option<Name>) {
        let is_busy = |name: &Name| {
            self.index.sessions.exact(name.as_str()).is_some_and(|id| self.session(id).is_ok_and(|it| it.run.is_some()))
        };
        let Some(name) = session.filter(|name| !is_busy(name)).or_else(|| format!("recovered-{id}").parse().ok())
        else {
            return;
        };
        let session = self.ensure_session(&name);
        let never = Some(Span::NEVER);
        let limits = LimitsPatch { auto_kill: never, max_wait: never, ..LimitsPatch::default() }.resolve(false);
        // No command is stored under this id. It only marks the run as supervised.
        let launch = Some(LaunchId(next(&mut self.state.counters.other)));
        let origin = Origin { launch, recovered_at: Some(self.now.wall), ..Origin::default() };
        self.insert_run(id, session, origin, limits, None);
        let evidence = Evidence::starting_at(self.now.awake);
        self.state.runs.update(id, |run| (run.phase, run.evidence) = (Phase::Active, evidence));
    }
}
