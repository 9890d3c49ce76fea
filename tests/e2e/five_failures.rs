//! The five failures that the product exists to end, a test for each.

use serde_json::json;

use crate::support::{World, is_alive, wait_until};

#[test]
fn a_silent_run_does_not_block_its_reminder_for_ever() {
    let world = World::new();
    let hangs_once =
        "[ -e hung ] && exec touch recovered; touch hung; echo 'Error: access denied'; (setsid sleep 600 &); sleep 600";
    world.remind("feed-sync --every 300ms --stall 1s --auto-kill 1s --lock feed.db", hangs_once);

    wait_until("a later fire to run", || world.dir().join("recovered").exists());
    let skips = world.events("reminder_skipped_duplicate_execution");
    assert!(skips.iter().any(|skip| skip["run"] == "r1" && skip["cause"] == "guard_held"), "{skips:#?}");
    let verdict = &world.events("run_stopping")[0];
    assert_eq!(
        (&verdict["run"], &verdict["cause"], &verdict["actor"]),
        (&json!("r1"), &json!("silent"), &json!("engine"))
    );
    world.assert_retired("feed-sync", "r1", "timed_out");
}

#[test]
fn reminders_wake_a_cold_session_and_never_fire_in_an_archived_one() {
    let world = World::new();
    let parked = world.start("parked", "echo ran >> parked.log; sleep 600");
    wait_until("its first run", || !world.read("parked.log").is_empty());
    world.ok("remind add nudge --every 200ms --session parked --message hello");
    world.ok("archive parked");
    let fired = world.row("reminders", "nudge")["fired"].clone();

    let first = world.start("cold", "echo \"$UNSTUCK_MESSAGE\" >> cold.log");
    world.await_end("cold", &first);
    world.ok("remind add wake --every 200ms --session cold --message 'time to work'");
    // The cold session's fires are the clock by which the archived one's would have come.
    wait_until("three wakes", || world.read("cold.log").matches("time to work").count() >= 3);

    assert_eq!(world.row("sessions", "cold")["unseen"], true);
    assert_eq!(world.row("reminders", "nudge")["fired"], fired);
    assert_eq!(world.read("parked.log"), "ran\n");
    world.assert_retired("parked", &parked, "terminated");
}

#[test]
fn an_aborted_run_frees_its_lock_though_its_process_lives_on() {
    let world = World::new();
    world.ok("restart");
    let gateway = std::process::id();
    let register =
        |session| world.post("/v1/runs/register", &json!({ "session": session, "pid": gateway }))["run"].clone();
    let aborted = register("chat 1");
    let next = register("chat 2");
    let first = world.post("/v1/locks/acquire", &json!({ "lock": "transcript", "run": aborted }));

    world.post(&format!("/v1/runs/{}/end", aborted.as_str().unwrap()), &json!({ "failed": true, "why": "aborted" }));
    let second = world.post("/v1/locks/acquire", &json!({ "lock": "transcript", "run": next, "wait_for": "0s" }));
    assert!(second["token"].as_u64() > first["token"].as_u64());
    world.assert_retired("chat 1", aborted.as_str().unwrap(), "failed");
}

#[test]
fn a_duplicate_watcher_is_retired_and_the_live_one_follows_a_rename() {
    let world = World::new();
    let mut orphan = world.spawn("watch bob");
    world.await_row("watchers", "bob", |row| row["pid"] == orphan.pid());
    let live = world.spawn("watch bob");
    assert_eq!(orphan.wait(), Some(0));
    assert!(
        orphan.stderr().contains(&format!("a newer watcher, pid {}, took over", live.pid())),
        "{}",
        orphan.stderr()
    );

    world.ok("send bob one");
    world.ok("rename bob robert");
    world.ok("send robert two");
    wait_until("both messages", || live.stdout() == "one\ntwo\n");
    assert_eq!(orphan.stdout(), "");
    assert!(is_alive(live.pid()));
}

#[test]
fn retention_keeps_all_that_belongs_to_a_running_job_whatever_its_name() {
    let world = World::new();
    let second_run_hangs = "echo \"output of $UNSTUCK_RUN\"; [ -e \"ran $UNSTUCK_SESSION\" ] && exec sleep 600; touch \"ran $UNSTUCK_SESSION\"";
    let jobs = [
        ("'Daily Report'", "Daily Report"),
        ("日报", "日报"),
        ("team:nightly", "team:nightly"),
        ("monitor --session ops", "ops"),
    ];
    for (reminder, _) in jobs {
        world.remind(&format!("{reminder} --every 200ms"), second_run_hangs);
    }
    let idle = world.start("daily-report", "true");
    world.await_end("daily-report", &idle);
    for (_, session) in jobs {
        world.await_row("sessions", session, |row| row["last_run"].is_object() && row["run"]["phase"] == "active");
    }

    let pruned = world.json("prune --older-than 0s --apply");
    assert_eq!((&pruned["sessions"], &pruned["runs"]), (&json!(["daily-report"]), &json!(1)));
    for (_, session) in jobs {
        let first = world.json(&format!("show '{session}'"))["runs"][0]["id"].as_str().unwrap().to_owned();
        assert_eq!(world.ok(&format!("logs '{session}' --run {first}")), format!("output of {first}\n"));
        assert!(world.events("run_ended").iter().any(|event| event["run"] == first));
    }
}
