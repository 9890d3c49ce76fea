//! `check`, `/metrics` and the systemd unit.

use crate::support::{Outcome, World, is_alive, wait_until};

#[track_caller]
fn assert_check(world: &World, code: i32, words: &str) {
    let outcome = world.run("check");
    let first = outcome.stdout.lines().next().unwrap_or_default();
    assert!(outcome.code == Some(code) && first.contains(words) && first.matches('|').count() == 1, "{outcome:?}");
}

#[track_caller]
fn assert_passes(world: &World, script: &str) {
    let outcome = Outcome::of(world.program("sh").args(["-c", script]));
    assert_eq!(outcome.code, Some(0), "{script}: {outcome:#?}");
}

#[test]
fn check_follows_the_worst_finding() {
    let world = World::new();
    std::fs::create_dir(&world.home).unwrap();
    assert_check(&world, 0, "UNSTUCK OK - nothing is stuck | live=0 stuck=0");
    assert_eq!(world.home.read_dir().unwrap().count(), 0);

    world.remind("flaky --every 1h", "exit 7");
    world.ok("remind fire flaky");
    world.await_row("reminders", "flaky", |row| row["failure_streak"] == 1);
    assert_check(&world, 1, "WARNING - reminder flaky had 1 unsuccessful run");

    world.start("a|b --stall 300ms --auto-kill never", "sleep 600");
    world.await_row("sessions", "a|b", |row| row["state"] == "stuck");
    assert_check(&world, 2, "CRITICAL - session a/b is stuck");

    world.ok("kill a|b");
    world.ok("stop");
    assert_check(&world, 2, "no engine is running, so 1 reminder can't fire");
    assert!(!world.home.join("unstuck.sock").exists());
}

#[test]
fn check_warns_of_a_skipped_one_off_until_it_is_fired() {
    let world = World::new();
    world.start("busy", "sleep 600");
    wait_until("the reminder to be added before its time", || {
        let at = (chrono::Utc::now() + chrono::TimeDelta::seconds(1)).to_rfc3339();
        world.run(&format!("remind add once --at {at} --session busy -- true")).code == Some(0)
    });
    world.await_row("reminders", "once", |row| row["skip_streak"] == 1);
    world.ok("kill busy");
    assert_check(&world, 1, "reminder once skipped its only fire");
    world.ok("remind fire once");
    assert_check(&world, 0, "UNSTUCK OK");
}

#[test]
fn check_sees_a_config_that_no_engine_has_read() {
    let world = World::new();
    world.write("state/config.toml", "[alerts]\nrepeet = \"1h\"\n");
    assert_check(&world, 1, "did you mean \"repeat\"?");
    world.write("state/config.toml", "[[reminder]]\nname = \"job\"\nevery = \"1h\"\ncommand = \"true\"\n");
    assert_check(&world, 2, "no engine is running");
}

#[test]
fn check_says_unknown_for_bad_usage_and_an_unreadable_store() {
    let world = World::new();
    world.fails("check --nonsense", 3, "--nonsense");
    world.fails("--on local check --nonsense", 3, "--nonsense");
    world.fails("--on check ls --nonsense", 2, "--nonsense");
    world.write("state/unstuck.db", "this is not a database, though it is long enough to have a header");
    assert_check(&world, 3, "UNKNOWN");
}

fn metrics_of_a_stuck_reminder(world: &World) -> String {
    world.remind("'a \"b\"' --every 200ms --stall 300ms --auto-kill never --lock db", "sleep 600");
    world.await_row("sessions", "a \"b\"", |row| row["state"] == "stuck");
    world.await_row("reminders", "a \"b\"", |row| row["skip_streak"] != 0);
    let (status, page) = world.http("GET /metrics", "", "");
    assert_eq!(status, 200);
    page.as_str().unwrap().to_owned()
}

