//! A scratch home in which real processes misbehave on short limits. Nothing of it is left afterwards.

mod agents;
mod scenarios;

use std::sync::Arc;

use futures_util::future::join_all;

use crate::client::{Client, Local};
use crate::client::{Connection, wire};
use crate::config::{Config, SourceEntry};
use crate::daemon::Host;
use crate::model::{Action, Done, Error, Result, Snapshot};
use crate::os;
use crate::os::Home;
use crate::sources::{Hub, Provider, other_sources};

/// Starts the scenarios, calls `watch` to show them, and cleans up after it returns.
pub(crate) async fn show(watch: impl AsyncFnOnce(Arc<dyn Provider>) -> Result<()>) -> Result<()> {
    let folder = tempfile::Builder::new()
        .prefix("unstuck-demo-")
        .tempdir()
        .map_err(Error::context("can't make a scratch home"))?;
    let home = Home::locate(Some(folder.path()))?;
    // A config of its own keeps the user's reminders, alerts and sources out of it.
    os::replace_file(&folder.path().join("config.toml"), b"discover = false\n")
        .map_err(Error::context("can't make a scratch home"))?;
    let engine = Host::start(home.path())?;
    let demo = scenarios::Scenarios {
        engine: Connection::local(&home)?.acting_as("demo"),
        gateway: Client::for_home(home.clone())?,
        home: home.clone(),
    };
    let root = folder.path().join("claude");
    let agents = agents::Agents::start(&root)?;
    let source = SourceEntry {
        name: "claude".into(),
        kind: "claude".into(),
        path: Some(root),
        enabled: true,
        ..SourceEntry::default()
    };
    let config = Config { discover: false, sources: vec![source], ..Config::default() };
    let local = Arc::new(Local { home: home.clone() });
    let others = other_sources(&home, &config, &[], local.clone(), |_| None);
    let rows = Arc::new(Hub::new([local as Arc<dyn Provider>].into_iter().chain(others).collect()));
    let shown = tokio::select! {
        shown = watch(rows) => shown,
        Err(error) = demo.run_all() => Err(error),
    };
    let archived = archive_all(&demo.engine).await;
    drop((agents, engine));
    shown.and(archived).and(folder.close().map_err(Error::context("can't remove the scratch home")))
}

/// Archives every session. That stops its reminders and its run in one step, so no new run can start meanwhile.
async fn archive_all(engine: &Connection) -> Result<()> {
    let rows: Snapshot = engine.get(wire::SNAPSHOT, &()).await?;
    let actions: Vec<_> =
        rows.sessions.into_iter().map(|row| Action::Archive { session: row.name, run: None }).collect();
    join_all(actions.iter().map(|action| engine.post::<Done>(wire::ACTIONS, action)))
        .await
        .into_iter()
        .try_for_each(|done| done.map(drop))
}
