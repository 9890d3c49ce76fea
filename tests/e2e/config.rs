//! `config.toml` under a running engine.

use crate::support::{World, wait_until};

const FILE: &str = ".config/unstuck/config.toml";

fn ticking(name: &str) -> String {
    format!("[[reminder]]\nname = \"{name}\"\nevery = \"300ms\"\ncommand = \"true\"\n")
}

fn fired(world: &World, name: &str) -> u64 {
    world.row("reminders", name)["fired"].as_u64().unwrap_or(0)
}

fn await_another_fire(world: &World, name: &str) {
    let before = fired(world, name);
    wait_until("another fire", || fired(world, name) > before);
}

fn await_warning(world: &World, words: &str) {
    world.await_row("sources", "local", |row| row["warnings"].to_string().contains(words));
}

#[test]
fn edits_apply_without_a_restart_and_keep_the_counters() {
    let world = World::new();
    world.ok("restart");
    let engine = world.engine_pid();
    world.write(FILE, ticking("first") + &ticking("second"));
    await_another_fire(&world, "first");

    let edited = format!("\u{feff}{}", ticking("first").replace("300ms", "1h").replace('\n', "\r\n"));
    world.write(FILE, edited.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    world.await_row("reminders", "first", |row| row["schedule"] == "every 1h");
    assert!(fired(&world, "first") > 0 && world.row("reminders", "second").is_null());
    assert_eq!(world.engine_pid(), engine);
}

#[test]
fn bad_reminders_are_named_and_the_good_ones_run() {
    let world = World::new();
    let good: String = (0..10).map(|n| ticking(&format!("good{n}")).replace("300ms", "2s")).collect();
    let nameless = "[[reminder]]\nevery = \"1s\"\ncommand = \"true\"\n";
    let never = "[[reminder]]\nname = \"never\"\ncron = \"0 0 31 2 *\"\ncommand = \"true\"\n";
    world.write(FILE, format!("{nameless}{never}{good}"));
    let said = world.run("restart").stderr;
    assert!(said.contains("line 1: a reminder is set aside") && said.contains("line 6: reminder \"never\""), "{said}");
    for n in 0..10 {
        world.await_row("reminders", &format!("good{n}"), |row| row["fired"] != 0);
    }
    assert_eq!(world.snapshot()["reminders"].as_array().unwrap().len(), 10);
}

#[test]
fn a_slip_or_a_broken_file_stops_no_reminder_even_across_a_restart() {
    let world = World::new();
    world.write(FILE, ticking("job"));
    world.ok("restart");
    await_another_fire(&world, "job");

    world.write(FILE, ticking("job") + "stal = \"5m\"\n");
    await_warning(&world, "did you mean");
    await_another_fire(&world, "job");

    world.write(FILE, ticking("job") + &ticking("added"));
    await_another_fire(&world, "added");
    world.write(FILE, "[[reminder\n");
    await_warning(&world, "the last good config stays in force");
    world.crash_engine();
    world.ok("restart");
    await_warning(&world, "the last good config stays in force");
    await_another_fire(&world, "added");
}

#[test]
fn a_declared_command_gets_a_minimal_environment() {
    let world = World::new();
    let job = ticking("job").replace("true", "env >draft && mv draft seen");
    world.write(FILE, job + "env = { TOKEN = \"hush\" }\n");
    world.ok("restart");
    wait_until("the job's environment", || !world.read("seen").is_empty());
    let seen = world.read("seen");
    assert!(seen.contains("TOKEN=hush\n") && !seen.contains("TERM="), "{seen}");
    assert!(!(world.ok("export") + &world.ok("show job --json")).contains("hush"));
}

#[test]
fn with_no_engine_show_gives_the_limits_of_the_config() {
    let world = World::new();
    world.write("state/config.toml", "[defaults]\nstall = \"7m\"\n");
    world.ok("run job --wait -- true");
    world.ok("stop");
    assert_eq!(world.json("show job")["limits"]["stall"], "7m");
}

#[test]
fn a_wake_budget_is_removed_by_a_flag_or_with_its_key() {
    let world = World::new();
    let budget = || {
        let sql = "SELECT data ->> 'wake_budget' FROM sessions WHERE data ->> 'name' = 'lead'";
        world.store().query_row(sql, [], |row| row.get::<_, Option<u32>>(0)).unwrap()
    };
    world.ok("run lead --wake-budget 0 --wait -- true");
    world.ok("remind add nudge --every 200ms --session lead");
    world.await_row("reminders", "nudge", |row| row["overdue"] == true);
    world.ok("remind edit nudge --no-wake-budget");
    world.await_row("reminders", "nudge", |row| row["fired"].as_u64() > Some(0));
    world.ok("remind rm nudge");
    world.await_row("sessions", "lead", |row| row["run"].is_null());
    world.ok("run lead --wake-budget 2 --wait");
    assert_eq!(budget(), Some(2));
    world.ok("run lead --no-wake-budget --wait");
    assert_eq!(budget(), None);

    for (key, expected) in [("wake_budget = 3", Some(3)), ("", None)] {
        world
            .write("state/config.toml", format!("[[reminder]]\nname = 'daily'\nevery = '1d'\nsession = 'lead'\n{key}"));
        wait_until("the budget to change", || budget() == expected);
    }
}
