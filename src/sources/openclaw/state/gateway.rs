//! Finds an installation's gateway process. Its pid file and its lease can both remain after it exits.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::shared::Lease;
use super::{Lock, Settings};
use crate::model::{Liveness, ProcessId, Timestamp};
use crate::os;
use crate::sources::openclaw::discover::{Install, same_path};
use crate::sources::support::files;

const MAX_PID_FILE_BYTES: u64 = 64 << 10;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Gateway {
    pub liveness: Liveness,
    pub pid: Option<u32>,
    pub started_at: Option<Timestamp>,
    /// The port that it recorded.
    pub port: Option<u16>,
    /// For one that is gone, what a clean stop would have removed.
    pub remains: Option<Remains>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Remains {
    /// `lock file` or `lease`.
    pub what: &'static str,
    /// `None` if it ran on another host.
    pub pid: Option<u32>,
    /// When it was last written.
    pub at: Option<Timestamp>,
}

const GONE: Gateway = Gateway { liveness: Liveness::Dead, pid: None, started_at: None, port: None, remains: None };

/// Whether the process that OpenClaw recorded lives. It records a start time on Linux only.
pub(super) fn liveness(pid: u32, start: Option<u64>) -> Liveness {
    match (os::identify(pid), start) {
        (Err(liveness), _) => liveness,
        (Ok(process), Some(start)) if process.start == start => Liveness::Alive,
        (Ok(_), Some(_)) => Liveness::Dead,
        (Ok(_), None) if os::inspect(pid).is_some_and(|process| is_openclaw(&process)) => Liveness::Alive,
        (Ok(_), None) => Liveness::Unknown,
    }
}

fn is_openclaw(process: &os::ProcessInfo) -> bool {
    process.argv.iter().take(2).any(|arg| arg.contains("openclaw"))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PidFile {
    pid: u32,
    start_time: Option<u64>,
    created_at: Option<Timestamp>,
    config_path: Option<PathBuf>,
    state_dir: Option<PathBuf>,
    port: Option<u16>,
    /// Set if a maintenance command holds the file.
    role: Option<String>,
}

#[derive(Default)]
pub(super) struct Finder {
    /// A gateway that was found by its open files, cached to avoid scanning all processes again.
    found: Option<ProcessId>,
    /// The temp folder in which that gateway has its pid file.
    temp_folder: Option<PathBuf>,
}

impl Finder {
    pub fn find(
        &mut self,
        install: &Install,
        settings: &Settings,
        lease: Option<&Lease>,
        locks: &[Lock],
        now: Timestamp,
    ) -> Gateway {
        let inside = pid_files(&install.root.join("tmp"), install);
        // A copy of a state folder has the pid file and the lease of the original's gateway.
        let mut folders = inside.iter().filter_map(|file| file.state_dir.as_ref());
        if folders.any(|folder| folder.exists() && !same_path(folder, &install.root)) {
            return GONE;
        }
        let config = install.config();
        let outside =
            install.temp_folders.iter().chain(&self.temp_folder).flat_map(|folder| pid_files(folder, install));
        let outside = outside.filter(|file| file.config_path.as_ref().is_some_and(|path| same_path(path, &config)));
        let files =
            inside.into_iter().chain(outside).filter(|file| file.role.as_ref().is_none_or(|it| it == "gateway"));
        let recorded = files.map(from_pid_file).chain(lease.and_then(|lease| from_lease(lease, now)));
        let (dead, living): (Vec<_>, Vec<_>) = recorded.partition(|gateway| gateway.liveness == Liveness::Dead);
        let remains = dead.iter().filter_map(|gateway| gateway.remains).max_by_key(|remains| remains.at);
        let best = living.into_iter().min_by_key(|gateway| gateway.liveness != Liveness::Alive);
        let best = best.or_else(|| self.find_by_process(install)).or_else(|| from_lock_holder(locks, settings));
        best.map_or(Gateway { remains, ..GONE }, |gateway| Gateway { remains: None, ..gateway })
    }

    /// The JSON generation's pid file is in a `TMPDIR` that may not be ours, and may have been cleaned up.
    fn find_by_process(&mut self, install: &Install) -> Option<Gateway> {
        self.found.take_if(|process| os::liveness(process) != Liveness::Alive);
        let database = install.shared_database().canonicalize().ok()?;
        if self.found.is_none() && database.with_extension("sqlite-shm").exists() {
            let is_ours = |process: &os::ProcessInfo| {
                let open = os::open_files(process.id.pid);
                open.contains(&database) && open.iter().any(|path| is_pid_file(path))
            };
            self.found = os::processes().into_iter().filter(is_openclaw).find(is_ours).map(|process| process.id);
            let open = self.found.iter().flat_map(|process| os::open_files(process.pid));
            let folder = open.filter(|path| is_pid_file(path)).find_map(|path| Some(path.ancestors().nth(2)?.into()));
            self.temp_folder = folder.or(self.temp_folder.take());
        }
        self.found.as_ref().map(|process| Gateway { liveness: Liveness::Alive, pid: Some(process.pid), ..GONE })
    }
}

fn is_pid_file(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.starts_with("gateway.") && name.trim_end_matches(" (deleted)").ends_with(".lock")
}

fn pid_files(temp: &Path, install: &Install) -> Vec<PidFile> {
    let folders = match os::owner(&install.root).ok() {
        // The temp folder inside the state folder is small, and may have been made under another uid, so list all of
        // it.
        _ if temp.starts_with(&install.root) => files::list(temp).unwrap_or_default(),
        Some(user) => vec![temp.join(format!("openclaw-{user}"))],
        None => vec![temp.join("openclaw")],
    };
    let paths = folders.into_iter().flat_map(|folder| files::list(&folder).unwrap_or_default());
    paths.filter(|path| is_pid_file(path)).filter_map(|path| files::json(&path, MAX_PID_FILE_BYTES).ok()).collect()
}

fn from_pid_file(file: PidFile) -> Gateway {
    Gateway {
        liveness: liveness(file.pid, file.start_time),
        pid: Some(file.pid),
        started_at: file.created_at,
        port: file.port,
        remains: Some(Remains { what: "lock file", pid: Some(file.pid), at: file.created_at }),
    }
}

fn from_lease(lease: &Lease, now: Timestamp) -> Option<Gateway> {
    let owner = &lease.payload["owner"];
    let pid = owner["pid"].as_u64()?.try_into().ok()?;
    let remains = |pid| Some(Remains { what: "lease", pid, at: lease.expires_at.min(Some(now)) });
    // The pid of a gateway in a container means nothing here, so rely on whether its lease has expired.
    if owner["host"].as_str().is_some_and(|host| host != os::hostname()) {
        let liveness = if lease.expires_at > Some(now) { Liveness::Unknown } else { Liveness::Dead };
        return Some(Gateway { liveness, started_at: lease.taken_at, remains: remains(None), ..GONE });
    }
    let port = lease.payload["port"].as_u64().and_then(|port| port.try_into().ok());
    let liveness = liveness(pid, owner["startedAt"].as_u64());
    Some(Gateway { liveness, pid: Some(pid), started_at: lease.taken_at, port, remains: remains(Some(pid)) })
}

/// A live lock holder is the gateway if it listens on the configured port. Otherwise its liveness is `Unknown`.
fn from_lock_holder(locks: &[Lock], settings: &Settings) -> Option<Gateway> {
    let mut holders = locks.iter().filter_map(|lock| lock.holder.as_ref().ok());
    let pid = holders.find(|holder| holder.liveness() == Liveness::Alive)?.pid;
    let listens = settings.port.is_some_and(|port| os::listens_on(pid, port));
    Some(Gateway { liveness: if listens { Liveness::Alive } else { Liveness::Unknown }, pid: Some(pid), ..GONE })
}
