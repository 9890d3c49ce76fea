//! Drives the engine: one task that steps it, commits its output and dispatches its effects.

mod actions;
mod asks;
mod fleet;
mod handle;
mod inspect;
mod maintenance;
mod provider;
mod requests;
mod restore;
mod store_health;
mod task;

pub(crate) use handle::Handle;
pub(crate) use maintenance::maintain;
pub(crate) use requests::AwaitedPhase;

use std::thread::JoinHandle;

use tokio::sync::{mpsc, watch};

use crate::config::Config;
use crate::model::{Error, Result};
use crate::os::{self, Home};
use crate::store::Store;

/// Opens the store, adopts what is in it, and drives the engine on a thread of its own until
/// [`Handle::shut_down`]. The caller holds the home's lock.
pub(crate) fn start(home: &Home, config: &Config) -> Result<(Handle, JoinHandle<()>)> {
    let opened = restore::complete(home, Store::open(home)?)?;
    let runtime = os::runtime()?;
    let (inputs, queue) = mpsc::channel(task::QUEUED_INPUTS);
    let (asks, committed_asks) = watch::channel(None);
    let handle = Handle::new(home.clone(), inputs, committed_asks);
    let home = home.clone();
    let config = config.clone();
    let drive = move || runtime.block_on(task::drive(home, opened, config, queue, asks));
    let thread = std::thread::Builder::new().name("engine".to_owned()).spawn(drive);
    Ok((handle, thread.map_err(Error::context("can't start the engine"))?))
}
