//! Sends an action to the box that it concerns, or takes a hold from a box that is silent.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::FleetSource;
use super::mirror::MAY_ONLY_READ;
use super::overview::Overview;
use crate::fleet::database::{Function, parse, random_id};
use crate::fleet::relayed::{RelayedAction, RelayedOutcome, RelayedResult, refusal};
use crate::model::{
    Action, BoxState, Caller, Choice, Done, Error, ErrorKind, EventKind, Hold, Preview, Result, SourceEvent,
    UnlockMode, describe_hold, guard_name,
};
use crate::os;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long to go on asking for a result while the database does not answer.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(30);

enum Route {
    ToBox(String),
    Revoke(Hold),
}

#[derive(Deserialize)]
struct Progress {
    result: Option<String>,
    has_lapsed: bool,
}

impl FleetSource {
    pub(super) async fn preview_action(&self, source: &str, action: Action) -> Result<Preview> {
        let name = match self.route(source, &action).await? {
            Route::Revoke(hold) => return Ok(preview_revoke(&hold)),
            Route::ToBox(name) => name,
        };
        match self.relay(&name, RelayedAction { action, actor: String::new(), is_preview: true }).await? {
            RelayedResult::Preview(preview) => {
                Ok(Preview { title: format!("{} on box {name}", preview.title), ..preview })
            }
            RelayedResult::Done(_) => Err(Error::failed(format!("box {name} gave no preview"))),
        }
    }

    pub(super) async fn perform(&self, source: &str, action: Action, caller: &Caller) -> Result<Done> {
        let name = match self.route(source, &action).await? {
            Route::Revoke(hold) => return self.revoke(&hold, &action, caller).await,
            Route::ToBox(name) => name,
        };
        let actor = format!("{}@{}", caller.actor, os::hostname());
        match self.relay(&name, RelayedAction { action, actor, is_preview: false }).await? {
            RelayedResult::Done(done) => Ok(Done { message: format!("box {name}: {}", done.message), ..done }),
            RelayedResult::Preview(_) => Err(Error::failed(format!("box {name} gave no result"))),
        }
    }

    async fn route(&self, source: &str, action: &Action) -> Result<Route> {
        let overview = self.overview().await?;
        if !overview.may_act {
            return Err(Error::forbidden(format!("{}: {MAY_ONLY_READ}", self.name)));
        }
        let name = match (self.box_of(source), action) {
            (Some(name), _) => name.to_owned(),
            (None, Action::Unlock { lock, lease, .. }) => match current_hold(&overview, lock, lease.as_deref())? {
                hold if hold.is_silent => return Ok(Route::Revoke(hold.clone())),
                hold => hold.box_name.clone(),
            },
            (None, action) => box_for(&overview, action)?,
        };
        let row = overview.find_box(&name).ok_or_else(|| Error::not_found(format!("no box is named {name:?}")))?;
        match refusal(action.verb(), row.actions) {
            _ if row.state != BoxState::Up => {
                Err(Error::refused(format!("box {name} is {}, and takes no action", row.state)))
            }
            Some(why) => Err(Error::forbidden(format!("box {name}: {why}"))),
            None => Ok(Route::ToBox(name)),
        }
    }

    async fn relay(&self, name: &str, action: RelayedAction) -> RelayedOutcome {
        let id = random_id()?;
        let mut body = Some(serde_json::to_string(&action).map_err(Error::failed)?);
        let suffix = if action.is_preview { "" } else { "; whether it was done is not known" };
        let mut answered_at = Instant::now();
        loop {
            match self.database.call(Function::Act, &json!({ "id": id, "box": name, "body": body })).await {
                Ok(Progress { result: Some(result), .. }) => {
                    let outcome: RelayedOutcome = parse(&result)?;
                    return outcome.map_err(|error| Error::new(error.kind, format!("box {name}: {error}")));
                }
                Ok(Progress { has_lapsed: true, .. }) => {
                    return Err(Error::unavailable(format!("box {name} did not answer in time{suffix}")));
                }
                Ok(_) => {
                    body = None;
                    answered_at = Instant::now();
                }
                Err(error) if error.kind == ErrorKind::Unavailable && answered_at.elapsed() < OUTAGE_TIMEOUT => {}
                Err(error) => return Err(Error::new(error.kind, format!("{error}{suffix}"))),
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn revoke(&self, hold: &Hold, action: &Action, caller: &Caller) -> Result<Done> {
        let what = describe_hold(&hold.name);
        if !matches!(action, Action::Unlock { mode: UnlockMode::Revoke, .. }) {
            return Err(Error::refused(format!(
                "{what} is held by {}, so its holder may be alive and can't be stopped; --revoke frees it all the same",
                hold.describe_holder()
            )));
        }
        self.database.call::<()>(Function::Revoke, &json!({ "box": hold.box_name, "token": hold.token })).await?;
        let done = Done::with_message(format!("revoked {what}; its holder on box {} may still run", hold.box_name));
        let event = SourceEvent::new(EventKind::SourceAction, &self.name, Some(&hold.name), done.message.clone());
        let unrecorded = self.engine.record(event, &caller.actor).await.err();
        Ok(Done { warnings: Vec::from_iter(unrecorded.map(|error| format!("it was not recorded: {error}"))), ..done })
    }
}

fn current_hold<'a>(overview: &'a Overview, name: &str, expected: Option<&str>) -> Result<&'a Hold> {
    let hold = overview.hold(name).ok_or_else(|| Error::not_found(format!("no held lock is named {name:?}")))?;
    match expected {
        Some(expected) if expected != hold.token.to_string() => {
            Err(Error::refused(format!("lock {name} has a new holder: its token is {}, not {expected}", hold.token)))
        }
        _ => Ok(hold),
    }
}

/// The box that carries out an action on a shared row.
fn box_for(overview: &Overview, action: &Action) -> Result<String> {
    let target = action.target().unwrap_or_default();
    let is_for_reminder = matches!(action, Action::Fire { .. } | Action::Pause { .. } | Action::Resume { .. });
    if let Some(reminder) = overview.reminders.iter().find(|reminder| is_for_reminder && reminder.name == target) {
        // Only the box that has the run can replace it. A pause can go through any.
        let guard = overview.hold(&guard_name(target)).filter(|_| matches!(action, Action::Fire { .. }));
        let runner = overview.runners(reminder).min_by_key(|row| !row.actions).map(|row| &row.name);
        let name = guard.map(|guard| &guard.box_name).or(runner).cloned();
        return name.ok_or_else(|| Error::refused(format!("no box that declares reminder {target} is up")));
    }
    let holds = overview.holds.iter().filter(|hold| hold.holder.session.as_deref() == Some(target));
    let mut boxes = holds.map(|hold| &hold.box_name).filter(|_| !matches!(action, Action::Mute { .. }));
    match boxes.next() {
        Some(name) if boxes.all(|other| other == name) => Ok(name.clone()),
        _ => Err(Error::refused("that is done on one box; choose the row of that box")),
    }
}

fn preview_revoke(hold: &Hold) -> Preview {
    let action =
        Action::Unlock { lock: hold.name.clone(), lease: Some(hold.token.to_string()), mode: UnlockMode::Revoke };
    let effects = vec![
        format!("box {} may only be cut off, and its run can't be stopped from here", hold.box_name),
        "another box can take it at once, so two may run".to_owned(),
    ];
    Preview {
        title: format!("Revoke {}, held by {}", describe_hold(&hold.name), hold.describe_holder()),
        choices: vec![Choice { label: "revoke only".to_owned(), effects, action }],
        needs_confirmation: true,
    }
}
