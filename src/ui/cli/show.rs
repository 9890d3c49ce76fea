//! `show`.

use serde::Serialize;

use super::lookup;
use super::table::{self, cell};
use super::{Context, list, output};
use crate::model::{
    Action, Agent, Caller, Detail, Error, FLEET, Leftovers, LockRow, NameIndex, PastRun, ProcessRow, ReminderRow,
    Result, RowKind, RunRow, SessionRow, Timestamp, WatcherRow, text,
};
use crate::sources::Provider;
use crate::{export, os};

const RUNS_SHOWN: usize = 10;
const LINES_SHOWN: usize = 10;
const PROCESSES_SHOWN: usize = 200;
/// The width of a process tree in a pipe or a file.
const DEFAULT_COLUMNS: usize = 160;

#[derive(Serialize)]
struct SessionReport {
    #[serde(flatten)]
    session: SessionRow,
    reminders: Vec<ReminderRow>,
    locks: Vec<LockRow>,
    watchers: Vec<WatcherRow>,
    #[serde(flatten)]
    detail: Detail,
}

pub(super) async fn show(context: &Context, typed: &str) -> Result<()> {
    let target = lookup::find(context, RowKind::Session, typed).await?;
    let hub = context.hub()?;
    let mut rows = match target.snapshot {
        Some(rows) => rows,
        None => context.snapshot().await?,
    };
    list::require_local(&rows)?;
    rows.sessions.retain(|row| row.source == target.source);
    let at = rows
        .sessions
        .iter()
        .enumerate()
        .map(|(at, row)| (row.name.clone(), at))
        .collect::<NameIndex<_>>()
        .find("session", &target.name)?;
    let session = rows.sessions.swap_remove(at);
    let belongs_to_session =
        |source: &String, name: Option<&String>| *source == session.source && name == Some(&session.name);
    rows.reminders
        .retain(|row| belongs_to_session(row.source_of_session(), row.session.as_ref()) || row.is_behind(&session));
    rows.locks.retain(|row| belongs_to_session(row.source_of_session(), row.session.as_ref()));
    rows.watchers.retain(|row| belongs_to_session(&row.source, Some(&row.session)));
    let is_in_fleet = rows.sources.iter().any(|source| source.name == session.source && source.kind == FLEET);
    let detail = hub
        .detail(&session.source, &session.name)
        .await
        .inspect_err(|error: &Error| output::notice(error))
        .unwrap_or_default();
    let report =
        SessionReport { session, reminders: rows.reminders, locks: rows.locks, watchers: rows.watchers, detail };
    context.print(&report, || report.render(rows.taken_at))?;
    // Mark it as seen, since a person has looked. Not for JSON, which scripts read, and never by starting an engine.
    if report.session.unseen
        && !context.flags.json
        && !context.flags.read_only
        && context.home.has_engine()
        && !is_in_fleet
    {
        hub.act(
            &report.session.source,
            Action::MarkSeen { session: report.session.name.clone() },
            &Caller::named(&os::user()),
        )
        .await?;
    }
    Ok(())
}

