//! How other tasks reach the engine: change it, read it, or wait for something in it.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use super::task::{Driver, Input};
use crate::engine::{Engine, Topic};
use crate::model::{Asks, Caller, Change, Error, Result, Snapshot};
use crate::os::Home;
use crate::sources::View;

#[derive(Clone)]
pub(crate) struct Handle {
    pub home: Arc<Home>,
    /// What the engine has committed to holding and wanting in its fleet.
    pub asks: watch::Receiver<Option<Asks>>,
    inputs: mpsc::Sender<Input>,
}

fn stopped<E>(_: E) -> Error {
    Error::unavailable("the engine is stopping")
}

impl Handle {
    pub(super) fn new(home: Home, inputs: mpsc::Sender<Input>, asks: watch::Receiver<Option<Asks>>) -> Self {
        Self { home: Arc::new(home), asks, inputs }
    }

    /// Returns once the change is on disk.
    pub async fn change<T, F>(&self, caller: &Caller, change: F) -> Result<T>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        F: FnOnce(&mut Engine) -> Result<T> + Send + 'static,
    {
        let (value, committed) = self.change_with_commit_result(caller, change).await?;
        committed.map(|()| value)
    }

    /// Like `change`, for a change that takes effect even if the commit fails. Also returns the commit's result.
    pub(super) async fn change_with_commit_result<T, F>(&self, caller: &Caller, change: F) -> Result<(T, Result<()>)>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        F: FnOnce(&mut Engine) -> Result<T> + Send + 'static,
    {
        let (reply, replied) = oneshot::channel();
        let caller = caller.clone();
        let work = move |driver: &mut Driver| {
            let result = driver.change_once(&caller, change);
            let send = move |committed: &Result<()>| drop(reply.send(result.map(|value| (value, committed.clone()))));
            driver.after_commit.push(Box::new(send));
        };
        self.inputs.send(Input::Change(Box::new(work))).await.map_err(stopped)?;
        replied.await.map_err(stopped)?
    }

    /// Returns once the change is committed or undone, or the engine has stopped.
    pub(super) async fn until_committed(&self, change: impl FnOnce(&mut Driver) + Send + 'static) {
        let (reply, replied) = oneshot::channel::<()>();
        let work = move |driver: &mut Driver| {
            change(driver);
            driver.after_commit.push(Box::new(|_| drop(reply)));
        };
        let _ = self.inputs.send(Input::Change(Box::new(work))).await;
        let _ = replied.await;
    }

    pub async fn read<T: Send + 'static>(&self, read: impl FnOnce(&View) -> Result<T> + Send + 'static) -> Result<T> {
        self.with_driver(move |driver| read(&driver.view())).await?
    }

    pub(super) async fn with_driver<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Driver) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        self.inputs.send(Input::Read(Box::new(move |driver| drop(reply.send(work(driver)))))).await.map_err(stopped)?;
        replied.await.map_err(stopped)
    }

    /// Calls `check` now and whenever `topic` changes, until it returns `Some`.
    pub(super) async fn wait_until<T, F>(&self, topic: Topic, check: F) -> Result<T>
    where
        T: Send + 'static,
        F: Fn(&View) -> Result<Option<T>> + Clone + Send + 'static,
    {
        loop {
            let check = check.clone();
            let (waiter, woken) = oneshot::channel();
            let poll = move |driver: &mut Driver| {
                let answer = check(&driver.view());
                if let Ok(None) = answer {
                    let waiters = driver.waiters.entry(topic).or_default();
                    waiters.retain(|waiter| !waiter.is_closed());
                    waiters.push(waiter);
                }
                answer
            };
            match self.with_driver(poll).await?? {
                Some(answer) => return Ok(answer),
                // The driver wakes a waiter by dropping it.
                None => drop(woken.await),
            }
        }
    }

    /// The rows, and every change after them.
    pub(super) async fn subscribe(&self) -> Result<(Snapshot, broadcast::Receiver<Arc<Vec<Change>>>)> {
        self.with_driver(|driver| (driver.view().snapshot(), driver.changes.subscribe())).await
    }

    pub async fn configure(&self, config: crate::config::Config) -> Result<()> {
        self.inputs.send(Input::Change(Box::new(|driver| driver.configure(config)))).await.map_err(stopped)
    }

    /// Sets or clears why the TCP port is not open.
    pub async fn set_port_warning(&self, problem: Option<String>) -> Result<()> {
        self.with_driver(move |driver| {
            if driver.warnings.port != problem {
                problem.iter().for_each(|problem| tracing::warn!("{problem}"));
                driver.warnings.port = problem;
                driver.publish_source();
            }
        })
        .await
    }

    /// Returns once the engine's task is gone.
    pub async fn closed(&self) {
        self.inputs.closed().await;
    }

    /// Commits what has arrived and stops. Runs are left alone.
    pub async fn shut_down(&self) {
        let _ = self.inputs.send(Input::ShutDown).await;
    }
}
