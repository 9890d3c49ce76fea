//! Tests the agmsg adapter against mock agents and watchers, and against samples with a recorded process table.

mod fixture;
mod later_releases;

use std::fs;

use tempfile::TempDir;

use self::fixture::Install;
use super::*;
use crate::model::WatcherState::{Armed, Duplicate, Missing, Orphan, Stale};
use crate::model::{Liveness, LockState, UnlockMode, WatcherState};
use crate::os::{self, ProcessInfo};
use crate::sources::testing::{assert_contains, assert_survives_damage, read_and_assert_unchanged, sample, spec};

fn source_in(home: &Path, processes: impl Processes + 'static) -> Agmsg {
    Agmsg::new(spec("agmsg", home, None), home.join("db"), Box::new(processes))
}

fn start() -> (TempDir, Install, Agmsg) {
    let folder = tempfile::tempdir().unwrap();
    let install = Install::new(folder.path());
    let source = source_in(folder.path(), OsProcesses);
    (folder, install, source)
}

fn read(source: &mut Agmsg) -> Snapshot {
    let home = source.spec.path.clone();
    let mut snapshot = read_and_assert_unchanged(source, &home, os::wall());
    snapshot.sort_and_count();
    snapshot
}

fn watchers(snapshot: &Snapshot) -> Vec<(&str, WatcherState, Option<u32>, Option<u64>)> {
    snapshot.watchers.iter().map(|row| (row.session.as_str(), row.state, row.pid, row.backlog)).collect()
}

fn locks(snapshot: &Snapshot) -> Vec<(&str, LockState)> {
    snapshot.locks.iter().map(|row| (row.name.as_str(), row.state)).collect()
}

fn stop(role: &str, pid: Option<u32>) -> Action {
    Action::StopWatcher { session: format!("ops/{role}"), pid }
}

fn unlock(role: &str, mode: UnlockMode) -> Action {
    Action::Unlock { lock: format!("ops/{role}"), lease: None, mode }
}

#[test]
fn every_watcher_state_is_detected_and_other_installs_are_ignored() {
    let (_folder, mut install, mut source) = start();
    let (_other_folder, mut other, _) = start();
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|role| install.agent(role));
    let [extra, armed] = [(); 2].map(|()| install.watcher(alice, "alice"));
    let stale = install.watcher(bob, "bob");
    let orphan = install.watcher(carol, "carol");
    other.agent("alice");
    other.watcher(alice, "alice");
    install.kill(carol);
    let snapshot = read(&mut source);
    let expected = [
        ("ops/robert", Missing, None, Some(1)),
        ("ops/alice", Duplicate, Some(extra), Some(0)),
        ("ops/carol", Orphan, Some(orphan), Some(1)),
        ("ops/bob", Stale, Some(stale), Some(0)),
        ("ops/alice", Armed, Some(armed), Some(0)),
    ];
    assert_eq!(watchers(&snapshot), expected);
    assert_contains(&snapshot.watchers[3].note, "/agmsg actas robert");
    let held = LockState::Held;
    assert_eq!(locks(&snapshot), [("ops/carol", LockState::Orphaned), ("ops/alice", held), ("ops/bob", held)]);
    assert_eq!((snapshot.sources[0].problems().as_str(), snapshot.sources[0].verified), ("", Some(true)));
    assert!(!format!("{snapshot:?}").contains("confidential"));
}

#[test]
fn only_the_extra_watcher_can_be_stopped() {
    let (_folder, mut install, mut source) = start();
    let alice = install.agent("alice");
    let [extra, armed] = [(); 2].map(|()| install.watcher(alice, "alice"));
    assert_contains(source.act(stop("alice", Some(armed))), "is armed");
    assert_contains(source.act(stop("alice", Some(alice))), "no longer a watcher");
    let pinned = source.preview(stop("alice", None)).unwrap().choices.remove(0).action;
    assert_eq!(pinned, stop("alice", Some(extra)));
    let expected = format!("duplicate watcher {extra} of ops/alice has exited; watcher {armed} is armed");
    assert_eq!(source.act(pinned).unwrap().message, expected);
    assert_eq!([extra, armed, alice].map(|pid| install.is_alive(pid)), [false, true, true]);
}