#[test]
fn metrics_show_what_is_stuck_and_what_it_blocks() {
    let page = metrics_of_a_stuck_reminder(&World::new());
    for series in [
        r#"unstuck_sessions{source="local",state="stuck"} "#,
        r#"unstuck_stuck_sessions{source="local",reason="silent"} "#,
        r#"unstuck_reminder_skipped_total{source="local",reminder="a \"b\""} "#,
        r#"unstuck_lock_age_seconds{source="local",lock="db"} "#,
        r#"unstuck_source_up{source="local",kind="local"} "#,
    ] {
        let value = page.lines().find_map(|line| line.strip_prefix(series)?.parse::<f64>().ok());
        assert!(value > Some(0.0), "{series}: {page}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn prometheus_finds_no_fault_in_the_metrics_or_the_rules() {
    let world = World::new();
    world.write("page", metrics_of_a_stuck_reminder(&world));
    world.write("rules.yml", include_str!("../../assets/prometheus/unstuck.rules.yml"));
    assert_passes(&world, "promtool check metrics <page && promtool check rules rules.yml");
}

#[test]
fn the_installed_unit_takes_over_and_ends_the_reboot_notice() {
    let world = World::new();
    let warns_of_reboot =
        |name: &str| world.run(&format!("remind add {name} --every 1h -- true")).stderr.contains("reboot");
    assert!(warns_of_reboot("before"));
    let run = world.start("job", "sleep 600");
    let first_engine = world.engine_pid();

    world.stand_in("loginctl", "echo \"loginctl $*\" >>calls");
    world.stand_in("systemctl", "echo Failed to connect to bus >&2; exit 1");
    world.fails("service install --user", 1, "Failed to connect to bus");
    assert!(warns_of_reboot("meanwhile"));

    let start = "$(sed -n s/^ExecStart=//p .config/systemd/user/$3) >/dev/null 2>&1 &";
    world.stand_in("systemctl", &format!("echo \"$*\" >>calls; if [ ${{2#re}} = start ]; then eval exec {start} fi"));
    world.ok("service install --user");
    let name = world.json("service print --user")["name"].as_str().unwrap().to_owned();
    let calls = format!("--user daemon-reload\n--user enable {name}\nloginctl --no-ask-password enable-linger ops\n");
    assert_eq!(world.read("calls"), format!("{calls}--user restart {name}\n"));
    assert!(world.read(&format!(".config/systemd/user/{name}")).contains("\nKillMode=process\n"));

    wait_until("the first engine to stop", || !is_alive(first_engine));
    world.await_row("sources", "local", |row| row["running"] == true);
    assert_eq!(world.row("sessions", "job")["run"]["id"], *run);
    assert!(!warns_of_reboot("after"));

    world.ok("restart");
    assert_eq!(world.read("calls").matches("--user restart").count(), 2);

    world.ok("stop");
    world.remind("later --every 1h", "true");
    assert_eq!(world.read("calls").matches("--user start").count(), 1);
    world.ok("stop");
    world.stand_in("systemctl", "echo Access denied >&2; exit 1");
    assert!(world.run("remind fire later").stderr.contains("Access denied; starting an engine outside the service"));
}

#[test]
fn the_unit_carries_the_variables_that_matter_and_names_the_secret_ones() {
    let world = World::new();
    let variables =
        [("HTTPS_PROXY", "http://proxy:3128"), ("HERMES_HOME", "/srv/h"), ("http_proxy", "http://me:hush@proxy")];
    let outcome = Outcome::of(world.command("service print").envs(variables).env("OPENCLAW_GATEWAY_TOKEN", "hush"));
    assert!(
        outcome.stdout.contains("=HTTPS_PROXY=http://proxy:3128\n") && outcome.stdout.contains("=HERMES_HOME=/srv/h\n")
    );
    assert!(outcome.stderr.contains("http_proxy, OPENCLAW_GATEWAY_TOKEN") && !format!("{outcome:?}").contains("hush"));
}

#[test]
fn check_warns_of_a_missing_theme() {
    let world = World::new();
    world.write("state/config.toml", "[console]\ntheme = 'gone.toml'");
    assert_check(&world, 1, "gone.toml");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_finds_no_fault_in_the_unit() {
    let mut world = World::new();
    world.home = world.dir().join("50% \"odd\" $home");
    let unit = world.ok("service print");
    assert!(unit.contains(r#"/50%% \"odd\" $$home" serve --take-over"#), "{unit}");
    world.write("unstuck.service", unit);
    assert_passes(&world, "systemd-analyze verify ./unstuck.service 2>said && ! grep unstuck.service said");
}

#[test]
fn check_is_unknown_for_a_home_that_was_named_and_is_not_there() {
    let world = World::new();
    world.write("a-file", "");
    for line in ["check", "--home mistyped check", "--home a-file check"] {
        let outcome = world.run(line);
        assert!(outcome.code == Some(3) && outcome.stdout.contains("can't look at the home"), "{outcome:?}");
    }
    assert_eq!(Outcome::of(world.command("check").env_remove("UNSTUCK_HOME")).code, Some(0));
}
