//! The console on a real terminal, over a real engine.

use serde_json::Value;

use crate::support::{Screen, World, is_alive, signal, wait_until};

const HANGS: &str = "echo 'Error: access denied'; (setsid sleep 600 &); sleep 600";

fn console(world: &World, line: &str) -> Screen {
    Screen::open(&world.command(line), 80, 24)
}

/// Returns the id of a run that is stuck and holds the lock `feed.db`.
fn stuck_run(world: &World) -> String {
    let run = world.start("feed-sync --stall 1s --auto-kill never --lock feed.db", HANGS);
    world.await_row("sessions", "feed-sync", |row| row["state"] == "stuck");
    run
}

/// A console with an engine of its own, which has one run.
fn embedding(world: &World, mut screen: Screen) -> (Screen, String) {
    screen.shows("engine embedded").shows("No sessions yet");
    let run = world.start("job", "sleep 600");
    screen.shows("1 live");
    assert_eq!(world.engine_pid(), screen.pid());
    (screen, run)
}

#[track_caller]
fn assert_taken_over(world: &World, console: u32, run: &str) {
    assert_ne!(world.engine_pid(), console);
    assert_eq!(world.row("sessions", "job")["run"]["id"], run);
    assert!(!world.processes_of(run).is_empty());
}

#[test]
fn x_y_typed_as_it_opens_ends_the_stuck_run_and_spares_the_healthy_one() {
    let world = World::new();
    let healthy = world.start("a-healthy-one", "sleep 600");
    let run = stuck_run(&world);
    let mut screen = console(&world, "");
    screen.press("xy").shows("✓").shows("0 stuck");
    world.assert_retired("feed-sync", &run, "terminated");
    assert_eq!(world.row("sessions", "a-healthy-one")["run"]["id"], healthy);
    assert_eq!(screen.press("q").exit_code(), 0);
    assert!(screen.is_restored());
}

#[test]
fn a_blocked_reminder_shows_its_chain_and_runs_again_after_x_y() {
    let world = World::new();
    let mut screen = Screen::open(&world.command(""), 200, 40);
    screen.shows("No sessions yet");
    world.remind("feed-sync --every 1s --stall 1s --auto-kill never --lock feed.db --max-hold 2s", HANGS);
    screen.shows("1 stuck").shows("1 lock overdue").shows("Error: access denied").shows("past maxHold");
    let run = world.row("sessions", "feed-sync")["run"]["id"].as_str().unwrap().to_owned();
    screen.shows(&format!("in a row ← behind run {run}, silent"));
    assert!(screen.written().contains("\x1b]0;1 stuck - unstuck"));
    screen.press("x").shows("any other key cancels").press("y");
    world.await_row("reminders", "feed-sync", |row| row["fired"].as_u64() > Some(1));
    world.assert_retired("feed-sync", &run, "terminated");
}

#[test]
fn u_stops_the_holder_or_only_revokes() {
    let world = World::new();
    let run = stuck_run(&world);
    let mut screen = console(&world, "");
    screen.shows("1 stuck").press("u").shows("revoke only").press("y").shows("0 stuck");
    world.assert_retired("feed-sync", &run, "terminated");

    let run = stuck_run(&world);
    screen.shows("1 stuck").press("3").shows("HOLDER").press("u").shows("revoke only").press("v").shows("No locks");
    assert_eq!(world.row("sessions", "feed-sync")["run"]["id"], run);
}

#[test]
fn y_spares_a_run_that_has_recovered_since_its_preview_opened() {
    for key in ["x", "r", "u"] {
        let world = World::new();
        let script = "until [ -e go ]; do sleep 0.1; done; while :; do echo working; sleep 0.1; done";
        let run = world.start("job --stall 3s --auto-kill never --lock db", script);
        let mut screen = console(&world, "");
        screen.shows("1 stuck").press(key).shows("any other key cancels");
        world.write("go", "");
        // Quitting waits for an action that is under way, so none can come later.
        assert_eq!(screen.shows("1 live").press("y").shows("▲ job is live again").press("q").exit_code(), 0);
        assert_eq!(world.row("sessions", "job")["run"]["id"], run, "{key}");
        assert!(world.events("run_stopping").is_empty(), "{key}");
    }
}

#[test]
fn a_archives_and_z_undoes_it() {
    let world = World::new();
    let run = stuck_run(&world);
    let mut screen = console(&world, "");
    screen.shows("1 stuck").press("ay").shows("undoes it").shows("1 archived").press("z").shows("1 cold");
    world.assert_retired("feed-sync", &run, "terminated");
}

#[test]
fn r_replaces_a_stuck_run() {
    let world = World::new();
    let run = stuck_run(&world);
    let mut screen = console(&world, "");
    screen.shows("1 stuck").press("ry").shows("✓");
    assert_eq!(world.await_end("feed-sync", &run)["outcome"], "terminated");
    world.await_row("sessions", "feed-sync", |row| row["run"]["id"].is_string() && row["run"]["id"] != run);
}

#[test]
fn a_limit_is_changed_and_a_reminder_paused_on_screen() {
    let world = World::new();
    stuck_run(&world);
    world.remind("nightly --every 9h", "true");
    let mut screen = console(&world, "");
    screen
        .shows("1 stuck")
        .press("Lstall 1h\r")
        .shows("0 stuck")
        .press("2")
        .shows("armed")
        .press("p")
        .shows("▪ paused");
    assert_eq!(world.row("reminders", "nightly")["paused"], true);
}

