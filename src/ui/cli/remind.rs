//! `remind` and its subcommands.

use clap::{Args, Subcommand};
use clap_complete::ArgValueCandidates;

use super::args::example;
use super::launch::LimitArgs;
use super::lookup;
use super::{Context, act, completion, import, list, service};
use crate::client::wire::{self, EditReminder, RemoveReminder};
use crate::model::{
    Action, CronLine, Error, LimitsPatch, Message, NO_WAKE_BUDGET, Name, Overlap, ReminderPatch, ReminderSpec, Result,
    RowKind, Schedule, Span, WhenCold, Zone,
};
use crate::os;
use crate::sources::View;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum RemindCommand {
    /// Add a reminder that runs a command, or puts a message in a session's inbox
    #[command(after_help = example(
        "unstuck remind add feed-sync --every 30m --lock feed.db -- ./sync.sh\n\
         unstuck remind add stand-up --cron '0 9 * * 1-5' --tz Europe/Berlin --session lead --message 'post the summary'"
    ))]
    Add {
        /// The reminder
        #[arg(requires = "when")]
        name: Name,
        /// The session to fire in [default: one of the reminder's own name]
        #[arg(long, value_name = "NAME", add = ArgValueCandidates::new(completion::sessions))]
        session: Option<String>,
        /// Fire each slot on only one of the fleet's boxes that have this reminder; --tz is then UTC by default
        #[arg(long, conflicts_with_all = ["session", "message"])]
        fleet: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change only the given fields, from the next run on, keeping the counters
    #[command(after_help = example("unstuck remind edit feed-sync --every 1h --stall 20m"))]
    Edit {
        #[command(flatten)]
        reminder: ReminderName,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        cleared: Cleared,
    },
    /// List reminders, with their skips
    #[command(alias = "ls", after_help = example("unstuck remind list"))]
    List,
    /// Stop a reminder from firing
    #[command(after_help = example("unstuck remind pause feed-sync"))]
    Pause(ReminderName),
    /// Let it fire again; the slots that passed are not replayed
    #[command(after_help = example("unstuck remind resume feed-sync"))]
    Resume(ReminderName),
    /// Fire a reminder now
    #[command(after_help = example("unstuck remind fire feed-sync"))]
    Fire(ReminderName),
    /// Remove a reminder; its session stays, and a run in flight goes on
    #[command(after_help = example("unstuck remind rm feed-sync"))]
    Rm(ReminderName),
    /// Turn a crontab's jobs into paused reminders
    #[command(after_help = example("unstuck remind import --dry-run"))]
    Import(import::ImportArgs),
}

#[derive(Args)]
pub(super) struct ReminderName {
    /// The reminder
    #[arg(add = ArgValueCandidates::new(completion::reminders))]
    name: String,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("when").args(["every", "cron", "at"]))]
pub(super) struct Settings {
    /// Fire at this interval
    #[arg(long, value_name = "D")]
    every: Option<Span>,
    /// Fire by this cron line: minute hour day month weekday
    #[arg(long, value_name = "LINE")]
    cron: Option<CronLine>,
    /// Fire once, at '2026-12-31 09:00' or an RFC 3339 time
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// The zone of --cron or --at [default: the reminder's, else this box's]
    #[arg(long, value_name = "ZONE", conflicts_with = "every")]
    tz: Option<Zone>,
    /// What a fire does when a run is in its way [default: skip]
    #[arg(long, value_name = "POLICY")]
    overlap: Option<Overlap>,
    /// What a fire does when its --session has no run [default: wake]
    #[arg(long, value_name = "POLICY")]
    when_cold: Option<WhenCold>,
    /// Let reminders wake the session at most this often in 24 hours
    #[arg(long, value_name = "N")]
    wake_budget: Option<u32>,
    /// After downtime, run the latest slot if it is at most this late [default: 1h]
    #[arg(long, value_name = "D")]
    catch_up: Option<Span>,
    /// Put this in the session's inbox, instead of running a command
    #[arg(long, value_name = "TEXT", conflicts_with = "command")]
    message: Option<String>,
    /// The command; with neither this nor --message, the session's own
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(Args)]
pub(super) struct Cleared {
    /// Hold no lock
    #[arg(long, conflicts_with = "lock")]
    no_lock: bool,
    /// Watch no file
    #[arg(long, conflicts_with = "watch_file")]
    no_watch_file: bool,
    /// Read no env file
    #[arg(long, conflicts_with = "env_file")]
    no_env_file: bool,
    /// Remove its session's wake budget
    #[arg(long, conflicts_with = "wake_budget")]
    no_wake_budget: bool,
}

impl Cleared {
    fn limits(&self) -> LimitsPatch {
        LimitsPatch {
            locks: self.no_lock.then(Vec::new),
            watch_files: self.no_watch_file.then(Vec::new),
            env_file: self.no_env_file.then(String::new),
            ..LimitsPatch::default()
        }
    }
}

