//! A store that is full, damaged, newer or copied.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use crate::alerts::{alerting, await_notice};
use crate::support::server::{Response, Server};
use crate::support::{Outcome, Screen, SmallDisk, World, is_alive, wait_for, wait_until};

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_kill_works_nothing_starts_and_the_last_good_state_survives() {
    let world = World::new();
    let disk = SmallDisk::mount(&world, 4);
    let doomed = world.start("doomed --lock db", "sleep 600");
    let healthy = world.start("healthy", "sleep 600");
    disk.fill();

    world.fails("run new -- touch started", 1, "can't record");
    world.fails("lock other -- touch started", 1, "can't record");
    assert!(world.run("ls").stderr.contains("can't record"));
    Screen::open(&world.command(""), 160, 45).shows("local failed").press("6").shows("can't record");
    let kill = world.run("kill doomed");
    assert!(kill.code == Some(0) && kill.stderr.contains("not recorded"), "{kill:?}");
    assert_eq!(world.processes_of(&doomed), [0; 0]);

    disk.free();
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

fn damage(world: &World, file: &str) -> Vec<u8> {
    let mut damaged = std::fs::read(world.home.join(file)).unwrap();
    damaged[4096..].fill(0xa5);
    std::fs::write(world.home.join(file), &damaged).unwrap();
    damaged
}

fn next_token(world: &World) -> u64 {
    world.ok("lock other -- printenv UNSTUCK_LOCK_TOKEN").trim().parse().unwrap()
}

#[test]
fn a_damaged_store_is_restored_with_its_reminders_runs_locks_and_messages() {
    let world = alerting("");
    world.remind("tick --every 300ms", "echo $UNSTUCK_RUN >> starts");
    let live = world.start("live --lock db --timeout 1h", "until [ -e go ]; do sleep 0.05; done; exit 3");
    world.ok("send live waits");
    let token = next_token(&world);
    world.await_row("reminders", "tick", |row| row["fired"].as_u64() > Some(1));
    world.ok("stop");
    let fires_before = world.events("reminder_fired");
    let damaged = damage(&world, "unstuck.db");
    world.fails("ls", 1, "`unstuck restart` restores it");
    assert_eq!(world.run("doctor").code, Some(1));

    world.fails("restart", 0, "restored from its copy");
    let files = std::fs::read_dir(&world.home).unwrap().map(|file| file.unwrap().path());
    let mut kept = files.filter(|path| path.to_str().unwrap().contains(".damaged-"));
    assert!(kept.any(|path| std::fs::read(path).unwrap() == damaged));
    assert!(await_notice(&world, "store_restored", "opened")["message"].as_str().unwrap().contains("past runs"));
    assert_eq!((&world.row("locks", "db")["run"], world.ok("inbox live")), (&json!(live), "waits\n".to_owned()));
    assert_eq!(world.json("show live")["limits"]["timeout"], "1h");
    assert!(next_token(&world) > token);
    let fire = wait_for("a fire", || world.events("reminder_fired").into_iter().next());
    assert!(fires_before.iter().all(|old| old["slot"] != fire["slot"] && old["run"] != fire["run"]));
    assert!(fire["seq"].as_u64() > fires_before.last().unwrap()["seq"].as_u64());
    world.write("go", "");
    assert_eq!(world.await_end("live", &live)["exit_code"], 3);
}

#[test]
fn a_store_that_was_removed_is_restored_too() {
    let world = World::new();
    world.remind("daily --every 24h", "true");
    world.ok("stop");
    std::fs::remove_file(world.home.join("unstuck.db")).unwrap();
    assert_eq!(world.run("check").code, Some(3));
    world.fails("restart", 0, "restored from its copy");
    assert_eq!(world.row("reminders", "daily")["schedule"], "every 1d");
}

#[test]
fn a_store_whose_wal_is_damaged_does_not_go_back_in_time() {
    let world = World::new();
    world.ok("restart");
    world.ok("restart");
    let live = world.start("live --lock db", "sleep 600");
    world.crash_engine();
    let mut wal = std::fs::read(world.home.join("unstuck.db-wal")).unwrap();
    wal[200..216].iter_mut().for_each(|byte| *byte = !*byte);
    world.write("state/unstuck.db-wal", wal);
    world.fails("restart", 0, "lacks changes that its copy has");
    assert_eq!(world.row("locks", "db")["run"], live);
}

#[test]
fn after_a_backup_is_put_back_no_slot_or_token_repeats_and_live_runs_are_adopted() {
    let world = World::new();
    world.remind("tick --every 1h", "echo fired >> fires");
    world.ok("stop");
    let due = "UPDATE reminders SET data = json_set(data, '$.next_at', strftime('%Y-%m-%dT%H:%M:%SZ', 'now'))";
    world.store().execute(due, []).unwrap();
    world.ok("backup monday");
    let live = world.start("live", "sleep 600");
    world.await_row("sessions", "tick", |row| row["last_run"]["outcome"] == "succeeded");
    let token = next_token(&world);
    world.ok("stop");
    let put_back = world.program("sh").args(["-c", "rm state/unstuck.db* && cp monday/unstuck.db state"]).status();
    assert!(put_back.unwrap().success());

    world.fails("restart", 0, "is a backup of");
    assert_eq!((&world.row("reminders", "tick")["missed"], world.read("fires").as_str()), (&json!(1), "fired\n"));
    assert!(world.row("sessions", "live")["run"]["id"] == live && next_token(&world) > token);
    assert_eq!(world.run("restart").stderr, "");
}

#[test]
#[ignore = "needs root"]
fn a_restore_that_runs_out_of_room_is_finished_later() {
    for free_kibibytes in [0, 40, 120, 140, 160, 240] {
        let world = World::new();
        let disk = SmallDisk::mount(&world, 4);
        world.remind("daily --every 24h", "true");
        let token = next_token(&world);
        world.ok("stop");
        damage(&world, "unstuck.db");
        world.write("state/room", vec![0; free_kibibytes << 10]);
        disk.fill();
        std::fs::remove_file(world.home.join("room")).unwrap();
        world.run("restart");
        disk.free();
        world.ok("restart");
        assert!(!world.events("store_restored").is_empty() && next_token(&world) > token + 1, "{free_kibibytes}");
        assert!(world.row("reminders", "daily").is_object());
    }
}

#[test]
fn with_its_copy_damaged_too_live_runs_are_still_adopted_and_no_id_repeats() {
    let world = World::new();
    let live = world.start("live --stall 1h", "sleep 600");
    let token = next_token(&world);
    world.ok("stop");
    damage(&world, "unstuck.db");
    damage(&world, "unstuck.db.copy");
    world.fails("restart", 0, "no usable copy");
    world.await_row("sessions", "live", |row| row["run"]["id"] == live && row["run"]["phase"] == "active");
    assert!(world.start("new", "true") != live && next_token(&world) > token);
    world.ok("kill live");
    world.assert_retired("live", &live, "terminated");
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_verdicts_show_an_alert_goes_out_and_pings_stop() {
    let pings = Arc::new(AtomicU32::new(0));
    let counted = pings.clone();
    let switch = Server::start(move |_| {
        counted.fetch_add(1, Ordering::SeqCst);
        Response::Json(200, json!("OK"))
    });
    let world = alerting(&format!("ping = \"{}\"\nping_every = \"1s\"\n", switch.url()));
    let disk = SmallDisk::mount(&world, 8);
    world.remind("tick --every 1s", "true");
    let hung =
        world.start("hung --stall 1s --auto-kill never", "until [ -e quiet ]; do date +%N; sleep 0.1; done; sleep 600");
    wait_until("a ping", || pings.load(Ordering::SeqCst) > 0);
    disk.fill();
    await_notice(&world, "store_failing", "opened");
    world.write("quiet", "");
    world.await_row("sessions", "hung", |row| row["state"] == "stuck");
    let pinged = pings.load(Ordering::SeqCst);
    await_notice(&world, "stuck", "opened");
    world.await_row("sessions", "hung", |row| row["run"]["quiet_ms"].as_u64() > Some(6000));
    assert_eq!((pings.load(Ordering::SeqCst), world.run("check").code), (pinged, Some(2)));

    disk.free();
    wait_until("pings again", || pings.load(Ordering::SeqCst) > pinged);
    wait_until("the verdict's event", || world.events("run_stuck").iter().any(|event| event["run"] == hung));
    await_notice(&world, "store_failing", "recovered");
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_ls_and_kill_work_with_no_engine() {
    for is_crash in [false, true] {
        let world = World::new();
        let disk = SmallDisk::mount(&world, 4);
        let run = world.start("filler --lock db", "sleep 600");
        if is_crash {
            world.crash_engine();
            std::fs::remove_file(world.home.join("unstuck.db-shm")).unwrap();
        } else {
            world.ok("stop");
        }
        disk.fill();
        assert_eq!(world.row("sessions", "filler")["run"]["id"], run);
        world.fails("kill filler", 0, "not recorded yet");
        assert_eq!(world.processes_of(&run), [0; 0]);
        assert_eq!(world.row("sessions", "filler")["state"], "cold");
        disk.free();
        world.ok("restart");
        world.assert_retired("filler", &run, "terminated");
    }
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
