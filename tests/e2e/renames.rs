//! What was begun under a session's old name carries on under its new one.

use crate::support::{Screen, World, wait_until};

#[test]
fn following_a_sessions_events_lasts_through_renames_until_it_is_deleted() {
    let world = World::new();
    world.ok("run 'Daily Report' --wait -- true");
    let mut follower = world.spawn("events daily-report -f");
    wait_until("its past", || follower.stdout().contains("r1 succeeded"));
    world.ok("rename 'Daily Report' second");
    world.ok("run 'Daily Report' --wait -- true");
    world.ok("restart");
    world.ok("rename second third");
    world.ok("run third --wait");
    world.ok("delete third");
    assert_eq!(follower.wait(), Some(0), "{}", follower.stderr());
    let printed = follower.stdout();
    assert!(printed.contains("third: r3 succeeded") && printed.contains("deleted third"), "{printed}");
    assert!(!printed.contains("r2 ") && printed.matches("r1 succeeded").count() == 1, "{printed}");
}

#[test]
fn a_kill_that_is_confirmed_after_a_rename_ends_the_run_that_was_shown() {
    let world = World::new();
    let run = world.start("job", "sleep 600");
    let mut screen = Screen::open(&world.command(""), 80, 24);
    screen.shows("1 live").press("x").shows("Terminate run r1");
    world.ok("rename job renamed");
    screen.confirms("y", "0 live");
    world.assert_retired("renamed", &run, "terminated");
}
