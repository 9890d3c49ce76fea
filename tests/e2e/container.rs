//! The engine as pid 1 of a container.

use crate::support::{BINARY, Outcome, Spawned, World, is_alive, signal, wait_for, wait_until};

/// The flags that give a command a pid namespace of its own here, if any do.
fn namespace(world: &World) -> Option<Vec<&'static str>> {
    let plain = vec!["--pid", "--mount-proc", "--kill-child"];
    let as_anyone = [&plain[..], &["--map-root-user"]].concat();
    let works = |flags: &Vec<&str>| {
        world.program("unshare").args(flags).arg("true").output().is_ok_and(|ran| ran.status.success())
    };
    [plain, as_anyone].into_iter().find(works)
}

fn children(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("children"))).collect();
    lists.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

fn descendants(pid: u32) -> Vec<u32> {
    children(pid).into_iter().flat_map(|child| descendants(child).into_iter().chain([child])).collect()
}

#[test]
#[ignore = "needs root, or unprivileged user namespaces"]
fn as_pid_one_it_reaps_orphans_keeps_exit_codes_and_stops_on_term() {
    let world = World::new();
    let flags = namespace(&world).expect("unshare must be able to make a pid namespace");
    // A run's orphans go to its keeper. These come from outside any run, as those of `docker exec` do.
    let orphans = "for i in $(seq 500); do sh -c 'sleep 0.1 &'; done";
    world.write(
        "entrypoint",
        format!("(until [ -e go ]; do sleep 0.1; done; {orphans}; touch over) &\nexec \"$1\" serve\n"),
    );
    let mut container = Spawned::start(world.program("unshare").args(flags).args(["sh", "entrypoint", BINARY]));
    wait_until("the engine", || container.stderr().contains("serving"));
    let init = wait_for("pid 1", || children(container.pid()).pop());

    world.write("go", "");
    let waited = Outcome::of(world.command("run job --wait -- sh -c").arg(format!("{orphans}; exit 7")));
    assert_eq!(waited.code, Some(7), "{waited:#?}");
    assert_eq!(world.row("sessions", "job")["last_run"]["exit_code"], 7);
    wait_until("the last orphan to start", || world.dir().join("over").exists());
    wait_until(
        "the engine alone to be left, with no zombie",
        || matches!(descendants(init)[..], [only] if is_alive(only)),
    );

    signal(init, "TERM");
    assert_eq!(container.wait(), Some(0), "{}", container.stderr());
    assert!(!world.home.join("unstuck.sock").exists(), "the engine did not stop in good order");
}
