//! A scratch home in which real processes misbehave on short limits. Nothing of it is left afterwards.

mod scenes;

use std::sync::Arc;

use futures_util::future::join_all;

use crate::client::{Client, Local};
use crate::client::{Connection, wire};
use crate::daemon::Host;
use crate::model::{Action, Done, Error, Result, Snapshot};
use crate::os;
use crate::os::Home;
use crate::sources::{Hub, Provider};

/// Sets the scenes, lets `watch` look at them, and clears them away.
pub(crate) async fn show(watch: impl AsyncFnOnce(Arc<dyn Provider>) -> Result<()>) -> Result<()> {
    let folder = tempfile::Builder::new()
        .prefix("unstuck-demo-")
        .tempdir()
        .map_err(Error::doing("can't make a scratch home"))?;
    let home = Home::locate(Some(folder.path()))?;
    // A config of its own keeps the user's reminders, alerts and sources out of it.
    os::replace_file(&folder.path().join("config.toml"), b"discover = false\n")
        .map_err(Error::doing("can't make a scratch home"))?;
    let engine = Host::start_in(home.clone(), true, Vec::new())?;
    let stage = scenes::DemoStage {
        engine: Connection::local(&home)?.acting_as("demo"),
        gateway: Client::to(home.clone())?,
        home: home.clone(),
    };
    let rows = Arc::new(Hub::new(vec![Arc::new(Local { home })]));
    let shown = tokio::select! {
        shown = watch(rows) => shown,
        Err(error) = stage.play() => Err(error),
    };
    let cleared = clear(&stage.engine).await;
    drop(engine);
    shown.and(cleared).and(folder.close().map_err(Error::doing("can't remove the scratch home")))
}

/// Archiving stops a session's reminders and its run in one step, so nothing starts behind our back.
async fn clear(engine: &Connection) -> Result<()> {
    let rows: Snapshot = engine.get(wire::SNAPSHOT, &()).await?;
    let actions: Vec<_> =
        rows.sessions.into_iter().map(|row| Action::Archive { session: row.name, run: None }).collect();
    join_all(actions.iter().map(|action| engine.post::<Done>(wire::ACTIONS, action)))
        .await
        .into_iter()
        .try_for_each(|done| done.map(drop))
}
