//! `remind import`: a crontab's jobs become paused reminders.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Args;
use serde::Serialize;

use super::{Context, output, service, table};
use crate::client::wire;
use crate::config::crontab::{self, Job, SkippedLine};
use crate::model::{Done, Error, Result, text};
use crate::sources::Provider;
use crate::{config, os};

const MAX_CRONTAB_BYTES: u64 = 1 << 20;

#[derive(Args)]
pub(super) struct ImportArgs {
    /// The crontab, or - for standard input [default: the output of `crontab -l`]
    file: Option<PathBuf>,
    /// Show what would be added, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Each job has a user before its command, as in /etc/crontab
    #[arg(long)]
    system: bool,
}

#[derive(Serialize)]
struct Report {
    dry_run: bool,
    reminders: Vec<Imported>,
    not_carried_over: Vec<SkippedLine>,
}

#[derive(Serialize)]
struct Imported {
    name: String,
    schedule: String,
    /// No reminder of this name existed before.
    new: bool,
    line: usize,
    /// The cron line that it replaces.
    remove: String,
}

pub(super) async fn import(context: &Context, args: ImportArgs) -> Result<()> {
    let file = args.file.as_deref();
    let system = args.system || file.is_some_and(|file| file == "/etc/crontab" || file.starts_with("/etc/cron.d"));
    let cron = crontab::Context { system, env: config::minimal_env(), zone: os::local_zone(), now: os::wall() };
    let found = crontab::parse(&read(file)?, &cron);

    let mut report = Report { dry_run: args.dry_run, reminders: Vec::new(), not_carried_over: found.left };
    let engine = if args.dry_run || found.jobs.is_empty() { None } else { Some(context.engine().await?) };
    let known: BTreeSet<_> = context.local.snapshot().await.reminders.into_iter().map(|row| row.name).collect();
    for Job { line, text: remove, spec, identity } in found.jobs {
        let earlier = known.iter().find(|name| identity.matches(name));
        let new = earlier.is_none();
        let added = match engine.as_ref().filter(|_| new) {
            Some(engine) => engine.post::<Done>(wire::REMINDERS, &spec).await.map(|done| done.warnings),
            None => Ok(Vec::new()),
        };
        match added {
            Ok(warnings) => {
                warnings.iter().for_each(|warning| output::notice(format!("line {line}: {warning}")));
                let name = earlier.cloned().unwrap_or_else(|| spec.name.to_string());
                let schedule = spec.schedule.to_string();
                report.reminders.push(Imported { name, schedule, new, line, remove });
            }
            Err(error) => report.not_carried_over.push(SkippedLine { line, why: error.message, is_mistake: true }),
        }
    }
    context.print(&report, || report.render())?;
    if engine.is_some() {
        service::warn_of_reboot(context);
    }
    match report.not_carried_over.iter().filter(|skipped| skipped.is_mistake).collect::<Vec<_>>()[..] {
        [] => Ok(()),
        ref all @ [first, ..] => {
            let lines = text::count(all.len(), "line");
            Err(Error::failed(format!("{lines} can't be imported; line {}: {}", first.line, first.why)))
        }
    }
}

fn read(file: Option<&Path>) -> Result<String> {
    let (origin, bytes) = match file {
        None => ("the crontab".to_owned(), Ok(installed_crontab()?)),
        Some(file) if file == "-" => ("standard input".to_owned(), read_limited(std::io::stdin())),
        Some(file) => (file.display().to_string(), std::fs::File::open(file).and_then(read_limited)),
    };
    let text = bytes.map_err(Error::failed).and_then(|bytes| text::decode(&bytes));
    text.map_err(Error::context(format!("can't read {origin}")))
}

fn read_limited(input: impl Read) -> std::io::Result<Vec<u8>> {
    os::read_at_most(input, MAX_CRONTAB_BYTES)?
        .ok_or_else(|| std::io::Error::other("it is over 1 MiB, so it is no crontab"))
}

fn installed_crontab() -> Result<Vec<u8>> {
    let listed = Command::new("crontab").arg("-l").stdin(Stdio::null()).output();
    let listed = listed.map_err(Error::context("name a file, since `crontab -l` can't be run"))?;
    if !listed.status.success() {
        return Err(Error::failed(format!("`crontab -l` failed: {}", String::from_utf8_lossy(&listed.stderr).trim())));
    }
    Ok(listed.stdout)
}

impl Report {
    fn render(&self) -> String {
        let mut parts = Vec::new();
        if self.reminders.is_empty() {
            parts.push("There are no jobs to import.\n".to_owned());
        } else {
            let added = if self.dry_run { "would be added, paused" } else { "added, paused" };
            let rows = self.reminders.iter().map(|job| {
                [job.name.clone(), job.schedule.clone(), if job.new { added } else { "already there" }.to_owned()]
            });
            parts.push(table::render(["REMINDER", "SCHEDULE", "RESULT"], rows));
            let heading = if self.dry_run {
                "Nothing was changed. After an import, remove these lines from the crontab:"
            } else {
                "No limit ends their runs. Remove these lines from the crontab, then run `unstuck remind resume NAME`:"
            };
            parts.push(listing(heading, self.reminders.iter().map(|job| (job.line, &job.remove))));
        }
        if !self.not_carried_over.is_empty() {
            parts.push(listing(
                "Not carried over:",
                self.not_carried_over.iter().map(|skipped| (skipped.line, &skipped.why)),
            ));
        }
        parts.join("\n")
    }
}

fn listing<'a>(heading: &str, lines: impl Iterator<Item = (usize, &'a String)>) -> String {
    lines.fold(format!("{heading}\n"), |list, (number, line)| {
        format!("{list}  line {number}: {}\n", text::sanitize(line))
    })
}