#[test]
fn an_extra_watcher_that_has_become_the_only_one_is_left_running() {
    let (_folder, mut install, mut source) = start();
    let alice = install.agent("alice");
    let [extra, armed] = [(); 2].map(|()| install.watcher(alice, "alice"));
    let pinned = source.preview(stop("alice", None)).unwrap().choices.remove(0).action;
    install.kill(armed);
    crate::sources::support::actions::await_effect("its subshell is left", || {
        (source.read(os::wall()).watchers.len() == 3).then_some(())
    })
    .unwrap();
    assert_contains(source.act(pinned), "is armed");
    assert!(install.is_alive(extra));
}

#[test]
fn watchers_without_a_name_share_the_free_roles_and_are_not_extra() {
    let (_folder, mut install, mut source) = start();
    let first = install.agent("alice");
    let second = install.agent("carol");
    let one = install.watcher(first, "");
    let two = install.watcher(second, "");
    let snapshot = read(&mut source);
    let mut rows: Vec<_> =
        watchers(&snapshot).into_iter().map(|(role, state, pid, _)| (role, state, pid.unwrap())).collect();
    rows[2..].sort_by_key(|row| row.2 == two);
    let robert = "ops/robert";
    assert_eq!(
        rows,
        [("ops/alice", Armed, one), ("ops/carol", Armed, two), (robert, Armed, one), (robert, Armed, two)]
    );
    assert_contains(&snapshot.watchers[2].note, "competes with");
}

#[test]
fn a_lock_is_freed_only_if_its_owner_is_dead_unchanged_and_nobody_else_reclaims_it() {
    let (_folder, mut install, mut source) = start();
    let path = install.home.join("run/actas.ops__carol.session");
    let first = install.agent("carol");
    for mode in [UnlockMode::IfDead, UnlockMode::Force, UnlockMode::Revoke] {
        assert_contains(source.act(unlock("carol", mode)), "/agmsg drop carol");
    }
    install.kill(first);
    let shown = source.preview(unlock("carol", UnlockMode::IfDead)).unwrap().choices.remove(0).action;
    let second = install.agent("carol");
    install.kill(second);
    assert_contains(source.act(shown), "changed hands");

    let guard = install.home.join("run/actas.ops__carol.session.reclaim.d");
    fs::create_dir(&guard).unwrap();
    assert_contains(source.act(unlock("carol", UnlockMode::IfDead)), "being reclaimed");
    assert!(path.exists());
    fs::remove_dir(&guard).unwrap();
    assert_eq!(source.act(unlock("carol", UnlockMode::IfDead)).unwrap().message, "lock ops/carol is free");
    assert!(!path.exists() && !guard.exists());
}

#[test]
fn bad_files_are_reported_and_watchers_stay_armed() {
    let (_folder, mut install, mut source) = start();
    let alice = install.agent("alice");
    let armed = install.watcher(alice, "alice");
    install.write("run/actas.t1__m2.session", "");
    install.write("db/messages.db", "not a database");
    install.write("VERSION", "1.6.0");
    let snapshot = read(&mut source);
    assert_eq!(watchers(&snapshot), [("ops/alice", Armed, Some(armed), None)]);
    assert_eq!(locks(&snapshot), [("ops/carol", LockState::Unreadable), ("ops/alice", LockState::Held)]);
    assert_contains(&snapshot.sources[0].warnings, "messages.db is unreadable");
    assert_eq!(snapshot.sources[0].verified, Some(false));

    install.write("teams/ops/config.json", "{\"name\": ");
    install.write(&format!("run/cc-instance.{alice}"), "");
    let snapshot = read(&mut source);
    assert_eq!(watchers(&snapshot), [("alice", Armed, Some(armed), None)]);
    assert_contains(&snapshot.sources[0].warnings, "config.json is unreadable: it is cut short");
    assert_contains(source.act(unlock("alice", UnlockMode::IfDead)), "can't tell whether");
}

