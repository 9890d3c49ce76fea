//! Locks whose holder is gone or has changed: nobody else is signalled, and there are never two holders.

use serde_json::json;

use crate::support::{Screen, Spawned, World, is_alive, signal};

#[track_caller]
fn hold(world: &World, lock: &str) -> Spawned {
    let holder = world.spawn(&format!("lock {lock} -- sleep 600"));
    world.await_row("locks", lock, |row| row["pid"] == holder.pid());
    holder
}

#[test]
fn a_lock_that_names_a_reused_pid_is_freed_and_the_new_process_gets_no_signal() {
    // The second was being stopped when its engine went, so the next engine takes that up.
    for was_being_stopped in ["false", "true"] {
        let world = World::new();
        let holder = hold(&world, "db");
        world.ok("stop");
        drop(holder);
        let bystander = Spawned::start(world.program("sleep").arg("600"));
        let reuse = "UPDATE leases SET data =
                     json_set(data, '$.holder.process.pid', ?1, '$.holder.process.start', 1, '$.stopping', json(?2))";
        assert_eq!(world.store().execute(reuse, (bystander.pid(), was_being_stopped)), Ok(1));

        let unlocks = || ["unlock db", "unlock db --force"].map(|line| world.fails(line, 1, "no held lock"));
        unlocks();
        world.ok("restart");
        world.await_row("locks", "db", |row| row.is_null());
        unlocks();
        assert_eq!(world.events("lock_released")[0]["message"], "lock db is free: its process is gone");
        world.ok("lock db -- true");
        assert!(is_alive(bystander.pid()));
    }
}

#[test]
fn an_openclaw_lock_that_names_a_reused_pid_is_removed_and_the_new_process_gets_no_signal() {
    const FILE: &str = "claw/agents/main/sessions/old.jsonl.lock";
    let world = World::new();
    let bystander = Spawned::start(world.program("sleep").arg("600"));
    world.write("claw/openclaw.json", "{}");
    world.write("claw/agents/main/sessions/sessions.json", "{}");
    for flag in ["", "--force"] {
        let holder = json!({ "pid": bystander.pid(), "starttime": 1, "createdAt": "2026-01-01T00:00:00Z" });
        world.write(FILE, holder.to_string());
        assert_eq!(world.json("--source openclaw=claw locks")[0]["state"], "orphaned");
        world.ok(&format!("--source openclaw=claw unlock main/old.jsonl.lock {flag}"));
        assert!(!world.dir().join(FILE).exists() && is_alive(bystander.pid()));
    }
}

#[test]
fn sixteen_contenders_for_a_stale_lock_never_overlap_though_one_is_paused() {
    let world = World::new();
    let section = "lock db -- sh -c 'mkdir inside || exit 9; echo $UNSTUCK_LOCK_TOKEN >> tokens; rmdir inside'";
    let holder = hold(&world, "db");
    let paused = world.spawn(section);
    world.await_row("locks", "db", |row| row["waiters"] == 1);
    signal(paused.pid(), "STOP");
    world.crash_engine();
    drop(holder);

    let others: Vec<_> = (0..15).map(|_| world.spawn(section)).collect();
    world.await_row("locks", "db", |row| row["pid"] == paused.pid() && row["waiters"] == 15);
    assert_eq!(world.read("tokens"), "");
    signal(paused.pid(), "CONT");
    for mut contender in others.into_iter().chain([paused]) {
        assert_eq!(contender.wait(), Some(0), "{}", contender.stderr());
    }
    assert_eq!(world.read("tokens"), (2..=17).map(|token| format!("{token}\n")).collect::<String>());
}

#[test]
fn an_unlock_that_is_confirmed_after_the_holder_changed_is_refused() {
    for key in ["y", "v"] {
        let world = World::new();
        let shown = hold(&world, "db");
        let mut screen = Screen::open(&world.command(""), 120, 30);
        screen.shows("Locks").press("3").shows(&format!("pid {}", shown.pid())).press("u").shows("revoke only");
        drop(shown);
        let next = hold(&world, "db");
        screen.confirms(key, "its token is 2, not 1");
        world.fails("unlock db --force --token 1", 1, "new holder");
        assert!(is_alive(next.pid()) && world.row("locks", "db")["token"] == 2);
    }
}