impl SessionReport {
    fn render(&self, now: Timestamp) -> String {
        let Self { session, reminders, locks, watchers, detail } = self;
        let run = session.run.as_deref();
        let last_agent = detail.runs.first().filter(|_| run.is_none()).and_then(|run| run.agent.as_ref());
        let agent = last_agent.or(session.agent());
        let facts = [
            ("session", Some(format!("{} ({})", session.name, session.source))),
            ("title", session.title.clone()),
            ("state", Some(format!("{}{}", session.state, if session.unseen { ", woken unseen" } else { "" }))),
            ("why", session.why_in(output::local_zone(), now)),
            ("chain", export::chain(session, &Vec::from_iter(reminders), &Vec::from_iter(locks))),
            ("run", run.map(describe_run)),
            ("agent", agent.map(Agent::summary)),
            ("agent id", session.agent().and_then(|agent| Some(agent.saved_conversation()?.to_string()))),
            ("resume", detail.resume_command.clone()),
            ("pane", detail.pane.as_ref().map(|pane| format!("{} of tmux at {}", pane.id, pane.socket))),
            (
                "command",
                detail.command.as_ref().and_then(|words| shlex::try_join(words.iter().map(String::as_str)).ok()),
            ),
            ("in", detail.cwd.clone()),
            ("limits", detail.limits.as_ref().map(|limits| limits.ending())),
            ("locks", comma_separated(detail.limits.iter().flat_map(|limits| &limits.locks))),
            ("watches", comma_separated(detail.limits.iter().flat_map(|limits| &limits.watch_files))),
            ("env file", detail.limits.as_ref().and_then(|limits| limits.env_file.clone())),
            (
                "options",
                comma_separated(
                    detail
                        .limits
                        .iter()
                        .flat_map(|limits| {
                            [
                                limits.tty.then_some("--tty"),
                                limits.resume.then_some("--resume"),
                                (limits.leftovers == Leftovers::Keep).then_some("--leftovers keep"),
                            ]
                        })
                        .flatten(),
                ),
            ),
            ("history", detail.history()),
        ];
        let watchers = watchers
            .iter()
            .map(|row| ("watcher", Some(format!("{}, {} waiting", row.state, row.backlog.unwrap_or(0)))));
        let lines = facts
            .into_iter()
            .chain(watchers)
            .filter_map(|(label, value)| Some(format!("{label:<8} {}\n", text::sanitize(&value?))));
        let tail = detail.output.iter().skip(detail.output.len().saturating_sub(LINES_SHOWN));
        let sections = [
            Some(lines.collect()),
            (!detail.processes.is_empty()).then(|| process_tree(&detail.processes)),
            (!reminders.is_empty()).then(|| list::reminders_table(reminders, now)),
            (!locks.is_empty()).then(|| list::locks_table(locks)),
            (!detail.runs.is_empty()).then(|| runs_table(&detail.runs)),
            detail.run_with_saved_tree().map(|run| {
                format!("processes of {} when it was ended\n{}", text::sanitize(&run.id), process_tree(&run.processes))
            }),
            Some(
                tail.map(|line| format!("| {}\n", crate::supervisor::keeper::sanitize_line(line))).collect::<String>(),
            )
            .filter(|tail| !tail.is_empty()),
        ];
        sections.into_iter().flatten().collect::<Vec<String>>().join("\n")
    }
}

fn comma_separated(items: impl Iterator<Item = impl ToString>) -> Option<String> {
    Some(items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}

fn describe_run(run: &RunRow) -> String {
    let parts = [
        Some(format!("{}, {}", run.id, run.phase)),
        run.pid.map(|pid| format!("{} {pid}", if run.registered { "registered by pid" } else { "pid" })),
        run.age_ms.map(|age| format!("age {age}")),
        run.quiet_ms.map(|quiet| format!("quiet {quiet}")),
        run.usage(),
        run.countdown().map(|left| format!("ended in {left} if nothing changes")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn process_tree(processes: &[ProcessRow]) -> String {
    let lines = export::process_lines(processes, output::columns().unwrap_or(DEFAULT_COLUMNS), PROCESSES_SHOWN);
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn runs_table(runs: &[PastRun]) -> String {
    let row = |run: &PastRun| {
        let ended = cell(run.ended_at.map(output::local_time));
        let warning = run.warning.as_ref().map(|warning| format!("warning: {warning}"));
        [
            run.id.clone(),
            run.outcome.to_string(),
            cell(run.exit_code),
            ended,
            cell(run.duration_ms),
            run.why.iter().cloned().chain(warning).collect::<Vec<_>>().join("; "),
        ]
    };
    table::render(["RUN", "OUTCOME", "EXIT", "ENDED", "TOOK", "WHY"], runs.iter().take(RUNS_SHOWN).map(row))
}
