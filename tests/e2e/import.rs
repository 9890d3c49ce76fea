//! `remind import`.

use crate::support::{Outcome, World, wait_until};

const CRONTAB: &str = "\
# m h dom mon dow command
MAILTO=ops@example.org
GREETING = 'good morning'
CRON_TZ=Europe/Berlin
30 2 * * * echo \"$GREETING\" 100\\% >said
@reboot start-things
";

#[test]
fn a_dry_run_says_all_and_changes_nothing() {
    let world = World::new();
    world.write("jobs", CRONTAB);
    let said = world.ok("remind import jobs --dry-run --read-only");
    for words in ["cron 30 2 * * * Europe/Berlin", "line 5: 30 2 * * * echo", "line 2: MAILTO", "line 6: @reboot"] {
        assert!(said.contains(words), "{words}: {said}");
    }
    assert!(!said.contains("good morning"));
    world.fails("remind import jobs --read-only", 1, "--read-only");
    assert!(!world.home.exists());
}

#[test]
fn jobs_arrive_paused_run_as_under_cron_and_are_imported_once() {
    let world = World::new();
    world.write("jobs", CRONTAB);
    world.stand_in("crontab", "[ \"$1\" = -l ] && cat jobs");
    let name = world.json("remind import")["reminders"][0]["name"].as_str().unwrap().to_owned();
    assert_eq!(world.row("reminders", &name)["paused"], true);
    let limits = &world.json(&format!("show {name}"))["limits"];
    assert_eq!([&limits["auto_kill"], &limits["timeout"]], ["never"; 2]);

    world.ok(&format!("remind resume {name}"));
    world.ok(&format!("remind fire {name}"));
    wait_until("the job's output", || world.read("said") == "good morning 100%\n");

    let again = Outcome::of(world.program("sh").args(["-c", "unstuck remind import - <jobs"]));
    assert!(again.code == Some(0) && again.stdout.contains("already there"), "{again:?}");
    let reminders = &world.snapshot()["reminders"];
    assert!(reminders.as_array().unwrap().len() == 1 && reminders[0]["paused"] == false);
}

#[test]
fn a_wrong_line_is_named_and_the_rest_is_imported() {
    let world = World::new();
    world.write("jobs", "61 * * * * wrong\n@daily right\n");
    world.fails("remind import jobs", 1, "line 1: \"61 * * * *\"");
    assert!(world.snapshot()["reminders"][0]["name"].as_str().unwrap().starts_with("right-"));
    world.fails("remind import missing", 1, "can't read missing");
    world.stand_in("crontab", "echo no crontab for ops >&2; exit 1");
    world.fails("remind import", 1, "no crontab for ops");
}
