//! The keys of a `[[source]]` that turn on unattended repair.

use std::path::Path;

use super::table::{Table, flag, positive_span};
use super::{jobs, sections};
use crate::agent;
use crate::model::{Launch, Span};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Repairs {
    /// How long a run must be clearly stuck, or a lock orphaned, before it is ended or freed.
    pub auto_kill: Span,
    /// Its `env` has only the variables that are added to the engine's.
    pub restart: Option<Launch>,
    pub restart_after: Span,
    pub auto_continue: bool,
    pub per_hour: usize,
    pub dry_run: bool,
}

impl Default for Repairs {
    fn default() -> Self {
        Self {
            auto_kill: Span::NEVER,
            restart: None,
            restart_after: Span::secs(120),
            auto_continue: false,
            per_hour: 3,
            dry_run: false,
        }
    }
}

/// `None` unless one is turned on.
pub(super) fn read(table: &mut Table<'_>, folder: &Path, kind: &str) -> Option<Repairs> {
    let default = Repairs::default();
    let env = table.get("env", jobs::env).unwrap_or_default();
    let restart = table.get("restart", |value| jobs::launch(value, folder)).map(|launch| Launch { env, ..launch });
    let repairs = Repairs {
        auto_kill: table.get("auto_kill", positive_span).unwrap_or(default.auto_kill),
        restart,
        restart_after: table.get("restart_after", positive_span).unwrap_or(default.restart_after),
        auto_continue: table.get("auto_continue", flag).unwrap_or(default.auto_continue),
        per_hour: table.get("repairs_per_hour", sections::at_least_one).unwrap_or(default.per_hour),
        dry_run: table.get("dry_run", flag).unwrap_or(default.dry_run),
    };
    report_misplaced_keys(table, kind);
    (repairs.auto_kill != Span::NEVER || repairs.restart.is_some() || repairs.auto_continue).then_some(repairs)
}

fn report_misplaced_keys(table: &mut Table<'_>, kind: &str) {
    let is_agent_cli = agent::named(kind).is_some();
    for key in ["auto_kill", "restart", "restart_after", "env", "auto_continue", "repairs_per_hour", "dry_run"] {
        let problem = match key {
            _ if !table.has(key) => continue,
            _ if kind == "remote" => "another box is repaired by its own engine; put this in that box's config",
            "auto_continue" if !is_agent_cli => "only the sessions of agent CLIs can be continued",
            "restart" if is_agent_cli => "an agent CLI has no gateway to restart",
            "restart_after" | "env" if !table.has("restart") => "it needs a restart command beside it",
            _ => continue,
        };
        table.report(key, problem);
    }
}
