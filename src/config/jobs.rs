//! `[defaults]`, `[[session]]` and `[[reminder]]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::de::DeValue;

use super::table::{Table, amount, expected, flag, number, one_of, path, resolve, span, string, strings, time_text};
use crate::model::{
    Error, Launch, Leftovers, LimitsPatch, Message, Name, Overlap, ReminderSpec, Result, Schedule, SessionSpec, Span,
    WhenCold, Zone,
};
use crate::os;

const SHELL: &str = "/bin/sh";

/// The values for the keys that an entry does not set.
#[derive(Clone, Default)]
pub(super) struct Defaults {
    pub limits: LimitsPatch,
    cwd: Option<PathBuf>,
    env: BTreeMap<String, String>,
    zone: Option<Zone>,
    overlap: Option<Overlap>,
    when_cold: Option<WhenCold>,
    catch_up: Option<Span>,
}

pub(crate) fn user_home() -> PathBuf {
    etcetera::home_dir().ok().filter(|home| home.is_absolute()).unwrap_or_else(|| "/".into())
}

/// The environment that cron gives a job.
pub(crate) fn minimal_env() -> BTreeMap<String, String> {
    let home = text_of(&user_home());
    let user = os::user();
    [("HOME", &*home), ("LOGNAME", &user), ("USER", &user), ("PATH", "/usr/bin:/bin"), ("SHELL", SHELL)]
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

pub(super) fn defaults(table: &mut Table<'_>, folder: &Path) -> Defaults {
    Defaults {
        limits: limits(table, folder),
        cwd: table.get("cwd", |value| path(value, folder)),
        env: table.get("env", env).unwrap_or_default(),
        zone: zone(table),
        overlap: table.get("overlap", |value| one_of(value, Overlap::ALL)),
        when_cold: table.get("when_cold", |value| one_of(value, WhenCold::ALL)),
        catch_up: table.get("catch_up", span),
    }
}

pub(super) fn session(table: &mut Table<'_>, defaults: &Defaults, folder: &Path) -> Option<SessionSpec> {
    let name = table.get("name", name);
    let (launch, limits) = launch_and_limits(table, defaults, folder);
    let wake_budget = table.get("wake_budget", number);
    if name.is_none() {
        table.report_missing("it has no name");
    }
    Some(SessionSpec { name: name?, launch, limits, wake_budget, awaited_by: None })
}

pub(super) fn reminder(
    table: &mut Table<'_>,
    defaults: &Defaults,
    folder: &Path,
    sessions: &[SessionSpec],
) -> Option<ReminderSpec> {
    let name = table.get("name", name);
    let fleet = table.get("fleet", flag).unwrap_or(false);
    let schedule = schedule(table, defaults.zone.or(fleet.then_some(Zone::UTC)));
    let session = table.get("session", self::name).map(String::from);
    let (launch, limits) = launch_and_limits(table, defaults, folder);
    let message = table.get("message", message);
    let overlap = table.get("overlap", |value| one_of(value, Overlap::ALL)).or(defaults.overlap.filter(|_| !fleet));
    let when_cold = table.get("when_cold", |value| one_of(value, WhenCold::ALL));
    let when_cold = when_cold.or(defaults.when_cold.filter(|_| session.is_some()));
    let catch_up = table.get("catch_up", span).or(defaults.catch_up);
    let wake_budget = table.get("wake_budget", number);
    let paused = table.get("paused", flag).unwrap_or(false);

    let shares_a_name = || sessions.iter().any(|session| Some(&session.name) == name.as_ref());
    if launch.is_some() && message.is_some() {
        table.report("message", "give a command or a message, not both");
    } else if name.is_none() {
        table.report_missing("it has no name");
    } else if schedule.is_none() {
        table.report_missing("it has no schedule; give every, cron or at");
    } else if launch.is_none() && message.is_none() && session.is_none() && !shares_a_name() {
        table.report_missing("it has nothing to do; give a command, a message or a session");
    }
    let name = name?;
    let schedule = schedule?;
    Some(ReminderSpec {
        name,
        schedule,
        session,
        launch,
        message,
        limits,
        overlap,
        when_cold,
        catch_up,
        wake_budget,
        paused,
        fleet,
    })
}

fn name(value: &DeValue<'_>) -> Result<Name> {
    string(value)?.parse()
}

fn message(value: &DeValue<'_>) -> Result<String> {
    let text = string(value)?;
    Message::check(&text).map(|()| text)
}

pub(super) fn zone(table: &mut Table<'_>) -> Option<Zone> {
    table.get("tz", |value| string(value)?.parse())
}

fn schedule(table: &mut Table<'_>, default_zone: Option<Zone>) -> Option<Schedule> {
    let given = zone(table).or(default_zone);
    let zone = || given.unwrap_or_else(os::local_zone);
    let fires = |schedule: Schedule| schedule.first(os::wall()).map(|_| schedule);
    let every = table.get("every", |value| fires(Schedule::Every(span(value)?)));
    let cron = table.get("cron", |value| fires(Schedule::Cron { line: string(value)?.parse()?, zone: zone() }));
    // A one-off stays in the file after its time, so a past one is no mistake.
    let at = table.get("at", |value| Schedule::at(&time_text(value)?, zone()));
    if let [_, second, ..] = ["every", "cron", "at"].into_iter().filter(|key| table.has(key)).collect::<Vec<_>>()[..] {
        table.report(second, "give only one of every, cron and at");
    }
    every.or(cron).or(at)
}

fn launch_and_limits(table: &mut Table<'_>, defaults: &Defaults, folder: &Path) -> (Option<Launch>, LimitsPatch) {
    let cwd = table.get("cwd", |value| path(value, folder)).or_else(|| defaults.cwd.clone());
    let base = cwd.as_deref().unwrap_or(folder);
    let own_env = table.get("env", env).unwrap_or_default();
    let launch = table.get("command", |value| {
        let mut launch = launch(value, base)?;
        launch.cwd = cwd.as_deref().map_or(launch.cwd, text_of);
        launch.env.extend(defaults.env.clone().into_iter().chain(own_env));
        launch.check().map(|()| launch)
    });
    if let Some(key) = ["cwd", "env"].into_iter().find(|key| table.has(key) && !table.has("command")) {
        table.report(key, format!("{key} needs a command beside it"));
    }
    (launch, limits(table, base))
}

/// Parses a command and gives it cron's environment. A string runs in the shell, and an array runs directly.
pub(super) fn launch(value: &DeValue<'_>, base: &Path) -> Result<Launch> {
    let mut command = match value {
        DeValue::String(line) if line.trim().is_empty() => Vec::new(),
        DeValue::String(line) => vec![SHELL.to_owned(), "-c".to_owned(), line.to_string()],
        list => strings(list)?,
    };
    if let Some(program) = command.first_mut().filter(|program| program.contains('/')) {
        *program = text_of(&resolve(program, base));
    }
    let launch = Launch { command, cwd: text_of(&user_home()), env: minimal_env(), attributes: None };
    launch.check().map(|()| launch)
}

pub(super) fn env(value: &DeValue<'_>) -> Result<BTreeMap<String, String>> {
    let table = value.as_table().ok_or_else(|| expected("a table such as { KEY = \"value\" }", value))?;
    let variables = table.iter().map(|(key, value)| {
        let key = key.get_ref().to_string();
        if key.is_empty() || key.contains('=') {
            return Err(Error::invalid("a variable's name is empty or has a ="));
        }
        let text = match value.get_ref() {
            DeValue::Integer(number) => number.to_string(),
            DeValue::Boolean(flag) => flag.to_string(),
            other => string(other).map_err(Error::context(&key))?,
        };
        Ok((key, text))
    });
    variables.collect()
}

fn limits(table: &mut Table<'_>, base: &Path) -> LimitsPatch {
    let file = |path: String| if path.is_empty() { path } else { text_of(&resolve(&path, base)) };
    let mut limits = LimitsPatch::default();
    // Each limit is checked separately, so that an error has the right line number and affects no other limit.
    let mut read = |key, set: &dyn Fn(&mut LimitsPatch, &DeValue<'_>) -> Result<()>| {
        let one = table.get(key, |value| {
            let mut one = LimitsPatch::default();
            set(&mut one, value).and_then(|()| one.check()).map(|()| one)
        });
        limits = one.unwrap_or_default().or(&limits);
    };
    read("stall", &|one, value| span(value).map(|span| one.stall = Some(span)));
    read("auto_kill", &|one, value| span(value).map(|span| one.auto_kill = Some(span)));
    read("timeout", &|one, value| span(value).map(|span| one.timeout = Some(span)));
    read("term_grace", &|one, value| span(value).map(|span| one.term_grace = Some(span)));
    read("max_hold", &|one, value| span(value).map(|span| one.max_hold = Some(span)));
    read("max_wait", &|one, value| span(value).map(|span| one.max_wait = Some(span)));
    read("max_stuck", &|one, value| span(value).map(|span| one.max_stuck = Some(span)));
    read("takeover", &|one, value| span(value).map(|span| one.takeover = Some(span)));
    read("max_tokens", &|one, value| amount(value).map(|count| one.max_tokens = Some(count)));
    read("max_cost", &|one, value| amount(value).map(|cost| one.max_cost = Some(cost)));
    read("max_memory", &|one, value| amount(value).map(|size| one.max_memory = Some(size)));
    read("tty", &|one, value| flag(value).map(|tty| one.tty = Some(tty)));
    read("resume", &|one, value| flag(value).map(|resume| one.resume = Some(resume)));
    read("leftovers", &|one, value| one_of(value, Leftovers::ALL).map(|policy| one.leftovers = Some(policy)));
    read("retries", &|one, value| number(value).map(|count| one.retries = Some(count)));
    read("locks", &|one, value| strings(value).map(|locks| one.locks = Some(locks)));
    read("watch_files", &|one, value| {
        // Their number is checked before each is made longer.
        one.watch_files = Some(strings(value)?);
        one.check()
            .map(|()| one.watch_files = one.watch_files.take().map(|paths| paths.into_iter().map(file).collect()))
    });
    read("env_file", &|one, value| string(value).map(|path| one.env_file = Some(file(path))));
    limits
}

fn text_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
