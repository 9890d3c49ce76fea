//! Reminders: the guard, its policies, cold sessions and downtime.

use serde_json::json;

use crate::support::{World, wait_until};

#[test]
fn skips_are_counted_behind_the_blocking_run_until_it_is_killed() {
    let world = World::new();
    world.remind(
        "sync --every 200ms --stall 300ms --auto-kill never --lock feed.db --max-hold 400ms",
        "[ -e once ] && exit; touch once; sleep 600",
    );
    let blocked = world.await_row("reminders", "sync", |row| row["skip_streak"].as_u64() >= Some(3));
    assert_eq!((&blocked["blocked_by"], &blocked["fired"]), (&json!("r1"), &json!(1)));
    assert_eq!(blocked["skip_streak"], blocked["skipped_duplicates"]);
    world.await_row("locks", "feed.db", |row| row["state"] == "overdue");
    world.await_row("sessions", "sync", |row| row["reason"] == "silent");

    world.ok("kill sync");
    let free = world.await_row("reminders", "sync", |row| row["fired"].as_u64() > Some(1) && row["skip_streak"] == 0);
    assert!(free["skipped_duplicates"].as_u64() >= Some(3));
    let logs = std::fs::read_dir(world.home.join("logs"))
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    assert!(logs.collect::<String>().contains("reminder_skipped_duplicate_execution"));
    world.assert_retired("sync", "r1", "terminated");
}

#[test]
fn queue_runs_once_when_the_way_is_free() {
    let world = World::new();
    world.start("shared", "sleep 600");
    world.remind("queued --every 200ms --session shared --overlap queue", "touch ran; sleep 600");
    world.await_row("reminders", "queued", |row| row["skipped_duplicates"].as_u64() >= Some(1));
    assert_eq!(world.events("reminder_skipped_duplicate_execution")[0]["cause"], "session_busy");
    world.ok("kill shared");
    assert_eq!(world.row("sessions", "shared")["run"]["reminder"], "queued");
}

#[test]
fn replace_ends_the_run_in_its_way() {
    let world = World::new();
    world.remind("latest --every 500ms --overlap replace", "sleep 600");
    world.await_row("reminders", "latest", |row| row["fired"].as_u64() >= Some(2));
    world.assert_retired("latest", "r1", "terminated");
}

#[test]
fn downtime_is_caught_up_with_one_run_and_the_rest_is_missed() {
    let world = World::new();
    world.remind("minutely --cron '* * * * *'", "sleep 600");
    world.remind("late --every 1d --catch-up 1m", "sleep 600");
    world.remind("once --at 2999-01-01T00:00:00Z", "sleep 600");
    world.ok("stop");
    let back =
        "UPDATE reminders SET data = json_set(data, '$.next_at', strftime('%Y-%m-%dT%H:%M:00Z', 'now', '-12 hours'))";
    world.store().execute(back, []).unwrap();
    world.store().execute("UPDATE reminders SET data = json_set(data, '$.schedule.at', data ->> 'next_at') WHERE data ->> 'name' = 'once'", []).unwrap();
    assert_eq!(world.row("reminders", "late")["overdue"], true);

    world.ok("restart");
    assert!(world.await_row("reminders", "minutely", |row| row["missed"].as_u64() >= Some(720))["fired"] == 1);
    assert!(world.await_row("reminders", "late", |row| row["missed"] == 1)["fired"] == 0);
    world.await_row("reminders", "once", |row| row["fired"] == 1 && row["next_at"].is_null());
}

#[test]
fn a_held_reminder_is_overdue_until_a_retry() {
    let world = World::new();
    world.ok("run lead --wait -- sh -c 'echo \"$UNSTUCK_WOKEN_BY\" >> woken; unstuck inbox lead >> got'");
    world.ok("remind add nudge --every 300ms --session lead --when-cold hold --message 'stand up'");
    let held = world.await_row("reminders", "nudge", |row| row["missed"].as_u64() >= Some(1));
    assert_eq!((&held["overdue"], &held["fired"]), (&json!(true), &json!(0)));
    world.ok("retry lead");
    wait_until("the woken run to read its inbox", || world.read("got").starts_with("stand up\n"));
    assert_eq!(world.read("woken"), "\nnudge\n");
}

#[test]
fn wakes_stop_at_the_budget_and_stay_unseen_until_someone_looks() {
    let world = World::new();
    world.ok("run lead --wait -- true");
    world.ok("remind add nudge --every 200ms --session lead --wake-budget 2 --message hello");
    world.await_row("reminders", "nudge", |row| {
        row["overdue"] == true && row["warning"].as_str().is_some_and(|why| why.contains("budget"))
    });
    assert_eq!(world.events("session_woken").len(), 2);
    assert_eq!(world.row("sessions", "lead")["unseen"], true);
    world.ok("show lead");
    assert_eq!(world.row("sessions", "lead")["unseen"], false);
}

