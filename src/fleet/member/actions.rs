//! Carries out the actions that operators have left for this box, and keeps their results until they are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::MemberEngine;
use super::sharing::shareable_result;
use crate::config::FleetSettings;
use crate::fleet::relayed::{RelayedAction, RelayedOutcome, RelayedResult, refusal};
use crate::model::{Caller, Error, LOCAL, text};

const MAX_ACTOR_COLUMNS: usize = 200;

#[derive(Deserialize)]
pub(super) struct StoredAction {
    id: String,
    body: String,
}

#[derive(Serialize)]
pub(super) struct StoredResult {
    id: String,
    result: String,
}

#[derive(Default)]
pub(super) struct Actions {
    tasks: JoinSet<(String, RelayedOutcome)>,
    under_way: BTreeSet<String>,
    results: BTreeMap<String, String>,
}

impl Actions {
    pub fn results(&self) -> Vec<StoredResult> {
        self.results.iter().map(|(id, result)| StoredResult { id: id.clone(), result: result.clone() }).collect()
    }

    /// Takes the answer to a call that carried all the results. An action is listed until it has one.
    pub fn start(&mut self, listed: Vec<StoredAction>, engine: &Arc<dyn MemberEngine>, settings: &FleetSettings) {
        self.results.clear();
        for action in listed.into_iter().filter(|action| self.under_way.insert(action.id.clone())) {
            let engine = engine.clone();
            let settings = settings.clone();
            self.tasks.spawn(async move { (action.id.clone(), perform(action, &*engine, &settings).await) });
        }
    }

    /// Returns once an action has a result, which is never if none is under way.
    pub async fn next_result(&mut self) {
        let Some(Ok((id, outcome))) = self.tasks.join_next().await else { return std::future::pending().await };
        self.under_way.remove(&id);
        self.results.insert(id, serde_json::to_string(&outcome).unwrap_or_default());
    }
}

/// The box's own settings decide, whatever the database says.
async fn perform(stored: StoredAction, engine: &dyn MemberEngine, settings: &FleetSettings) -> RelayedOutcome {
    let RelayedAction { action, actor, is_preview } = serde_json::from_str(&stored.body)
        .map_err(|_| Error::refused("the box's version of unstuck does not know this action"))?;
    if let Some(why) = refusal(action.verb(), settings.actions) {
        return Err(Error::forbidden(why));
    }
    if is_preview {
        return engine.preview(LOCAL, action).await.map(RelayedResult::Preview);
    }
    // With the id, an action that a restart interrupts is not done twice.
    let actor = text::fit(&text::sanitize(&actor), MAX_ACTOR_COLUMNS).into_owned();
    let caller = Caller { actor, request: Some(format!("fleet-{}", stored.id)) };
    shareable_result(engine.act(LOCAL, action, &caller).await, settings.share_output).map(RelayedResult::Done)
}
