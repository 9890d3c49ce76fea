//! A whole engine in this process: the driver, the API, alerts, repair, retention and the config.

pub(crate) mod alerts;
pub(crate) mod api;
pub(crate) mod driver;
mod listening;
mod logging;
mod options;
mod repair;
mod socket;
mod succession;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::sync::{Notify, mpsc, watch};

pub(crate) use listening::ListenFlags;
pub(crate) use logging::start_logging;
pub(crate) use options::{Mode, Options};

use crate::client::{Client, EngineRecord};
use crate::config::{self, Config, Repairs};
use crate::fleet::Member;
use crate::model::{EngineInfo, Error, Result, VERSION};
use crate::os;
use crate::os::Home;
use crate::sources::{self, Hub, Provider, other_sources};
use alerts::Alerter;
use driver::Handle;
use listening::Listening;
use repair::Repairer;
use succession::Succession;

/// An engine that runs inside this program, on threads of its own. Dropping it stops the engine
/// and leaves supervised runs alone, for the next engine to adopt.
///
/// Supervised runs need the `unstuck-keeper` program, beside this one or on `PATH`.
pub struct Host {
    home: Home,
    stop: Arc<Notify>,
    /// Closed once the engine has stopped. It then holds an error, unless the stop was requested.
    stopped: watch::Receiver<Result<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Host {
    /// Becomes the engine of `home`, which is created if need be. Returns once it answers.
    ///
    /// # Errors
    /// [`ErrorKind::Refused`](crate::ErrorKind::Refused) if the home has an engine already.
    pub fn start(home: impl AsRef<Path>) -> Result<Self> {
        Self::start_with(Home::locate(Some(home.as_ref()))?, Options::embedded(&[]))
    }

    /// A client of this engine.
    pub fn client(&self) -> Result<Client> {
        Client::connect(self.home.path())
    }

    pub(crate) fn start_with(home: Home, options: Options) -> Result<Self> {
        home.create()?;
        let lock = os::EngineLock::take(&home)?;
        // Checked under the lock, so a stop either has removed the record or finds this engine.
        if options.mode == (Mode::Background { after_crash: true }) && EngineRecord::read(&home).is_none() {
            return Err(Error::refused("the engine was stopped"));
        }
        let stop = Arc::new(Notify::new());
        let (running, stopped) = watch::channel(Err(Error::failed("the engine crashed")));
        let (ready, is_ready) = std::sync::mpsc::channel();
        let daemon = Daemon { home: home.clone(), options, stop: stop.clone() };
        let serve = move || {
            let served = daemon.serve(|| drop(ready.send(Ok(()))));
            drop(lock);
            let _ = ready.send(served.clone());
            running.send_replace(served).ok();
        };
        let thread = std::thread::Builder::new()
            .name("api".to_owned())
            .spawn(serve)
            .map_err(Error::context("can't start the engine"))?;
        is_ready.recv().map_err(Error::context("the engine did not start"))??;
        Ok(Self { home, stop, stopped, thread: Some(thread) })
    }

    /// Returns once a client has stopped it, or it has failed.
    pub(crate) async fn stopped(&mut self) -> Result<()> {
        let _ = self.stopped.changed().await;
        self.stopped.borrow().clone()
    }

    /// Whether a client has told it to stop.
    pub(crate) fn was_stopped_by_client(&self) -> bool {
        self.stopped.has_changed().is_err() && self.stopped.borrow().is_ok()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.stop.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Daemon {
    home: Home,
    options: Options,
    stop: Arc<Notify>,
}

impl Daemon {
    fn serve(self, ready: impl FnOnce()) -> Result<()> {
        let runtime = os::runtime()?;
        let config = runtime.block_on(async { config::follow(self.home.clone(), &sources::KINDS) });
        let first = config.borrow().clone();
        let (handle, engine) = driver::start(&self.home, &first)?;
        config::save_last_good(&self.home, &first);
        let mut succession = Succession::begin(&self.home, &self.options);
        let member = Member {
            home: self.home.clone(),
            engine: Arc::new(handle.clone()),
            config: config.clone(),
            asks: handle.asks.clone(),
        };
        let member = runtime.spawn(member.start());
        let served = runtime.block_on(async {
            let served = self.serve_api(handle.clone(), config, &mut succession, ready).await;
            let _ = std::fs::remove_file(self.home.socket());
            handle.shut_down().await;
            served
        });
        let _ = engine.join();
        // Its last call tells the fleet that this box has stopped, and must come before the next engine's first.
        member.abort();
        if let Ok(Some(thread)) = runtime.block_on(member) {
            let _ = thread.join();
        }
        succession.end(&served);
        runtime.shutdown_background();
        tracing::info!("the engine stopped");
        served
    }

    async fn serve_api(
        &self,
        handle: Handle,
        config: watch::Receiver<Config>,
        succession: &mut Succession,
        ready: impl FnOnce(),
    ) -> Result<()> {
        let path = self.home.socket();
        let listener = socket::bind(&path)?;
        let hub = Arc::new(Hub::new(self.members(&handle, &config.borrow())));
        let info = EngineInfo {
            version: VERSION.to_owned(),
            pid: std::process::id(),
            embedded: self.options.mode == Mode::Embedded,
            started_at: os::wall(),
            listening: None,
            warnings: Vec::new(),
        };
        let (url, listening) = watch::channel(None);
        let router = api::router(api::Api {
            handle: handle.clone(),
            hub: hub.clone(),
            config: config.clone(),
            info,
            listening,
            stop: self.stop.clone(),
        });
        let repairs = watch::Sender::new(sources::repairs(&config.borrow(), &self.options.sources));
        let (reports, reported) = mpsc::unbounded_channel();
        for fault in succession.faults(&handle).await.into_iter().filter(|_| config.borrow().alerts.has_destination()) {
            let _ = reports.send(fault);
        }
        let (home, engine) = (self.home.clone(), Arc::new(handle.clone()));
        let repairer = Repairer { home: home.clone(), hub: hub.clone(), engine: engine.clone(), reports };
        let alerter = Alerter { home, rows: hub.clone(), engine, source_flags: self.options.sources.clone() };
        tokio::spawn(repairer.run(repairs.subscribe()));
        tokio::spawn(alerter.run(config.clone(), reported));
        tokio::spawn(driver::maintain(handle.clone(), config.clone()));
        let port =
            Listening { handle: handle.clone(), router: router.clone(), flags: self.options.listen.clone(), url };
        tokio::select! {
            () = port.run(config.clone(), ready) => Err(Error::failed("the engine crashed")),
            () = self.stop.notified() => Ok(()),
            () = succession.keep_restarter_alive() => Ok(()),
            error = socket::serve(&path, listener, router) => Err(error),
            () = handle.closed() => Err(Error::failed("the engine crashed")),
            Err(error) = self.reload(&handle, &hub, &repairs, config) => Err(error),
        }
    }

    async fn reload(
        &self,
        handle: &Handle,
        hub: &Hub,
        repairs: &watch::Sender<BTreeMap<String, Repairs>>,
        mut config: watch::Receiver<Config>,
    ) -> Result<()> {
        let mut old = config.borrow().clone();
        while config.changed().await.is_ok() {
            let new = config.borrow_and_update().clone();
            config::save_last_good(&self.home, &new);
            if (&new.sources, new.discover, new.hide_agent_text) != (&old.sources, old.discover, old.hide_agent_text) {
                hub.replace(self.members(handle, &new));
                repairs.send_replace(sources::repairs(&new, &self.options.sources));
            }
            handle.configure(new.clone()).await?;
            old = new;
        }
        Ok(())
    }

    /// Other boxes and fleets are left out: each alerts for itself, and two that name each other would loop.
    fn members(&self, handle: &Handle, config: &Config) -> Vec<Arc<dyn Provider>> {
        let mut members = other_sources(&self.home, config, &self.options.sources, Arc::new(handle.clone()), |_| None);
        members.insert(0, Arc::new(handle.clone()));
        members
    }
}