#[test]
fn the_log_follows_and_a_runs_control_sequences_never_reach_the_terminal() {
    let world = World::new();
    let script = r"printf '\033]52;c;eA==\007\033[31mfirst\033[0m\n'; until [ -e go ]; do sleep 0.1; done; echo second; sleep 600";
    world.start("job", script);
    let mut screen = console(&world, "");
    screen.shows("1 live").press("l").shows("following").shows("\n first");
    world.write("go", "");
    assert!(!screen.shows("\n second").written().contains("\x1b]52"));
    screen.press("c").shows("copied r1").press("q").exit_code();
    assert!(screen.written().contains("\x1b]52;c;cjE="));
}

#[test]
fn e_writes_a_snapshot_that_opens_read_only_with_no_engine() {
    let world = World::new();
    let run = stuck_run(&world);
    let mut screen = console(&world, "");
    screen.shows("1 stuck").press("e").shows("wrote").press("q").exit_code();
    let mut names =
        std::fs::read_dir(world.dir()).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let file = names.find(|name| name.starts_with("unstuck-") && name.ends_with(".json")).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&world.read(&file)).unwrap()["sessions"][0]["run"]["id"], run);

    let elsewhere = World::new();
    elsewhere.write("saved.json", world.read(&file).replace('\n', "\r\n"));
    let mut screen = console(&elsewhere, "open saved.json");
    screen.shows("feed-sync").shows("1 stuck").press("x").shows("saved snapshot");
    assert_eq!(screen.press("q").exit_code(), 0);
    assert!(!elsewhere.home.exists());
    elsewhere.write("cut.json", &world.read(&file)[..200]);
    assert_eq!(console(&elsewhere, "open cut.json").shows("cut short").exit_code(), 1);
}

#[test]
fn a_read_only_console_changes_nothing() {
    let world = World::new();
    let run = stuck_run(&world);
    let mut screen = console(&world, "--read-only");
    assert_eq!(screen.shows("1 stuck").press("xyayuyr").shows("nothing can be changed").press("yq").exit_code(), 0);
    assert_eq!(world.row("sessions", "feed-sync")["run"]["id"], run);
    world.ok("stop");
    console(&world, "--read-only").shows("feed-sync").shows("no engine");
}

#[test]
fn a_background_engine_takes_over_on_quit_and_on_a_signal() {
    for how in ["q", "TERM", "HUP"] {
        let world = World::new();
        let (mut screen, run) = embedding(&world, console(&world, ""));
        let pid = screen.pid();
        match how {
            "q" => drop(screen.press("q")),
            name => signal(pid, name),
        }
        assert_eq!(screen.shows("has taken over").exit_code(), 0, "{how}");
        assert!(screen.is_restored(), "{how}");
        assert_taken_over(&world, pid, &run);
    }
}

#[test]
fn after_a_restart_the_console_is_attached_and_has_no_engine_to_stop() {
    let world = World::new();
    let (mut screen, run) = embedding(&world, console(&world, ""));
    world.ok("restart");
    screen.shows("engine attached").press("Q").shows("no engine of its own");
    assert_taken_over(&world, screen.pid(), &run);
    world.ok("stop");
    assert_eq!(screen.until("no engine", |text| !text.contains("engine attached")).press("q").exit_code(), 0);
    assert_eq!(world.row("sources", "local")["running"], false);
}

#[test]
fn capital_q_leaves_the_runs_and_no_engine() {
    let world = World::new();
    let (mut screen, run) = embedding(&world, console(&world, ""));
    assert_eq!(screen.press("Q").exit_code(), 0);
    assert_eq!(world.row("sources", "local")["running"], false);
    assert!(!world.processes_of(&run).is_empty());
}

#[test]
fn a_hang_up_ends_the_console_even_when_no_signal_tells_it() {
    // With `setsid` the terminal is not its controlling one, so no SIGHUP is sent at all.
    for start in ["exec unstuck", "trap '' HUP; exec unstuck", "trap '' HUP; setsid -w unstuck"] {
        let world = World::new();
        let mut screen = Screen::open(world.program("sh").args(["-c", start]), 80, 24);
        screen.shows("No sessions yet");
        let run = world.start("job", "sleep 600");
        let pid = world.engine_pid();
        screen.shows("1 live").hang_up();
        wait_until("the console to exit", || !is_alive(pid));
        assert_eq!(screen.exit_code(), 0, "{start}");
        assert_taken_over(&world, pid, &run);
    }
}

#[test]
fn without_a_usable_terminal_or_settings_nothing_is_started() {
    let world = World::new();
    world.fails("", 1, "needs a terminal");
    assert_eq!(Screen::open(&world.command(""), 39, 8).shows("too small").exit_code(), 1);
    world.write(".config/unstuck/config.toml", "[console]\ntheme = 'ligt'\n");
    assert_eq!(console(&world, "").shows("did you mean \"light\"").exit_code(), 1);
    assert!(!world.home.exists());
}

#[test]
fn a_terminal_that_shrinks_gets_a_note_until_it_grows_again() {
    let world = World::new();
    console(&world, "").shows("No sessions").resize(30, 6).shows("too small").resize(100, 30).shows("No sessions");
}

#[test]
fn no_color_sends_no_colour() {
    let world = World::new();
    let mut screen = Screen::open(world.command("").env("NO_COLOR", "1"), 80, 24);
    assert!(!screen.shows("No sessions").written().contains("38;5;"));
    assert!(console(&world, "").shows("No sessions").written().contains("38;5;"));
}
