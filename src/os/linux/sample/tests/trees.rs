//! Which processes are found, and what they use and hold.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::*;
use crate::model::{BootId, Millis};

fn assert_parents_come_first(tree: &[ProcessUsage]) {
    let mut seen = HashSet::from([tree[0].id.pid]);
    for process in &tree[1..] {
        assert!(seen.contains(&process.parent) && seen.insert(process.id.pid), "{tree:#?}");
    }
}

#[test]
fn a_tree_is_listed_from_its_root_down() {
    let job = Job::start("(sleep 600 & wait) & wait");
    let sleep = job.named("sleep");
    let tree = tree_usage(&job.root).unwrap();
    let ids: Vec<_> = tree.iter().map(|process| process.id.clone()).collect();
    assert_eq!((ids.len(), &ids[0], &ids[2]), (3, &job.root, &sleep.usage.id));
    assert_parents_come_first(&tree);
    assert_eq!(sleep.argv, ["sleep", "600"]);
    assert_eq!(sleep.cwd, job.folder.path().canonicalize().ok());
    let scanned: Vec<_> = usage::scanned_tree(&job.root).unwrap().into_iter().map(|stat| stat.usage.id).collect();
    assert_eq!(scanned, ids);
}

#[test]
fn the_child_of_another_thread_is_found() {
    let job = Job::start("sleep 600");
    let own = identify(std::process::id()).unwrap();
    // The kernel's lists can skip a child while other tests' children end.
    until("the child", || {
        let tree = tree_usage(&own).unwrap_or_default();
        tree.iter().any(|process| process.id == job.root).then_some(()).ok_or_else(|| format!("{tree:?}"))
    });
}

#[test]
fn only_the_very_process_is_sampled() {
    let job = Job::start("sleep 600");
    let root = job.root.clone();
    let successor = ProcessId { start: root.start + 1, ..root.clone() };
    let earlier_boot = ProcessId { boot: BootId("other".into()), ..root.clone() };
    let other_namespace = ProcessId { namespace: Some(1), ..root.clone() };
    let is_unknown = |id| tree_usage(id).is_none() && tree_details(id).is_none() && proportional_memory(id).is_none();
    assert!([&successor, &earlier_boot, &other_namespace].into_iter().all(is_unknown));
    assert!(tree_usage(&ProcessId { namespace: None, ..root.clone() }).is_some());
    drop(job);
    assert!(is_unknown(&root));
}

#[test]
fn a_name_may_hold_spaces_and_brackets() {
    let job = Job::start("printf 'a) R 1 (b' > /proc/$$/comm; sleep 600 & wait");
    job.expect_wait("a) R 1 (b", "a child");
    assert_eq!(job.named("a) R 1 (b").usage.parent, std::process::id());
}

#[test]
fn cpu_time_is_counted_for_a_process_and_for_the_children_it_reaped() {
    let job = Job::start("while :; do (for i in {1..9999}; do :; done); for i in {1..9999}; do :; done; done");
    job.find("CPU time", |ProcessDetails { usage, .. }| {
        usage.id == job.root && usage.cpu > Millis(0) && usage.children_cpu > Millis(0) && usage.children_faults > 0
    });
}

#[test]
fn shared_pages_are_divided_among_forked_workers() {
    const HELD_BYTES: u64 = 16 << 20;
    let job = Job::start(&format!("printf -v held %{HELD_BYTES}s; for i in 1 2 3; do (sleep 600; :) & done; wait"));
    job.expect_wait("bash", "a child");
    until("four shells that share the text", || {
        let shells: Vec<_> =
            tree_usage(&job.root).unwrap().into_iter().filter(|process| process.name == "bash").collect();
        let resident: u64 = shells.iter().map(|shell| shell.memory_bytes).sum();
        let divided: u64 = shells.iter().filter_map(|shell| proportional_memory(&shell.id)).sum();
        let is_divided = shells.len() == 4 && divided >= HELD_BYTES && divided < resident / 2;
        is_divided.then_some(()).ok_or_else(|| format!("{divided} of {resident}"))
    });
}

