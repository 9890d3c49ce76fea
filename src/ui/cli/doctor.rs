//! `doctor`: what was found, and what is wrong. It exits 1 for a problem, and 0 for mere warnings.

use std::process::ExitCode;

use serde::Serialize;

use super::Context;
use super::systemd;
use crate::daemon::alerts;
use crate::fleet::{Database, Examination};
use crate::model::{FLEET, LOCAL, Millis, Result, Snapshot, SourceRow, text};
use crate::sources::Provider;
use crate::{client, os, store};

const MAX_CLOCK_SKEW: Millis = Millis::secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Note,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Diagnostic {
    level: Level,
    about: String,
    message: String,
}

#[derive(Default, Serialize)]
struct Report {
    findings: Vec<Diagnostic>,
    sources: Vec<SourceRow>,
}

pub(super) async fn doctor(context: &Context) -> Result<ExitCode> {
    let snapshot = context.hub()?.snapshot().await;
    let mut report = Report::default();
    report.engine(context, &snapshot).await;
    report.settings(context, &snapshot);
    report.fleet(context).await;
    snapshot.sources.iter().filter(|source| source.name != LOCAL).for_each(|source| report.source(source, &snapshot));
    report.sources = snapshot.sources;
    context.print(&report, || report.render())?;
    Ok(if report.findings.iter().any(|finding| finding.level == Level::Problem) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

impl Report {
    fn add(&mut self, level: Level, about: &str, message: impl ToString) {
        self.findings.push(Diagnostic { level, about: about.to_owned(), message: message.to_string() });
    }

    async fn engine(&mut self, context: &Context, snapshot: &Snapshot) {
        self.add(Level::Ok, "home", context.home.path().display());
        match store::verify(&context.home) {
            Ok(true) => self.add(Level::Ok, "store", "every page and record reads"),
            Ok(false) => self.add(Level::Ok, "store", "none yet"),
            Err(error) => self.add(Level::Problem, "store", error),
        }
        if context.home.store().exists() {
            match store::verify_copy(&context.home) {
                Ok(()) => self.add(Level::Ok, "copy", "every page and record of the store's copy reads"),
                Err(error) => self.add(Level::Note, "copy", format!("{error}; the next engine makes one")),
            }
        }
        match client::running_engine(&context.home).await {
            Ok(Some((_, info))) => {
                self.add(Level::Ok, "engine", format!("{} is running as pid {}", info.version, info.pid))
            }
            Ok(None) => self.add(Level::Note, "engine", "none is running"),
            Err(error) => self.add(Level::Problem, "engine", error),
        }
        for local in snapshot.sources.iter().filter(|source| source.name == LOCAL) {
            local.error.iter().for_each(|error| self.add(Level::Problem, "engine", error));
            let engine_warnings =
                local.warnings.iter().filter(|warning| context.config().messages().all(|message| message != *warning));
            engine_warnings.for_each(|warning| self.add(Level::Warning, "engine", warning));
        }
    }

    fn settings(&mut self, context: &Context, snapshot: &Snapshot) {
        let config = context.config();
        self.add(
            Level::Ok,
            "config",
            config
                .path
                .as_ref()
                .map_or_else(|| "none, and none is needed".to_owned(), |path| path.display().to_string()),
        );
        config.problems.iter().for_each(|problem| self.add(Level::Problem, "config", problem));
        config.warnings.iter().for_each(|warning| self.add(Level::Warning, "config", warning));
        if !config.alerts.has_destination() {
            self.add(
                Level::Warning,
                "alerts",
                "they have nowhere to go; add a webhook or a command under [alerts] in config.toml",
            );
        }
        alerts::delivery_problems(&context.home)
            .into_iter()
            .chain(alerts::ping_problem(&context.home).filter(|_| config.alerts.ping.is_some()))
            .for_each(|problem| self.add(Level::Warning, "alerts", problem));
        if systemd::is_installed(&context.home) {
            self.add(Level::Ok, "service", "installed");
        } else {
            let has_reminders = snapshot.reminders.iter().any(|reminder| reminder.source == LOCAL);
            let level = if has_reminders { Level::Warning } else { Level::Note };
            self.add(level, "service", "not installed, so a reboot stops the reminders; run `unstuck service install`");
        }
    }

    async fn fleet(&mut self, context: &Context) {
        let Some(settings) = &context.config().fleet else { return };
        let database = Database::new(settings.database.clone());
        let found = match database.examine(&context.home, &settings.box_name).await {
            Ok(Examination { refused: Some(why), .. }) => return self.add(Level::Problem, FLEET, why),
            Err(error) => return self.add(Level::Problem, FLEET, error),
            Ok(found) => found,
        };
        let location = database.location().unwrap_or_default();
        self.add(
            Level::Ok,
            FLEET,
            format!("box {} in {location}, PostgreSQL {}", settings.box_name, found.server_version),
        );
        if !found.has_synchronous_replica {
            self.add(
                Level::Note,
                FLEET,
                "it has no synchronous replica, so a fail-over or a restore can give a slot or a lock twice",
            );
        }
        let now = os::wall();
        let skew = now.since(found.now).max(found.now.since(now));
        if skew > MAX_CLOCK_SKEW {
            self.add(
                Level::Warning,
                FLEET,
                format!("this box's clock and the database's differ by {skew}, which delays its slots"),
            );
        }
    }

    fn source(&mut self, source: &SourceRow, snapshot: &Snapshot) {
        let sessions = snapshot.sessions.iter().filter(|row| row.source == source.name).count();
        let facts = [
            Some(format!("{} {}", source.kind, source.version.as_deref().unwrap_or("of unknown version"))),
            source.location.clone(),
            source.running.map(|running| if running { "running" } else { "not running" }.to_owned()),
            Some(text::count(sessions, "session")),
            source.read_at.map(|at| format!("read {} ago", snapshot.taken_at.since(at))),
        ];
        match &source.error {
            Some(error) => self.add(Level::Problem, &source.name, error),
            None => self.add(Level::Ok, &source.name, facts.into_iter().flatten().collect::<Vec<_>>().join(", ")),
        }
        if let Some(outage) = &source.outage {
            self.add(Level::Problem, &source.name, format!("its gateway {}", outage.describe()));
        }
        if source.verified == Some(false) {
            self.add(
                Level::Note,
                &source.name,
                "this format is unverified: it has not been checked against the real system",
            );
        }
        source.warnings.iter().for_each(|warning| self.add(Level::Warning, &source.name, warning));
        // Each box of a fleet would repeat the same notes.
        source
            .cannot
            .iter()
            .filter(|_| source.kind != FLEET)
            .for_each(|(action, why)| self.add(Level::Note, &source.name, format!("can't {action}: {why}")));
    }

    fn render(&self) -> String {
        let row = |finding: &Diagnostic| {
            [format!("{:?}", finding.level).to_lowercase(), finding.about.clone(), finding.message.clone()]
        };
        super::table::render(["LEVEL", "ABOUT", "FINDING"], self.findings.iter().map(row))
    }
}
