//! A store that is full, damaged, newer or copied.

use serde_json::json;

use crate::support::{Outcome, Screen, World, is_alive, wait_until};

/// A small filesystem as the home, for as long as this lives.
struct SmallDisk(std::path::PathBuf);

impl SmallDisk {
    fn mount(world: &World) -> Self {
        std::fs::create_dir(&world.home).unwrap();
        let mounted =
            world.program("mount").args(["-t", "tmpfs", "-o", "size=1m,mode=700", "tmpfs"]).arg(&world.home).output();
        assert!(mounted.unwrap().status.success(), "mounting a small filesystem needs root");
        Self(world.home.clone())
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = std::process::Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_kill_works_nothing_starts_and_the_last_good_state_survives() {
    let world = World::new();
    let _disk = SmallDisk::mount(&world);
    let doomed = world.start("doomed --lock db", "sleep 600");
    let healthy = world.start("healthy", "sleep 600");
    assert!(std::fs::write(world.home.join("filler"), vec![0; 2 << 20]).is_err());

    world.fails("run new -- touch started", 1, "can't record");
    world.fails("lock other -- touch started", 1, "can't record");
    assert!(world.run("ls").stderr.contains("can't record"));
    Screen::open(&world.command(""), 160, 45).shows("local failed").press("6").shows("can't record");
    let kill = world.run("kill doomed");
    assert!(kill.code == Some(0) && kill.stderr.contains("not recorded"), "{kill:?}");
    assert_eq!(world.processes_of(&doomed), [0; 0]);

    std::fs::remove_file(world.home.join("filler")).unwrap();
    world.await_end("doomed", &doomed);
    world.ok("restart");
    assert_eq!(world.row("sessions", "healthy")["run"]["id"], healthy);
    assert!(world.row("sessions", "new").is_null() && !world.dir().join("started").exists());
    world.assert_retired("doomed", &doomed, "terminated");
}

#[test]
fn a_forced_unlock_stops_a_process_though_the_store_refuses_and_says_so() {
    let world = World::new();
    let holder = world.spawn("lock db -- sleep 600");
    world.await_row("locks", "db", |row| row["state"] == "held");
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'no room'); END";
    world.store().execute_batch(refuse).unwrap();

    world.fails("unlock db --revoke", 1, "can't record");
    let unlock = world.run("unlock db --force");
    assert!(unlock.code == Some(0) && unlock.stderr.contains("the kill went ahead"), "{unlock:?}");
    assert!(!is_alive(holder.pid()));

    world.store().execute_batch("DROP TRIGGER refuse").unwrap();
    world.await_row("locks", "db", |row| row.is_null());
}

#[test]
fn a_damaged_store_is_set_aside_and_run_ids_go_on() {
    let world = World::new();
    world.ok("run old --wait -- echo hello");
    world.ok("stop");
    let mut damaged = std::fs::read(world.home.join("unstuck.db")).unwrap();
    damaged[4096..].fill(0xa5);
    world.write("state/unstuck.db", &damaged);
    world.fails("ls", 1, "can't read the store");
    assert_eq!(world.run("doctor").code, Some(1));

    let outcome = world.run("run new -- true");
    assert!(outcome.stderr.contains("set aside as") && outcome.stdout.contains("run r2"), "{outcome:?}");
    let files = std::fs::read_dir(&world.home).unwrap().map(|file| file.unwrap().path());
    let mut kept = files.filter(|path| path.to_str().unwrap().contains(".damaged-"));
    assert!(kept.any(|path| std::fs::read(path).unwrap() == damaged));
}

#[test]
fn a_store_from_a_newer_version_is_refused_untouched() {
    let world = World::new();
    world.ok("run old --wait -- true");
    world.ok("stop");
    world.store().pragma_update(None, "user_version", 999).unwrap();
    let before = std::fs::read(world.home.join("unstuck.db")).unwrap();
    for line in ["serve", "run new -- true", "ls"] {
        world.fails(line, 1, "newer unstuck");
    }
    assert!(std::fs::read(world.home.join("unstuck.db")).unwrap() == before);
}

#[test]
fn a_backup_of_a_live_home_opens_as_a_home() {
    let world = World::new();
    world.write("state/config.toml", "[defaults]\nstall = \"7m\"\n");
    world.remind("busy --every 100ms", "true");
    world.ok("send busy kept");
    wait_until("some runs", || world.row("reminders", "busy")["fired"].as_u64() > Some(2));
    world.ok("backup copy");
    world.fails("backup copy", 1, "not empty");

    let in_copy = |line: &str| Outcome::of(&mut world.command(&format!("--home copy {line}")));
    assert_eq!(in_copy("inbox busy --peek").stdout, "kept\n");
    assert_eq!(world.json("--home copy remind list")[0]["name"], json!("busy"));
    assert_eq!(world.read("copy/config.toml"), world.read("state/config.toml"));
}

#[test]
fn a_long_history_is_not_loaded_or_listed_and_is_trimmed_as_runs_end() {
    let world = World::new();
    world.ok("run job --wait -- true");
    world.ok("stop");
    // Records that can't be parsed, so reading any of them would fail the command.
    let fill = "WITH RECURSIVE n(id) AS (SELECT 2 UNION ALL SELECT id + 1 FROM n WHERE id < 50000)
                INSERT INTO history SELECT n.id, session, at, 'unread' FROM n, history WHERE history.id = 1;
                UPDATE counters SET data = json_set(data, '$.run', 50000);";
    world.store().execute_batch(fill).unwrap();

    let run = world.start("job", "sleep 600");
    assert_eq!(world.row("sessions", "job")["run"]["id"], run);
    world.ok("kill job");
    assert!(world.store().query_row("SELECT count(*) FROM history", [], |row| row.get::<_, i64>(0)).unwrap() < 50_000);
}