#[test]
fn installs_are_found_by_their_marker() {
    let folder = tempfile::tempdir().unwrap();
    let skills = folder.path().join(".agents/skills");
    let _installs = ["agmsg", "m"].map(|command| Install::new(&skills.join(command)));
    fs::create_dir(skills.join("unrelated")).unwrap();
    let found = discover(&|key| (key == "HOME").then(|| folder.path().display().to_string()));
    assert_eq!(found, [("agmsg".to_owned(), skills.join("agmsg")), ("agmsg-m".to_owned(), skills.join("m"))]);
}

/// The processes that were alive when a sample was taken. Their pids mean nothing here.
struct Recorded(Vec<ProcessInfo>);

impl Processes for Recorded {
    fn all(&self) -> Vec<ProcessInfo> {
        self.0.clone()
    }

    fn liveness(&self, pid: u32) -> Liveness {
        if self.0.iter().any(|info| info.id.pid == pid) { Liveness::Alive } else { Liveness::Dead }
    }

    fn terminate(&self, _: &ProcessId) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

/// The real process table, plus one process that appears only in the first listing.
struct ShortLivedProcess(std::cell::Cell<Option<ProcessInfo>>);

impl Processes for ShortLivedProcess {
    fn all(&self) -> Vec<ProcessInfo> {
        OsProcesses.all().into_iter().chain(self.0.take()).collect()
    }

    fn liveness(&self, pid: u32) -> Liveness {
        OsProcesses.liveness(pid)
    }

    fn terminate(&self, _: &ProcessId) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

#[test]
fn a_subshell_that_outlives_its_parent_for_a_moment_is_no_duplicate() {
    let (folder, mut install, _) = start();
    let alice = install.agent("alice");
    let mut subshell = os::inspect(install.watcher(alice, "alice")).unwrap();
    subshell.id.pid = u32::MAX;
    let snapshot = read(&mut source_in(folder.path(), ShortLivedProcess(Some(subshell).into())));
    assert_eq!(snapshot.watchers.iter().filter_map(|row| row.pid.map(|_| row.state)).collect::<Vec<_>>(), [Armed]);
}

#[test]
#[ignore = "needs UNSTUCK_SAMPLES"]
fn recorded_samples_of_both_versions_give_the_same_rows() {
    for (version, [extra, armed, stale]) in [("1.0.6", [3470, 3741, 2960]), ("1.2.1", [20246, 22173, 16716])] {
        let home = sample(&format!("agmsg/v{version}"));
        let process = |line: &str| {
            let [pid, parent, command] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let id = ProcessId { pid: pid.parse().unwrap(), start: 0, boot: Default::default(), namespace: None };
            let moved = |word: &str| word.replace("/home/ops/.agents/skills/agmsg", home.path().to_str().unwrap());
            ProcessInfo { id, parent: parent.parse().unwrap(), argv: command.split(' ').map(moved).collect() }
        };
        let table = fs::read_to_string(home.path().join("processes.tsv")).unwrap().lines().map(process).collect();
        let snapshot = read(&mut source_in(home.path(), Recorded(table)));
        let expected = [
            ("ops/carol", Missing, None, Some(1)),
            ("ops/robert", Missing, None, Some(1)),
            ("ops/alice", Duplicate, Some(extra), Some(0)),
            ("ops/bob", Stale, Some(stale), Some(0)),
            ("ops/alice", Armed, Some(armed), Some(0)),
        ];
        assert_eq!(watchers(&snapshot), expected, "{version}");
        let held = LockState::Held;
        assert_eq!(locks(&snapshot), [("ops/carol", LockState::Orphaned), ("ops/alice", held), ("ops/bob", held)]);
        assert_eq!(
            (snapshot.sources[0].version.as_deref(), snapshot.sources[0].problems().as_str()),
            (Some(version), "")
        );
    }
}

#[test]
fn it_survives_any_damage() {
    let folder = tempfile::tempdir().unwrap();
    let _install = Install::new(folder.path());
    assert_survives_damage("agmsg", folder.path());
}
