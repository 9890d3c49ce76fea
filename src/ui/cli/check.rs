//! `check`: prints one line and sets the exit code, as a monitoring plugin does.

use std::process::ExitCode;

use serde::Serialize;

use super::Context;
use crate::client::EngineRecord;
use crate::daemon::alerts::{self, Finding, Severity};
use crate::model::{Counts, LOCAL, Result, Snapshot, SourceRow, text};
use crate::sources::Provider;
use crate::ui::console;

const MAX_LISTED: usize = 50;

#[derive(Serialize)]
struct CheckReport {
    status: &'static str,
    exit_code: u8,
    counts: Counts,
    /// The worst first.
    findings: Vec<Finding>,
}

pub(super) async fn check(context: &Context) -> Result<ExitCode> {
    let snapshot = context.hub()?.snapshot().await;
    let mut findings = Vec::new();
    for local in snapshot.sources.iter().filter(|source| source.name == LOCAL) {
        findings.extend(engine_findings(context, local, &snapshot));
    }
    findings.extend(alerts::findings(&snapshot));
    findings.sort_by_key(|finding| finding.severity);
    let (status, exit_code) = match findings.first().map(|worst| worst.severity) {
        None => ("ok", 0),
        Some(Severity::Warning) => ("warning", 1),
        Some(Severity::Critical) => ("critical", 2),
        Some(Severity::Unknown) => ("unknown", 3),
    };
    let report = CheckReport { status, exit_code, counts: snapshot.counts, findings };
    context.print(&report, || report.render())?;
    Ok(exit_code.into())
}

/// What is wrong with our own engine and its config, which no row shows.
fn engine_findings(context: &Context, local: &SourceRow, snapshot: &Snapshot) -> Vec<Finding> {
    let config = context.config();
    let mut warnings: Vec<_> = config.messages().chain(&local.warnings).cloned().collect();
    warnings.sort();
    warnings.dedup();
    let console = console::check_settings(&config.console.keys, config.console.theme.as_deref());
    warnings.extend(console.err().map(|error| format!("the console can't open: {error}")));
    warnings.extend(alerts::ping_problem(&context.home).filter(|_| config.alerts.ping.is_some()));
    warnings.extend(alerts::delivery_problems(&context.home).into_iter().filter(|_| config.alerts.has_destination()));
    let mut findings: Vec<_> = warnings.iter().map(|warning| Finding::new(Severity::Warning, warning)).collect();

    let is_named = context.flags.home.is_some() || std::env::var_os("UNSTUCK_HOME").is_some_and(|it| !it.is_empty());
    if let Some(why) = context.home.absence(is_named) {
        let message = format!("can't look at the home {}: {why}", context.home.path().display());
        findings.push(Finding::new(Severity::Unknown, &message));
    }
    if local.running == Some(true) && !context.home.store().exists() {
        findings.push(Finding::new(Severity::Warning, "the store was removed; `unstuck restart` restores it"));
    }
    if local.running == Some(false) {
        if EngineRecord::read(&context.home).is_some() {
            findings.push(Finding::new(Severity::Warning, "the engine has crashed, and no other runs yet"));
        }
        if config.has_repairs() {
            findings.push(Finding::new(Severity::Warning, "no engine is running, so nothing is repaired"));
        }
        let stored = || snapshot.reminders.iter().filter(|row| row.source == LOCAL);
        let armed = stored().filter(|row| !row.paused && (row.next_at.is_some() || row.overdue)).count();
        let not_loaded = config.declared.reminders.iter().filter(|spec| {
            !spec.paused
                && spec.schedule.first(snapshot.taken_at).is_ok()
                && !stored().any(|row| row.name == spec.name.as_str())
        });
        if let waiting @ 1.. = armed + not_loaded.count() {
            let message = format!("no engine is running, so {} can't fire", text::count(waiting, "reminder"));
            findings.push(Finding::new(Severity::Critical, &message));
        }
    }
    findings
}

impl CheckReport {
    fn render(&self) -> String {
        // Monitoring systems read what follows a `|` as performance data.
        let mut lines = self.findings.iter().map(|finding| finding.message.replace('|', "/"));
        let worst = lines.next().unwrap_or_else(|| "nothing is stuck".to_owned());
        let more = if lines.len() > 0 { format!(" (and {} more)", lines.len()) } else { String::new() };
        let Counts { live, stuck, cold, archived } = self.counts;
        let status = self.status.to_uppercase();
        let first =
            format!("UNSTUCK {status} - {worst}{more} | live={live} stuck={stuck} cold={cold} archived={archived}\n");
        lines.take(MAX_LISTED).fold(first, |text, line| text + &line + "\n")
    }
}
