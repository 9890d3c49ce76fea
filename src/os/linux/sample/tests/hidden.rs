//! Trees of which a part can't be seen.

use super::*;

#[test]
fn a_list_of_children_that_cannot_be_read_makes_the_tree_unknown() {
    let job = Job::start("sleep 600 & wait");
    assert!(usage::walk(&job.root, |_| None).is_none());
}

#[test]
fn a_parent_that_ends_before_its_children_are_listed_has_none() {
    let job = Job::start("sleep 600; exec tail -f /dev/null");
    let sleep = job.named("sleep").usage.id;
    let tree = usage::walk(&job.root, |parent| {
        if parent.usage.id == job.root {
            return Some(vec![sleep.pid]);
        }
        crate::os::signal(&sleep, crate::os::Signal::Kill).unwrap();
        job.named("tail");
        None
    });
    assert_eq!(tree.map(|tree| tree.len()), Some(2));
}
