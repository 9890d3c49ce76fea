//! A keeper that is stopped, or has lost its files.

use crate::support::{World, is_alive, parent_of, pid_of, signal};

const UNTIL_TOLD: &str = "until [ -e go ]; do sleep 0.05; done";

#[test]
fn a_stopped_keeper_holds_no_lock_for_a_command_that_has_exited() {
    for has_engine in [true, false] {
        let world = World::new();
        let run = world.start("job --lock db", UNTIL_TOLD);
        signal(parent_of(pid_of(&world.row("sessions", "job")["run"])), "STOP");
        if !has_engine {
            world.ok("stop");
        }
        world.write("go", "");
        world.ok("lock db --wait-for 50s -- true");
        world.assert_retired("job", &run, "succeeded");
    }
}

#[test]
fn a_run_whose_files_are_removed_keeps_its_lock_until_its_processes_are_gone() {
    for (removed, script, is_killed) in [
        ("runs", UNTIL_TOLD.to_owned(), false),
        ("runs/r1/*", UNTIL_TOLD.to_owned(), true),
        ("runs/r1", format!("exec env -i sh -c '{UNTIL_TOLD}'"), true),
    ] {
        let world = World::new();
        let run = world.start("job --lock db", &script);
        let command = pid_of(&world.row("sessions", "job")["run"]);
        world.ok("stop");
        assert!(world.program("sh").args(["-c", &format!("rm -r state/{removed}")]).status().unwrap().success());
        world.fails("lock db --wait-for 3s -- true", 1, "is held by run r1");
        assert!(is_alive(command));
        if is_killed {
            world.ok("kill job");
            assert!(!is_alive(command));
        }
        world.write("go", "");
        world.assert_retired("job", &run, if is_killed { "terminated" } else { "lost" });
    }
}