#[test]
fn only_regular_files_open_for_writing_are_listed() {
    let job = Job::start(
        "touch in; mkfifo fifo; exec 3<in 4>>'out put' 5<>fifo 6>/dev/zero 7>gone; echo kept >&7; rm gone; exec sleep 600",
    );
    let sleep = job.named("sleep");
    let names: Vec<_> = sleep.files.iter().map(|file| (file.descriptor, file.path.file_name().unwrap())).collect();
    assert_eq!(names, [(4, "out put".as_ref()), (7, "gone (deleted)".as_ref())]);
    assert_eq!(std::fs::read_to_string(&sleep.files[1].handle).unwrap(), "kept\n");
    assert_eq!(sleep.io.map(|io| (io.written, io.write_calls)), Some((5, 1)));
    assert!(!sleep.has_piped_input && !sleep.has_event_fd);
}

#[test]
fn piped_input_and_an_eventfd_are_noticed() {
    assert!(Job::with_input("exec sleep 600", Stdio::piped()).named("sleep").has_piped_input);
    let event = rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC).unwrap();
    assert!(Job::with_input("exec sleep 600", event).named("sleep").has_event_fd);
}

#[test]
fn a_process_with_more_than_can_be_read_has_unknown_counters() {
    let job = Job::start("for i in {1..100}; do exec {n}>>log; done; exec -a $(printf %09999d 0) sleep 600");
    let stat = usage::stat_of(&job.named("sleep").usage.id).unwrap();
    let read = |tree_size| Process::read(&stat, Limits::for_tree(tree_size), Source::best()).unwrap();
    let whole = read(1);
    assert!(whole.io.is_some() && whole.descriptors.len() > 100 && whole.argv.len() == 2);
    let cut = read(10_000);
    assert_eq!((cut.io, cut.descriptors.len(), cut.argv.concat().len()), (None, 64, 1024));
}

#[test]
fn a_tree_that_keeps_changing_is_always_sampled() {
    let job = Job::start("for i in 1 2 3; do while :; do (/bin/true | /bin/true); done & done; wait");
    let mut seen = HashSet::new();
    until("two hundred processes", || {
        assert_parents_come_first(&tree_usage(&job.root).unwrap());
        let tree: Vec<_> = tree_details(&job.root).unwrap().into_iter().map(|process| process.usage).collect();
        assert_parents_come_first(&tree);
        seen.extend(tree.into_iter().map(|process| process.id));
        (seen.len() > 200).then_some(()).ok_or_else(|| seen.len().to_string())
    });
}

#[test]
fn a_list_of_children_longer_than_a_page_is_read_whole() {
    const CHILDREN: usize = 1200;
    let job =
        Job::start(&format!("for i in {{1..{CHILDREN}}}; do sleep 600 & done; printf ready > /proc/$$/comm; wait"));
    until("the last child", || {
        let root = usage::stat_of(&job.root).unwrap().usage;
        (root.name == "ready").then_some(()).ok_or(root.name)
    });
    assert_eq!(tree_usage(&job.root).unwrap().len(), CHILDREN + 1);
    assert_eq!(tree_details(&job.root).unwrap().len(), CHILDREN + 1);
}

#[test]
fn a_read_that_hangs_is_left_behind_and_not_repeated() {
    let job = Job::start("sleep 600 & wait");
    let sleep = job.named("sleep").usage.id.pid;
    let tree = usage::tree(&job.root).unwrap();
    let gate = Arc::new(Mutex::new(()));
    let closed = gate.lock().unwrap();
    let attempts = Arc::new(Mutex::new(0));
    let read = {
        let gate = gate.clone();
        let attempts = attempts.clone();
        move |stat: &usage::Stat| {
            if stat.pid() != sleep {
                *attempts.lock().unwrap() += 1;
                drop(gate.lock());
            }
            stat.pid()
        }
    };
    assert_eq!(timeout::read_each(&tree, read.clone()), [None, Some(sleep)]);
    assert_eq!(timeout::read_each(&tree, read), [None, Some(sleep)]);
    assert_eq!(*attempts.lock().unwrap(), 1);
    let unread = &tree_details(&job.root).unwrap()[0];
    assert_eq!((&unread.usage.id, unread.io), (&job.root, None));
    drop(closed);
    job.find("the shell read again", |process| process.usage.id == job.root && process.io.is_some());
}
