//! What processes wait for, other than the network.

use std::fs::File;
use std::os::fd::AsRawFd;

use super::*;
use crate::os::linux::sample::waits::Waits;

#[test]
fn sleep_and_a_child() {
    for script in ["sleep 600; :", "exec sh -c 'sleep 600 & wait'"] {
        let job = Job::start(script);
        job.expect_wait("sleep", "sleep");
        job.expect_wait(&tree_usage(&job.root).unwrap()[0].name, "a child");
    }
}

#[test]
fn a_process_that_computes_waits_for_nothing() {
    let job = Job::start("printf busy > /proc/$$/comm; while :; do :; done");
    job.find("it run", |process| {
        process.usage.name == "busy" && process.usage.state == ProcessState::Running && process.waits_for.is_none()
    });
}

#[test]
fn a_stopped_process() {
    let job = Job::start("kill -STOP $$");
    job.expect_wait("bash", "stopped by a signal");
    assert_eq!(tree_usage(&job.root).unwrap()[0].state, ProcessState::Stopped);
}

#[test]
fn a_pipe_names_the_process_at_its_other_end() {
    let empty = Job::start("sleep 600 | cat");
    empty.expect_wait("cat", &format!("a pipe from pid {}", empty.named("sleep").usage.id.pid));
    let full = Job::start("yes | sleep 600");
    full.expect_wait("yes", &format!("a pipe to pid {}, which is full", full.named("sleep").usage.id.pid));
    Job::with_input("exec cat", Stdio::piped()).expect_wait("cat", "a pipe");
}

#[test]
fn a_fifo_is_named() {
    let unopened = Job::start("mkfifo jobs; exec cat ./jobs");
    unopened.expect_wait_from(Source::Syscall, "cat", "the other end of the FIFO jobs");
    unopened.expect_wait_from(Source::WaitChannel, "cat", "the other end of a FIFO");
    let empty = Job::start("mkfifo jobs; sleep 600 > jobs & cat jobs");
    empty.expect_wait("cat", &format!("the FIFO jobs from pid {}", empty.named("sleep").usage.id.pid));
}

#[test]
fn input_from_a_terminal() {
    let terminal = portable_pty::native_pty_system().openpty(portable_pty::PtySize::default()).unwrap();
    let flags = rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let input = rustix::fs::open(terminal.master.tty_name().unwrap(), flags, rustix::fs::Mode::empty()).unwrap();
    Job::with_input("exec cat", input).expect_wait("cat", "input from the terminal");
}

#[test]
fn a_lock_names_its_file_and_its_holder() {
    let holder = Job::start("flock 'feed 1.db' sleep 600; :");
    holder.named("sleep");
    let waiter = Job::start(&format!("flock '{}/feed 1.db' true", holder.folder.path().display()));
    waiter.expect_wait("flock", &format!("lock on feed 1.db, held by pid {}", holder.named("flock").usage.id.pid));
}

#[test]
fn a_lock_whose_taker_has_gone_is_held_by_the_process_that_inherited_it() {
    let job = Job::start("exec 9>feed.db; flock 9; sleep 600 & exec 9>&-; flock feed.db true; :");
    job.expect_wait("flock", &format!("lock on feed.db, held by pid {}", job.named("sleep").usage.id.pid));
}

/// Locks the whole file, with one of the commands of `fcntl` that take a `struct flock`.
#[allow(unsafe_code)]
fn lock(file: &File, command: i32) {
    // SAFETY: zeros are a valid `flock`, which outlives the call.
    let result = unsafe {
        let request = libc::flock { l_type: libc::F_WRLCK as _, ..std::mem::zeroed() };
        libc::fcntl(file.as_raw_fd(), command, &request)
    };
    assert_eq!(result, 0);
}

#[test]
fn a_thread_that_waits_for_a_record_lock() {
    for command in [libc::F_SETLKW, libc::F_OFD_SETLKW] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("records.db");
        let held = File::create(&path).unwrap();
        lock(&held, libc::F_OFD_SETLK);
        let holder = Job::with_input("exec sleep 600", held);
        let wanted = File::create(&path).unwrap();
        let waiter = std::thread::spawn(move || lock(&wanted, command));
        let expected = format!("lock on records.db, held by pid {}", holder.root.pid);
        for source in [Source::Syscall, Source::WaitChannel] {
            until(&expected, || {
                let own = usage::stat_of(&identify(std::process::id()).unwrap()).unwrap();
                let mut own = Process::read(&own, Limits::for_tree(1), source).unwrap();
                // Other tests' threads may outnumber the limit, and the main thread may be busy.
                own.calls = blocking::calls(&own.stat, usize::MAX, source);
                let tree = [own, Process::unread(usage::stat_of(&holder.root).unwrap())];
                let description = Waits::new(&tree, &TcpSockets::of(&[])).describe(&tree[0]);
                (description.as_ref() == Some(&expected)).then_some(()).ok_or_else(|| format!("{description:?}"))
            });
        }
        drop(holder);
        waiter.join().unwrap();
    }
}
