//! Adding, changing and removing reminders.

use axum::Json;

use super::{Answer, State};
use crate::client::wire::{self, EditReminder, RemoveReminder};
use crate::daemon::api::extract::Body;
use crate::model::{Caller, Done, ReminderSpec};

/// Add a reminder.
#[utoipa::path(post, path = wire::REMINDERS, request_body = ReminderSpec, responses((status = OK, body = Done)))]
pub(super) async fn add(api: State, caller: Caller, Body(spec): Body<ReminderSpec>) -> Answer<Done> {
    let warnings = api.handle.validate(spec.launch.as_ref(), &spec.limits).await?;
    Ok(Json(Done { warnings, ..api.handle.change(&caller, |engine| engine.add_reminder(spec)).await? }))
}

/// Change only the given fields, from the next run on.
#[utoipa::path(post, path = wire::EDIT_REMINDER, request_body = EditReminder, responses((status = OK, body = Done)))]
pub(super) async fn edit(
    api: State,
    caller: Caller,
    Body(EditReminder { name, change }): Body<EditReminder>,
) -> Answer<Done> {
    let warnings = api.handle.validate(change.launch.as_ref(), &change.limits).await?;
    Ok(Json(Done { warnings, ..api.handle.change(&caller, move |engine| engine.edit_reminder(&name, change)).await? }))
}

/// Remove a reminder. A run that it started goes on.
#[utoipa::path(post, path = wire::REMOVE_REMINDER, request_body = RemoveReminder, responses((status = OK, body = Done)))]
pub(super) async fn remove(api: State, caller: Caller, Body(request): Body<RemoveReminder>) -> Answer<Done> {
    api.handle.change(&caller, move |engine| engine.remove_reminder(&request.name)).await.map(Json)
}
