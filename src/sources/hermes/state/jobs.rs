//! The cron jobs, from `cron/jobs.json`.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::from_iso;
use crate::model::{Result, Schedule, Span, Timestamp};
use crate::os;
use crate::sources::support::files::{self, unreadable};
use crate::sources::support::strings::one_line;

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct Jobs {
    pub all: Vec<Job>,
    /// The jobs that were left out, or can never fire.
    pub problems: Vec<String>,
}

#[derive(Deserialize)]
pub struct Job {
    pub id: String,
    pub name: Option<String>,
    pub script: Option<String>,
    no_agent: Option<bool>,
    pub workdir: Option<String>,
    enabled: Option<bool>,
    state: Option<String>,
    #[serde(default)]
    schedule: Value,
    next_run_at: Option<String>,
    last_run_at: Option<String>,
    pub last_status: Option<String>,
    pub last_error: Option<String>,
    pub last_delivery_error: Option<String>,
    #[serde(default)]
    repeat: Value,
    #[serde(default)]
    pub fire_claim: Value,
    #[serde(default)]
    pub run_claim: Value,
}

impl Jobs {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(path, MAX_FILE_BYTES)?;
        let file: Value =
            serde_json::from_str(&text).map_err(|cause| unreadable(path, files::describe_json_error(&cause)))?;
        // Hermes also takes a bare list.
        let entries = file["jobs"].as_array().or(file.as_array());
        let entries = entries.ok_or_else(|| unreadable(path, "it has no list of jobs"))?;
        let mut jobs = Self::default();
        for (position, entry) in entries.iter().enumerate() {
            let label = entry["name"].as_str().or(entry["id"].as_str()).map(one_line);
            let label = label.map_or_else(|| format!("number {}", position + 1), |label| format!("{label:?}"));
            let left_out = |why| format!("job {label} in {} is left out: {why}", path.display());
            match Job::deserialize(entry) {
                Ok(job) if jobs.get(&job.id).is_some() => jobs.problems.push(left_out("an earlier job has its id")),
                Ok(job) => {
                    jobs.problems.extend(job.why_never().map(|why| format!("job {label} can never fire: {why}")));
                    jobs.all.push(job);
                }
                Err(_) => jobs.problems.push(left_out("its shape is not one that is known")),
            }
        }
        Ok(jobs)
    }

    pub fn get(&self, id: &str) -> Option<&Job> {
        self.all.iter().find(|job| job.id == id)
    }
}

impl Job {
    pub fn title(&self) -> Option<String> {
        self.name.as_deref().map(one_line).filter(|name| !name.is_empty())
    }

    /// What to call it in a sentence.
    pub fn label(&self) -> String {
        self.title().unwrap_or_else(|| one_line(&self.id))
    }

    /// Whether its script is all that it runs. Otherwise a script only prepares the agent's prompt.
    pub fn is_script_only(&self) -> bool {
        self.no_agent == Some(true)
    }

    pub fn is_finished(&self) -> bool {
        self.state.as_deref() == Some("completed")
    }

    pub fn is_paused(&self) -> bool {
        self.enabled == Some(false) && !self.is_finished()
    }

    pub fn next_at(&self) -> Option<Timestamp> {
        from_iso(self.next_run_at.as_deref().filter(|_| self.enabled != Some(false))?)
    }

    pub fn completed_runs(&self) -> Option<u64> {
        self.repeat["completed"].as_u64()
    }

    /// For counting slots. Hermes's own `next_run_at` says when it fires next.
    pub fn schedule(&self) -> Option<Schedule> {
        let field = |name: &str| self.schedule[name].as_str();
        Some(match field("kind")? {
            "interval" => Schedule::Every(Span::secs((self.schedule["minutes"].as_f64()? * 60.0) as u64)),
            "cron" => Schedule::Cron { line: field("expr")?.parse().ok()?, zone: os::local_zone() },
            "once" => Schedule::At(from_iso(field("run_at")?)?),
            _ => return None,
        })
    }

    pub fn schedule_text(&self) -> Option<String> {
        // A cron line gets no zone, since Hermes may be set to another than ours.
        let cron = self.schedule["expr"].as_str().map(|line| format!("cron {line}"));
        let text = cron.or_else(|| Some(self.schedule()?.to_string()));
        text.as_deref().or(self.schedule["display"].as_str()).map(one_line)
    }

    pub fn why_never(&self) -> Option<String> {
        if self.enabled == Some(false) || self.next_at().is_some() {
            return None;
        }
        match (self.state.as_deref(), self.schedule()) {
            (Some("error"), _) => Some(one_line(self.last_error.as_deref().unwrap_or("Hermes can't schedule it"))),
            (_, None) => Some("it has no next run, and its schedule can't be read".to_owned()),
            // Hermes works out a missing time at its next tick, but not for a one-off that is long past.
            (_, Some(Schedule::At(at))) if self.last_run_at.is_none() && at < os::wall() => {
                Some(format!("its time, {at}, has passed"))
            }
            (_, Some(Schedule::At(_))) => None,
            (_, Some(schedule)) => schedule.first(os::wall()).err().map(|error| error.message),
        }
    }
}