#[test]
fn edit_keeps_the_counters_and_run_leaves_the_reminders_command_alone() {
    let world = World::new();
    world.remind("job --every 1d", "echo scheduled >> ran");
    world.ok("run job --wait -- sh -c 'echo by-hand >> ran'");
    let fired = world.json("remind fire job");
    world.await_end("job", fired["run"].as_str().unwrap());
    assert_eq!(world.read("ran"), "by-hand\nscheduled\n");

    world.ok("remind edit job --every 2d");
    world.ok("remind pause job");
    let row = world.row("reminders", "job");
    assert_eq!((&row["fired"], &row["schedule"], &row["next_at"]), (&json!(1), &json!("every 2d"), &json!(null)));
    world.ok("remind resume job");
    assert!(world.ok("remind list").contains("armed"));
    world.fails("remind add job --every 1h -- true", 1, "already exists");
    world.ok("remind rm job");
    assert_eq!(world.json("remind list"), json!([]));
}

#[test]
fn history_is_capped_by_itself_and_prune_reports_before_it_removes() {
    let world = World::new();
    world.write("state/config.toml", "[retention]\nruns_per_session = 2\n");
    for _ in 0..4 {
        world.ok("run job --wait -- echo hello");
    }
    assert_eq!(world.json("show job")["runs"].as_array().unwrap().len(), 2);
    wait_until("the oldest log to go", || !world.home.join("runs/r1").exists());

    world.ok("send job waiting");
    assert_eq!(world.json("prune --older-than 0s")["runs"], 2);
    assert_eq!(world.ok("logs job"), "hello\n");
    assert_eq!(world.json("prune --older-than 0s --apply")["sessions"], json!([]));
    assert_eq!(world.ok("inbox job"), "waiting\n");
    assert_eq!(world.json("prune --older-than 0s --apply")["sessions"], json!(["job"]));
}

#[test]
fn logs_events_and_delivered_messages_have_automatic_limits() {
    let world = World::new();
    world.ok("run old --wait -- echo hello");
    world.ok("send old delivered");
    world.ok("inbox old");
    world.ok("send old waiting");
    world.start("busy", "echo busy; sleep 600");
    world.write("state/config.toml", "[retention]\nlog_bytes = 1\nevents = 1\ndelivered_messages = \"1ms\"\n");
    world.ok("restart");
    wait_until("the old log to go", || !world.home.join("runs/r1").exists());
    assert_eq!(world.events("run_started").iter().map(|event| event["session"].clone()).collect::<Vec<_>>(), ["busy"]);
    assert_eq!(
        world
            .store()
            .query_row("SELECT group_concat(data ->> 'text') FROM messages", [], |row| row.get::<_, String>(0))
            .unwrap(),
        "waiting"
    );
    assert_eq!(world.ok("logs busy"), "busy\n");
}

#[test]
fn a_reminders_command_keeps_its_locks_when_run_by_hand_and_replaces_no_other() {
    let world = World::new();
    world.start("holder --lock db", "sleep 600");
    world.remind("sync --every 1d --lock db --auto-kill never", "true");
    let queued = world.ok("run sync");
    assert!(queued.contains("waits for lock db") && queued.contains("ended only after a wait of 1d"), "{queued}");

    world.ok("run lead --wait -- echo agent");
    world.remind("lead --every 1d", "echo cleanup");
    world.ok("remind rm lead");
    assert_eq!(world.ok("run lead --wait"), "agent\n");
}

#[test]
fn editing_a_cron_line_keeps_its_zone_and_the_reverse() {
    let world = World::new();
    world.remind("job --cron '0 9 * * *' --tz Asia/Tokyo", "true");
    assert!(world.ok("remind edit job --cron '0 10 * * *'").contains("cron 0 10 * * * Asia/Tokyo"));
    assert!(world.ok("remind edit job --tz Europe/Berlin").contains("cron 0 10 * * * Europe/Berlin"));
    assert!(world.ok("remind edit job --at '2099-01-01 09:00'").contains("2099-01-01T08:00"));
}

#[test]
fn edit_clears_locks_watch_files_and_the_env_file() {
    let world = World::new();
    world.write("keys.env", "KEY=1\n");
    world.remind("job --every 1d --lock db --watch-file out --env-file keys.env", "true");
    let lists = || {
        let limits = &world.json("show job")["limits"];
        json!([limits["locks"], limits["watch_files"].as_array().unwrap().len(), limits["env_file"].is_string()])
    };
    world.fails("remind edit job --no-lock --lock other", 2, "cannot be used with");
    world.ok("remind edit job --no-lock");
    assert_eq!(lists(), json!([[], 1, true]));
    world.ok("remind edit job --no-watch-file --no-env-file");
    assert_eq!(lists(), json!([[], 0, false]));
    std::fs::remove_file(world.dir().join("keys.env")).unwrap();
    world.ok("run job --wait");
}
