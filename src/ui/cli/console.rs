//! Opens the console: on this box, on the demo, or on a saved snapshot.

use std::future::pending;
use std::path::Path;
use std::sync::Arc;

use super::{Context, output};
use crate::daemon::{self, Host};
use crate::model::{ErrorKind, Result};
use crate::sources;
use crate::sources::SavedSnapshot;
use crate::ui::console::{self, EngineMode, Options, Quit};
use crate::ui::demo;
use crate::{client, config, export, os};

fn options(context: &Context) -> Result<Options> {
    let settings = context.config().console.clone();
    let options = Options {
        user: os::user(),
        host: os::hostname(),
        read_only: context.flags.read_only,
        theme: settings.theme,
        ascii: settings.ascii,
        mouse: settings.mouse,
        bell: settings.bell,
        keys: settings.keys,
        ..Options::default()
    };
    console::check(&options).map(|()| options)
}

pub(super) async fn open_box(context: &Context) -> Result<()> {
    let mut options = options(context)?;
    let hub = Arc::new(context.hub()?);
    let home = &context.home;
    let mut embedded = None;
    // An engine fires reminders and ends runs, which a read-only console must not bring about.
    if !home.has_engine() && !options.read_only {
        match client::check_can_start(home) {
            Ok(()) => embedded = embed(context)?,
            Err(error) => options.notices.push(error.message),
        }
    }
    let Some((mut engine, _log)) = embedded else { return console::run(hub, options, pending()).await.map(drop) };
    let quit = console::run(hub, Options { engine_mode: EngineMode::Embedded, ..options }, engine.stopped()).await;
    let was_stopped_by_client = engine.was_stopped_by_client();
    drop(engine);
    if !was_stopped_by_client
        && quit != Ok(Quit::StopEngine)
        && (needs_engine(context) || sources::read_store(home, |view| Ok(view.engine.has_work()))?)
    {
        let successor =
            context.start_successor("start", &daemon::Options::embedded(&context.flags.source).flags()).await?;
        output::notice(format!("a background engine (pid {}) has taken over; `unstuck stop` stops it", successor.pid));
    }
    quit.map(drop)
}

/// The config is read again, since it may have changed while the console was open.
fn needs_engine(context: &Context) -> bool {
    let config = config::load(&context.home, &sources::KINDS);
    config.watches_sources() || config.alerts.ping.is_some() || config.fleet.is_some()
}

/// Starts an engine in this process. `None` if another engine started first.
fn embed(context: &Context) -> Result<Option<(Host, Option<impl Drop + use<>>)>> {
    context.home.create()?;
    let log = daemon::start_logging(&context.home);
    match Host::start_with(context.home.clone(), daemon::Options::embedded(&context.flags.source)) {
        Ok(engine) => Ok(Some((engine, log))),
        Err(error) if error.kind == ErrorKind::Refused => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) async fn open_demo(context: &Context) -> Result<()> {
    let options = Options { engine_mode: EngineMode::Other("demo".to_owned()), ..options(context)? };
    demo::show(async |rows| console::run(rows, options, pending()).await.map(drop)).await
}

pub(super) async fn open_file(context: &Context, file: &Path) -> Result<()> {
    let snapshot = export::open(file)?;
    let options = Options {
        host: snapshot.host.clone(),
        engine_mode: EngineMode::Other(format!("snapshot of {}", output::local_time(snapshot.taken_at))),
        read_only: true,
        as_of: Some(snapshot.taken_at),
        ..options(context)?
    };
    console::run(Arc::new(SavedSnapshot(snapshot)), options, pending()).await.map(drop)
}
