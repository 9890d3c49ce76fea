//! Turns a crontab into paused reminders, and lists the lines that can't be imported.

mod line;
mod naming;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;

use self::line::{JobLine, Line};
use self::naming::Identity;
use crate::model::{Error, Launch, Leftovers, LimitsPatch, ReminderSpec, Result, Schedule, Span, Timestamp, Zone};

/// Gives the text after `%` to the job as its standard input.
const WITH_INPUT: &str = r#"printf %s "$1" | "$2" -c "$3""#;

/// The settings that cron takes from outside the file.
pub(crate) struct Context {
    /// The format of `/etc/crontab`, which has a user before each command.
    pub system: bool,
    /// Has `HOME`, `LOGNAME` and `SHELL`.
    pub env: BTreeMap<String, String>,
    pub zone: Zone,
    pub now: Timestamp,
}

#[derive(Debug, Default)]
pub(crate) struct Import {
    pub jobs: Vec<Job>,
    /// The jobs and settings that were not imported.
    pub left: Vec<SkippedLine>,
}

#[derive(Debug)]
pub(crate) struct Job {
    pub line: usize,
    /// The line to remove once the reminder is resumed.
    pub text: String,
    pub spec: ReminderSpec,
    pub identity: Identity,
}

#[derive(Debug, Serialize)]
pub(crate) struct SkippedLine {
    pub line: usize,
    pub why: String,
    /// The line is invalid, as opposed to valid but unsupported.
    pub is_mistake: bool,
}

pub(crate) fn parse(text: &str, context: &Context) -> Import {
    let mut reader = Reader { context, env: context.env.clone(), names: naming::Names::default() };
    let mut import = Import::default();
    for (line, text) in (1..).zip(text.lines()) {
        let mut skip = |why, is_mistake| import.left.push(SkippedLine { line, why, is_mistake });
        match line::parse(text, context.system) {
            Ok(Line::Blank) => {}
            Ok(Line::Reboot) => {
                skip("@reboot has no schedule to carry over; leave it in the crontab".to_owned(), false)
            }
            Ok(Line::Variable { name, value }) => reader.set(name, value).into_iter().for_each(|why| skip(why, false)),
            Ok(Line::Job(JobLine { user: Some(user), .. })) if user != reader.variable("LOGNAME") => {
                skip(format!("this job runs as {user}; import the file as that user"), false);
            }
            Ok(Line::Job(job)) => match reader.reminder(&job) {
                Ok((spec, identity)) => import.jobs.push(Job { line, text: text.trim().to_owned(), spec, identity }),
                Err(cause) => skip(cause.message, true),
            },
            Err(cause) => skip(cause.message, true),
        }
    }
    let names = reader.names.finish(import.jobs.iter().map(|job| &job.identity));
    for (job, name) in import.jobs.iter_mut().zip(names) {
        job.spec.name = name.unwrap_or_else(|_| job.spec.name.clone());
    }
    import
}

struct Reader<'c> {
    context: &'c Context,
    /// As of the line being read: a variable applies to the jobs below it.
    env: BTreeMap<String, String>,
    names: naming::Names,
}

impl Reader<'_> {
    fn variable(&self, name: &str) -> &str {
        self.env.get(name).map_or("", String::as_str)
    }

    /// Sets a variable. Returns a warning if it controls a cron feature that reminders lack.
    fn set(&mut self, name: &str, value: &str) -> Option<String> {
        // Cron does not let a crontab change it.
        if name != "LOGNAME" {
            self.env.insert(name.to_owned(), value.to_owned());
        }
        let instead = match name {
            "MAILTO" | "MAILFROM" => "no mail is sent; output goes to `unstuck logs`, and failures to [alerts]",
            "RANDOM_DELAY" | "START_HOURS_RANGE" => "reminders fire on time",
            _ => return None,
        };
        Some(format!("{name} is not carried over: {instead}"))
    }

    fn reminder(&mut self, job: &JobLine<'_>) -> Result<(ReminderSpec, Identity)> {
        let zone = match self.variable("CRON_TZ") {
            "" => self.context.zone,
            name => name.parse().map_err(Error::context("CRON_TZ"))?,
        };
        let schedule = Schedule::Cron { line: job.schedule.parse()?, zone };
        schedule.first(self.context.now)?;

        let shell = self.variable("SHELL");
        let script = &*job.command;
        let command = match &job.input {
            None => vec![shell, "-c", script],
            Some(input) => vec!["/bin/sh", "-c", WITH_INPUT, "sh", input, shell, script],
        };
        let command = command.into_iter().map(str::to_owned).collect();
        let launch = Launch { command, cwd: self.variable("HOME").to_owned(), env: self.env.clone(), attributes: None };
        launch.check()?;

        let never = Some(Span::NEVER);
        let rest_of_line =
            format!("{}\n{}\n{}", job.schedule, self.variable("CRON_TZ"), job.input.as_deref().unwrap_or(""));
        let identity = self.names.add(script, &rest_of_line);
        let spec = ReminderSpec {
            name: identity.name_with(&[])?,
            schedule,
            session: None,
            launch: Some(launch),
            message: None,
            limits: LimitsPatch {
                auto_kill: never,
                timeout: never,
                max_wait: never,
                leftovers: Some(Leftovers::Keep),
                ..LimitsPatch::default()
            },
            overlap: None,
            when_cold: None,
            catch_up: None,
            wake_budget: None,
            paused: true,
            fleet: false,
        };
        Ok((spec, identity))
    }
}
