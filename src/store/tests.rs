//! The store, on real files, written to by a real engine.

use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::Connection;
use tempfile::TempDir;

use super::{Answered, Store, Sweep, back_up, verify};
use crate::engine::Engine;
use crate::engine::tests::bench::{BEGINNING, limits, lock_request, process, reminder, session, time};
use crate::model::{Action, BootId, Exit, Now, ReminderSpec, Report, RunId, SessionId, SessionSpec};
use crate::os::Home;

struct Stored {
    engine: Engine,
    store: Store,
    now: Now,
    runs_per_session: u32,
    home: Home,
    _folder: TempDir,
}

impl Stored {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let home = Home::locate(Some(folder.path())).unwrap();
        let opened = Store::open(&home).unwrap();
        // No test here cuts the power.
        opened.store.db.pragma_update(None, "synchronous", "OFF").unwrap();
        let engine = Engine::recover(opened.saved, limits(""), BootId("boot".to_owned()), *BEGINNING);
        Self { engine, store: opened.store, now: *BEGINNING, runs_per_session: 100, home, _folder: folder }
    }

    fn step<T>(&mut self, input: impl FnOnce(&mut Engine) -> T) -> T {
        let result = self.engine.step(self.now, "ops", input);
        self.store.commit(&self.engine.take_output(false).writes, &[], self.runs_per_session).unwrap();
        result
    }

    fn start(&mut self, name: &str) -> RunId {
        self.step(|engine| engine.start_run(session(name))).unwrap().0
    }

    fn end(&mut self, run: RunId) {
        let gone = Report::Gone { run, exit: Exit::Code(0), stopped: false, at: None, evidence: None };
        self.step(|engine| engine.report(gone));
    }

    fn count(&self, table: &str) -> i64 {
        self.store.db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
    }

    fn id(&self, name: &str) -> SessionId {
        self.engine.find_session(name).unwrap()
    }

    /// A home whose store holds one session, and is closed.
    fn closed() -> (Home, TempDir) {
        let mut stored = Self::new();
        stored.start("job");
        (stored.home, stored._folder)
    }
}

#[test]
fn every_kind_of_record_reads_back() {
    let mut stored = Stored::new();
    let first = stored.start("日报");
    stored.end(first);
    stored.step(|engine| {
        engine.add_reminder(reminder("sync", "1m")).unwrap();
        engine.start_run(SessionSpec { limits: limits("locks=db timeout=never"), ..session("日报") }).unwrap();
        engine.acquire(&lock_request("db"), Some(process(1))).unwrap();
        engine.watch("日报", process(2), Some(process(3))).unwrap();
        engine.send("日报", "'); DROP TABLE runs; --".to_owned()).unwrap();
    });
    let answered = Answered { request: "abc".to_owned(), at: stored.now.wall, answer: "7".to_owned() };
    stored.store.commit(&[], &[answered], 1).unwrap();

    let opened = Store::open(&stored.home).unwrap();
    let now = stored.now;
    let id = stored.id("日报");
    let engine = Engine::recover(opened.saved, limits(""), BootId("boot".to_owned()), now);
    assert_eq!(engine.rows(now), stored.engine.rows(now));
    let launch = opened.store.launch(engine.settings(id).unwrap().1.unwrap()).unwrap();
    assert_eq!(launch, session("any").launch);
    assert_eq!(opened.store.messages(id, 0).unwrap()[0].text, "'); DROP TABLE runs; --");
    assert_eq!(opened.store.past_runs(id, 10).unwrap(), [opened.store.past_run(first).unwrap().unwrap()]);
    assert_eq!(opened.store.answer("abc").unwrap().as_deref(), Some("7"));
    let seqs = |after| opened.store.events(None, after, 2).unwrap().iter().map(|event| event.seq).collect::<Vec<_>>();
    let last = stored.count("events").unsigned_abs();
    assert_eq!((seqs(Some(1)), seqs(None)), (vec![2, 3], vec![last - 1, last]));
}

#[test]
fn a_commit_that_fails_midway_writes_nothing() {
    let mut stored = Stored::new();
    stored.engine.step(stored.now, "ops", |engine| engine.start_run(session("job"))).unwrap();
    let mut writes = stored.engine.take_output(false).writes;
    writes.push(writes[0].clone());
    assert!(stored.store.commit(&writes, &[], 1).is_err());
    assert_eq!(["sessions", "runs", "events", "launches"].map(|table| stored.count(table)), [0; 4]);
}

#[test]
fn a_launch_is_removed_with_its_last_user() {
    let mut stored = Stored::new();
    let first = stored.start("job");
    stored.end(first);
    let second = stored.start("job");
    assert_eq!(stored.count("launches"), 1);
    stored.end(second);
    stored.step(|engine| engine.add_reminder(reminder("job", "1m"))).unwrap();
    stored.step(|engine| engine.act(&Action::Fire { reminder: "job".to_owned(), run: None })).unwrap();
    stored.step(|engine| engine.remove_reminder("job")).unwrap();
    assert_eq!(stored.count("launches"), 2, "the run in flight still needs the reminder's");
    stored.end(RunId(second.0 + 1));
    assert_eq!(stored.count("launches"), 1);
    stored.step(|engine| engine.act(&Action::Delete { session: "job".to_owned() })).unwrap();
    assert_eq!((stored.count("launches"), stored.count("history")), (0, 0));
}

