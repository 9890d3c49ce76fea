//! What releases after 1.2 changed.

use super::*;
use crate::model::{Millis, OutageKind};

#[test]
fn an_option_on_a_watchers_command_line_is_no_role() {
    for (rest, served) in [(&["--max-seconds=1790"][..], 3), (&["alice", "--max-seconds=1790"], 1)] {
        let (_folder, mut install, mut source) = start();
        let alice = install.agent("alice");
        install.watcher_with(alice, rest);
        assert_eq!(read(&mut source).watchers.iter().filter(|row| row.state == Armed).count(), served, "{rest:?}");
    }
}

#[test]
fn only_a_series_after_the_newest_known_is_a_warning() {
    let (_folder, install, _) = start();
    for (version, warnings) in [("1.5.2", 0), ("1.6.0-rc.4", 1)] {
        install.write("VERSION", version);
        assert_eq!(read(&mut source_in(&install.home, OsProcesses)).sources[0].warnings.len(), warnings);
    }
}

#[test]
fn a_lock_is_left_alone_while_a_later_release_reclaims_it() {
    let (_folder, mut install, mut source) = start();
    let carol = install.agent("carol");
    install.kill(carol);
    let names = |install: &Install| files::list(&install.home.join("run")).unwrap();
    for guard in ["run/actas.ops__carol.session.reclaim", "run/actas.ops__carol.session.reclaim.dead.other.7"] {
        install.write(guard, "other.7\n");
        let before = names(&install);
        assert_contains(source.act(unlock("carol", UnlockMode::IfDead)), "being reclaimed");
        assert_eq!(names(&install), before);
        fs::remove_file(install.home.join(guard)).unwrap();
    }
    source.act(unlock("carol", UnlockMode::IfDead)).unwrap();
    assert_eq!(names(&install), [install.home.join(format!("run/cc-instance.{carol}"))]);
}

#[test]
fn the_daemon_is_down_only_if_it_is_wanted_and_did_not_stop_cleanly() {
    let (_folder, mut install, _) = start();
    let pid = install.agent("alice");
    let home = install.home.clone();
    let store = rusqlite::Connection::open(home.join("run/install.db")).unwrap();
    let tables = format!(
        "CREATE TABLE daemon_intent(desired); INSERT INTO daemon_intent VALUES ('on');
         CREATE TABLE daemon_owner(state, executor_pid, executor_started_at);
         INSERT INTO daemon_owner VALUES ('ready', {pid}, '{}')",
        os::wall()
    );
    store.execute_batch(&tables).unwrap();
    let outage = |desired: &str, state: &str, days_later: u64| {
        store.execute("UPDATE daemon_intent SET desired = ?1", [desired]).unwrap();
        store.execute("UPDATE daemon_owner SET state = ?1", [state]).unwrap();
        let row = source_in(&home, OsProcesses).read(os::wall() + Millis::secs(days_later * 86_400)).sources.remove(0);
        assert!(row.ok && row.warnings.is_empty(), "{row:?}");
        row.outage.map(|outage| (outage.kind, outage.pid))
    };
    assert_eq!(outage("on", "ready", 0), None);
    install.kill(pid);
    assert_eq!(outage("on", "ready", 0), Some((OutageKind::Down, Some(pid))));
    assert_eq!([outage("on", "none", 0), outage("off", "ready", 0), outage("on", "ready", 3)], [None; 3]);
    install.write("run/agmsgd-updating", &(os::wall().unix_ms() / 1000).to_string());
    assert_eq!(outage("on", "ready", 0), None);
}
