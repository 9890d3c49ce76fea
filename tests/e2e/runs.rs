//! Starting runs, and every way in which one ends.

use crate::support::{World, wait_until};

#[test]
fn a_kill_ends_a_descendant_that_left_the_group() {
    let world = World::new();
    let run = world.start("job --lock db", "(setsid sleep 600 &); touch ready; sleep 600");
    wait_until("both sleeps", || world.dir().join("ready").exists() && world.processes_of(&run).len() >= 2);
    world.ok("kill job");
    assert_eq!(world.processes_of(&run), [0; 0], "kill returned before the tree was gone");
    world.assert_retired("job", &run, "terminated");
}