impl Settings {
    /// Takes the zone for `--cron` or `--at`, or the cron line for a lone `--tz`, from the existing reminder.
    async fn fill_in_cron_or_zone(&mut self, context: &Context, typed: &str) -> Result<()> {
        let has_time = self.cron.is_some() || self.at.is_some();
        if has_time == self.tz.is_some() {
            return Ok(());
        }
        let name = typed.to_owned();
        let read = move |view: &View| Ok((view.engine.schedule_of(&name)?, view.engine.is_shared(&name)?));
        let (schedule, is_shared) = context.local.read_store(read).await?;
        match schedule {
            Some(Schedule::Cron { line, zone }) => {
                if !has_time {
                    self.cron = Some(line);
                }
                self.tz.get_or_insert(zone);
            }
            _ if !has_time => {
                return Err(Error::invalid(format!("reminder {typed} has no cron line for --tz to apply to")));
            }
            _ => self.tz = is_shared.then_some(Zone::UTC),
        }
        Ok(())
    }

    fn into_patch(self) -> Result<ReminderPatch> {
        let zone = self.tz.unwrap_or_else(os::local_zone);
        let one_off = self.at.map(|at| Schedule::at(&at, zone)).transpose()?;
        let schedule =
            self.every.map(Schedule::Every).or(self.cron.map(|line| Schedule::Cron { line, zone })).or(one_off);
        schedule.as_ref().map(|schedule| schedule.first(os::wall())).transpose()?;
        self.message.as_deref().map(Message::check).transpose()?;
        let (launch, limits) = self.limits.with_command(self.command)?;
        let Self { overlap, when_cold, catch_up, wake_budget, message, .. } = self;
        Ok(ReminderPatch { schedule, launch, message, limits, overlap, when_cold, catch_up, wake_budget })
    }
}

pub(super) async fn remind(context: &Context, command: RemindCommand) -> Result<()> {
    match command {
        RemindCommand::Add { name, session, fleet, mut settings } => {
            settings.tz = settings.tz.or(fleet.then_some(Zone::UTC));
            add(context, name, session, fleet, settings.into_patch()?).await
        }
        RemindCommand::Edit { reminder, mut settings, cleared } => {
            settings.fill_in_cron_or_zone(context, &reminder.name).await?;
            let mut change = settings.into_patch()?;
            change.limits = change.limits.or(&cleared.limits());
            change.wake_budget = change.wake_budget.or(cleared.no_wake_budget.then_some(NO_WAKE_BUDGET));
            if change == ReminderPatch::default() {
                return Err(Error::invalid("give at least one field to change"));
            }
            let engine = context.engine_for(&mut change.launch).await?;
            context.report(&engine.post(wire::EDIT_REMINDER, &EditReminder { name: reminder.name, change }).await?)
        }
        RemindCommand::Import(args) => import::import(context, args).await,
        RemindCommand::List => list::reminders(context).await,
        RemindCommand::Pause(reminder) => act_on(context, reminder, |reminder| Action::Pause { reminder }).await,
        RemindCommand::Resume(reminder) => act_on(context, reminder, |reminder| Action::Resume { reminder }).await,
        RemindCommand::Fire(reminder) => {
            act_on(context, reminder, |reminder| Action::Fire { reminder, run: None }).await
        }
        RemindCommand::Rm(ReminderName { name }) => {
            context.report(&context.engine().await?.post(wire::REMOVE_REMINDER, &RemoveReminder { name }).await?)
        }
    }
}

async fn add(context: &Context, name: Name, session: Option<String>, fleet: bool, given: ReminderPatch) -> Result<()> {
    let ReminderPatch { schedule, launch, message, limits, overlap, when_cold, catch_up, wake_budget } = given;
    let schedule = schedule.ok_or_else(|| Error::invalid("give --every, --cron or --at"))?;
    if launch.is_none() && message.is_none() && !context.home.store().exists() && context.config().path.is_none() {
        return Err(Error::invalid(format!("reminder {name} needs a command after --, or a --message")));
    }
    let mut spec = ReminderSpec {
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
        paused: false,
        fleet,
    };
    let engine = context.engine_for(&mut spec.launch).await?;
    context.report(&engine.post(wire::REMINDERS, &spec).await?)?;
    service::warn_of_reboot(context);
    if fleet {
        super::fleet::warn_if_unusable(context).await;
    }
    Ok(())
}

async fn act_on(context: &Context, reminder: ReminderName, action: fn(String) -> Action) -> Result<()> {
    let target = lookup::find(context, RowKind::Reminder, &reminder.name).await?;
    act::perform(context, &target.source, action(target.name)).await
}
