//! One row for each role that a watcher serves, and for each that should have one and has none.

use std::collections::BTreeSet;

use super::Observation;
use super::run_folder::Instance;
use super::teams::{Member, Role};
use super::watchers::Watcher;
use crate::model::{Liveness, WatcherRow, WatcherState};
use crate::sources::support::strings::one_line;

impl Observation {
    pub fn watcher_rows(&self, source: &str) -> Vec<WatcherRow> {
        let mut rows = Vec::new();
        for watcher in &self.watchers {
            for (index, session) in watcher.sessions().into_iter().enumerate() {
                let role = watcher.roles.get(index);
                rows.push(WatcherRow {
                    source: source.to_owned(),
                    session,
                    state: watcher.state,
                    pid: Some(watcher.process.pid),
                    backlog: role.and_then(|role| self.backlog(role)),
                    note: self.note(watcher, role).as_deref().map(one_line),
                });
            }
        }
        let unserved =
            self.roster.members().filter(|(role, _)| !self.watchers.iter().any(|it| it.roles.contains(role)));
        rows.extend(unserved.filter_map(|(role, member)| self.missing_row(source, &role, member)));
        rows
    }

    pub fn note(&self, watcher: &Watcher, role: Option<&Role>) -> Option<String> {
        let others = || self.watchers.iter().filter(|other| other.process != watcher.process);
        let name = watcher.name.as_deref().unwrap_or_default();
        Some(match watcher.state {
            WatcherState::Orphan => "its agent is gone, so the messages that it takes are lost: stop it".to_owned(),
            WatcherState::Duplicate => {
                let first = others().find(|other| other.instance == watcher.instance)?.process.pid;
                format!("watcher {first} serves the same agent: stop this one")
            }
            WatcherState::Stale => match role.and_then(|role| self.roster.renamed_to(role)) {
                Some(new) => format!("{name} was renamed {new}: run `/agmsg actas {new}` in its agent"),
                None => format!("{name} is no longer registered there: run `/agmsg actas NAME` in its agent"),
            },
            _ if watcher.owner == Liveness::Unknown => "can't tell whether its agent is alive".to_owned(),
            _ => {
                let role = role?;
                let competitor =
                    others().find(|other| other.instance != watcher.instance && other.roles.contains(role))?;
                format!("competes with watcher {} for each message: run `/agmsg actas NAME`", competitor.process.pid)
            }
        })
    }

    fn missing_row(&self, source: &str, role: &Role, member: &Member) -> Option<WatcherRow> {
        let backlog = self.backlog(role);
        let lock = self.locks.iter().find(|lock| lock.role == *role);
        // Codex receives messages through a bridge, so it has no watcher.
        let bridged = member.registrations.iter().all(|registration| registration.kind == "codex");
        let has_live_agent = lock.is_some_and(|lock| lock.liveness == Liveness::Alive) && !bridged;
        let note = match lock {
            _ if !has_live_agent && backlog.unwrap_or(0) == 0 => return None,
            _ if bridged => "messages wait for its Codex bridge or its next turn".to_owned(),
            Some(lock) if lock.liveness == Liveness::Dead => {
                format!("its agent is gone: start one and run `/agmsg actas {}`", role.agent)
            }
            _ => format!("nothing streams its messages: run `/agmsg actas {}` in its agent", role.agent),
        };
        let source = source.to_owned();
        let session = role.to_string();
        let note = Some(one_line(&note));
        Some(WatcherRow { source, session, state: WatcherState::Missing, pid: None, backlog, note })
    }

    /// The agents that watch the role, hold its lock, or have a `ready` file for it.
    pub fn instances_of(&self, session: &str) -> BTreeSet<Instance> {
        let watching = self.watchers.iter().filter(|it| it.sessions().iter().any(|name| name == session));
        let locking = self.locks.iter().filter(|lock| lock.role.to_string() == session);
        let ready =
            self.run.matching("ready.", "").filter(|(key, _)| self.roster.role_from_key(key).to_string() == session);
        (watching.map(|watcher| watcher.instance.clone()))
            .chain(locking.filter_map(|lock| lock.owner.clone().ok()))
            .chain(ready.filter_map(|(_, entry)| Some(Instance(entry.text.as_ref().ok()?.to_string()))))
            .collect()
    }

    fn backlog(&self, role: &Role) -> Option<u64> {
        let mut instances = self.instances_of(&role.to_string());
        // A rename moves old messages to the new name, so use the watermark of the stale watcher that streamed them.
        if let (true, Some((_, member))) = (instances.is_empty(), self.roster.members().find(|(it, _)| it == role)) {
            let stale = self.watchers.iter().filter(|it| it.state == WatcherState::Stale);
            instances.extend(stale.filter(|it| it.shares_project_with(member)).map(|it| it.instance.clone()));
        }
        let watermark = |instance| self.run.text(&format!("watch.{instance}.watermark"))?.parse().ok();
        self.backlogs.count(role, instances.iter().filter_map(watermark).max())
    }
}