#[test]
fn retention_spares_all_that_belongs_to_a_session_with_a_run() {
    let mut stored = Stored::new();
    let running = ["Daily Report", "日报", "team:nightly", "lead"];
    let idle = ["daily-report", "nudge"];
    for name in running.into_iter().chain(idle) {
        let run = stored.start(name);
        stored.end(run);
        stored.step(|engine| engine.send(name, "read".to_owned()).and(engine.acknowledge_pull(name, 1))).unwrap();
        stored.step(|engine| engine.send(name, "waiting".to_owned())).unwrap();
    }
    let elsewhere = ReminderSpec { session: Some("lead".to_owned()), ..reminder("nudge", "1m") };
    for spec in running[..3].iter().map(|name| reminder(name, "1m")).chain([elsewhere]) {
        stored.step(|engine| engine.add_reminder(spec)).unwrap();
    }
    stored.now.wall = stored.now.wall + time("1m");
    stored.step(Engine::tick);

    let kept = |stored: &Stored, name| {
        let store = &stored.store;
        let id = stored.id(name);
        let runs = store.past_runs(id, 10).unwrap();
        let events = store.events(Some(id), None, 100).unwrap();
        (runs.len(), events.len(), store.messages(id, 0).unwrap().len())
    };
    let before = running.map(|name| kept(&stored, name));
    let later = stored.now.wall + time("1d");
    for sweep in [Sweep::RunsBefore(later), Sweep::EventsBeyond(1), Sweep::DeliveredBefore(later)] {
        let counted = stored.store.count(sweep).unwrap();
        assert_eq!(stored.store.sweep(sweep).unwrap().len() as u64, counted);
    }
    assert_eq!(stored.store.sweep(Sweep::EventsBefore(later)).unwrap(), [0; 0]);
    assert_eq!(running.map(|name| kept(&stored, name)), before);
    assert_eq!(idle.map(|name| kept(&stored, name)), [(0, 0, 1); 2], "only the waiting message stays");
    assert_eq!([1, 5, 7].map(|run| stored.store.is_protected(RunId(run)).unwrap()), [true, false, true]);
}

#[test]
fn a_session_keeps_only_its_latest_runs() {
    let mut stored = Stored::new();
    stored.runs_per_session = 2;
    for _ in 0..5 {
        let run = stored.start("job");
        stored.end(run);
    }
    let kept: Vec<_> = stored.store.past_runs(stored.id("job"), 10).unwrap().into_iter().map(|run| run.id).collect();
    assert_eq!(kept, ["r5", "r4"]);
}

#[test]
fn a_damaged_store_is_set_aside_as_it_is() {
    let overwrite = |range: std::ops::Range<usize>| {
        move |home: &Home| {
            let mut bytes = std::fs::read(home.store()).unwrap();
            bytes[range.clone()].fill(0xa5);
            std::fs::write(home.store(), bytes).unwrap();
        }
    };
    let garble = |home: &Home| {
        Connection::open(home.store()).unwrap().execute("UPDATE sessions SET data = '{\"secret'", []).unwrap();
    };
    let damages: [&dyn Fn(&Home); 3] = [&overwrite(0..100), &overwrite(8192..20_480), &garble];
    for damage in damages {
        let (home, folder) = Stored::closed();
        damage(&home);
        let damaged = std::fs::read(home.store()).unwrap();
        assert!(verify(&home).unwrap_err().message.contains("damaged"));

        let opened = Store::open(&home).unwrap();
        let notice = opened.set_aside.unwrap();
        let mut files = std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
        let kept = files.find(|path| path.to_str().is_some_and(|path| path.ends_with('Z') && notice.contains(path)));
        assert!(std::fs::read(kept.unwrap()).unwrap() == damaged, "{notice}");
        assert!(opened.saved.sessions.len() == 0 && !notice.contains("secret"));
    }
}

#[test]
fn a_newer_or_foreign_store_is_refused_untouched() {
    for (change, cause) in [
        ("PRAGMA user_version = 99", "newer unstuck"),
        ("PRAGMA user_version = 99; PRAGMA application_id = 1", "another program's"),
    ] {
        let (home, _folder) = Stored::closed();
        Connection::open(home.store()).unwrap().execute_batch(change).unwrap();
        let before = std::fs::read(home.store()).unwrap();
        let message = Store::open(&home).err().unwrap().message;
        assert!(message.contains(cause), "{message}");
        assert!(std::fs::read(home.store()).unwrap() == before);
    }
}

#[test]
fn a_backup_beside_a_writer_holds_one_moment() {
    let mut stored = Stored::new();
    stored.start("first");
    let home = stored.home.clone();
    let copies = TempDir::new().unwrap();
    let is_done = AtomicBool::new(false);
    let paths = [1, 2, 3, 4, 5].map(|number| copies.path().join(format!("{number}.db")));
    let copied = std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in (0..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                stored.start(&format!("job {number}"));
            }
        });
        let copied = paths.iter().try_for_each(|path| back_up(&home, path));
        is_done.store(true, Ordering::Relaxed);
        copied
    });
    copied.unwrap();
    for path in &paths {
        let saved = Store::open_to_read(path).unwrap().unwrap().load().unwrap();
        assert!(saved.counters.run > 0);
        assert_eq!([saved.sessions.len() as u64, saved.runs.len() as u64], [saved.counters.run; 2]);
    }
    assert!(back_up(&home, &paths[0]).unwrap_err().message.contains("can't create"));
}
