//! Waits that would never end: for a run that needs the waiter's lock, and for a reader that has hung.

use std::process::Stdio;

use crate::support::{World, wait_for, wait_until};

#[test]
fn a_wait_for_a_run_is_refused_wherever_that_run_gets_the_lock_from() {
    let world = World::new();
    world.ok("run stored --lock db --wait -- true");
    for inner in [
        "unstuck run stored --wait",
        "unstuck run asks --wait -- unstuck lock db -- true",
        "unstuck run middle --wait -- unstuck run inner --lock db --wait -- true",
    ] {
        for outer in ["run outer --lock db --wait --", "lock db --"] {
            let outcome = world.run(&format!("{outer} {inner}"));
            let said = format!("{}{}", outcome.stdout, outcome.stderr);
            assert!(outcome.code == Some(1) && said.contains("would deadlock"), "{outer} {inner}: {outcome:?}");
        }
    }
    world.ok("run outer --lock db --wait -- unstuck run free --lock other --wait -- unstuck lock third -- true");
}

#[test]
fn a_cycle_through_a_third_run_is_refused() {
    let world = World::new();
    let other = world.start("other --lock b", "until [ -e go ]; do sleep 0.05; done; unstuck lock a -- true");
    let parent = world.start("parent --lock a", "unstuck run child --lock b --wait -- true");
    world.await_row("locks", "b", |row| row["waiters"] == 1);
    world.write("go", "");
    assert_eq!(world.await_end("other", &other)["exit_code"], 1);
    assert_eq!(world.await_end("parent", &parent)["outcome"], "succeeded");
}

#[test]
fn a_run_that_is_no_longer_waited_for_may_wait_for_the_lock() {
    let world = World::new();
    let child = "touch started; until [ -e gave-up ]; do sleep 0.05; done; unstuck lock db -- touch got-it";
    let parent = format!(
        "unstuck run child --wait -- sh -c '{child}' & until [ -e started ]; do sleep 0.05; done; kill $!; wait; \
         unstuck ls; touch gave-up; until [ -e go ]; do sleep 0.05; done"
    );
    world.start("parent --lock db", &parent);
    world.await_row("locks", "db", |row| row["waiters"] == 1);
    world.write("go", "");
    wait_until("the child to get the lock", || world.dir().join("got-it").exists());
}

#[test]
fn a_watcher_whose_reader_has_hung_is_shown_and_exits_when_superseded() {
    let world = World::new();
    let (_unread, output) = std::io::pipe().unwrap();
    let mut command = world.command("watch lead");
    let mut watcher = command.stdout(output.try_clone().unwrap()).stderr(Stdio::from(output)).spawn().unwrap();
    world.await_row("watchers", "lead", |row| row["state"] == "armed");
    (0..3).for_each(|_| drop(world.ok(&format!("send lead {}", "x".repeat(60_000)))));
    world.await_row("watchers", "lead", |row| row["state"] == "blocked");
    assert!(world.run("check").stdout.contains("blocked"));
    assert_eq!(world.run("watch lead --check").code, Some(1));

    let successor = world.spawn("watch lead");
    assert!(wait_for("the old watcher to exit", || watcher.try_wait().unwrap()).success());
    world.await_row("watchers", "lead", |row| row["state"] == "armed" && row["backlog"] == 0);
    wait_until("the two that were not delivered", || successor.stdout().lines().count() == 2);
}
