//! The store, on real files, written to by a real engine.

use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::Connection;
use tempfile::TempDir;

use super::{Store, StoredAnswer, Sweep, back_up, verify};
use crate::engine::Engine;
use crate::engine::tests::harness::{START_TIME, limits, lock_request, process, reminder, session, time};
use crate::model::{Action, BootId, Exit, Now, ReminderSpec, Report, RunId, SessionId, SessionSpec};
use crate::os::Home;

struct Fixture {
    engine: Engine,
    store: Store,
    now: Now,
    runs_per_session: u32,
    home: Home,
    _folder: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let home = Home::locate(Some(folder.path())).unwrap();
        let opened = Store::open(&home).unwrap();
        // No test here simulates a power failure, so skip the fsyncs.
        opened.store.db.pragma_update(None, "synchronous", "OFF").unwrap();
        let engine = Engine::recover(opened.saved, limits(""), BootId("boot".to_owned()), *START_TIME);
        Self { engine, store: opened.store, now: *START_TIME, runs_per_session: 100, home, _folder: folder }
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
        let mut fixture = Self::new();
        fixture.start("job");
        (fixture.home, fixture._folder)
    }
}

#[test]
fn every_kind_of_record_reads_back() {
    let mut fixture = Fixture::new();
    let first = fixture.start("日报");
    fixture.end(first);
    fixture.step(|engine| {
        engine.add_reminder(reminder("sync", "1m")).unwrap();
        engine.start_run(SessionSpec { limits: limits("locks=db timeout=never"), ..session("日报") }).unwrap();
        engine.acquire(&lock_request("db"), Some(process(1))).unwrap();
        engine.watch("日报", process(2), Some(process(3))).unwrap();
        engine.send("日报", "'); DROP TABLE runs; --".to_owned()).unwrap();
    });
    let answered = StoredAnswer { request: "abc".to_owned(), at: fixture.now.wall, answer: "7".to_owned() };
    fixture.store.commit(&[], &[answered], 1).unwrap();

    let opened = Store::open(&fixture.home).unwrap();
    let now = fixture.now;
    let id = fixture.id("日报");
    let engine = Engine::recover(opened.saved, limits(""), BootId("boot".to_owned()), now);
    assert_eq!(engine.rows(now), fixture.engine.rows(now));
    let launch = opened.store.launch(engine.settings(id).unwrap().1.unwrap()).unwrap();
    assert_eq!(launch, session("any").launch);
    assert_eq!(opened.store.messages(id, 0).unwrap()[0].text, "'); DROP TABLE runs; --");
    assert_eq!(opened.store.past_runs(id, 10).unwrap(), [opened.store.past_run(first).unwrap().unwrap()]);
    assert_eq!(opened.store.answer("abc").unwrap().as_deref(), Some("7"));
    let seqs = |after| opened.store.events(None, after, 2).unwrap().iter().map(|event| event.seq).collect::<Vec<_>>();
    let last = fixture.count("events").unsigned_abs();
    assert_eq!((seqs(Some(1)), seqs(None)), (vec![2, 3], vec![last - 1, last]));
}

#[test]
fn a_commit_that_fails_midway_writes_nothing() {
    let mut fixture = Fixture::new();
    fixture.engine.step(fixture.now, "ops", |engine| engine.start_run(session("job"))).unwrap();
    let mut writes = fixture.engine.take_output(false).writes;
    writes.push(writes[0].clone());
    assert!(fixture.store.commit(&writes, &[], 1).is_err());
    assert_eq!(["sessions", "runs", "events", "launches"].map(|table| fixture.count(table)), [0; 4]);
}

#[test]
fn only_the_report_of_a_start_may_skip_the_sync() {
    let mut fixture = Fixture::new();
    let runs = [fixture.start("one"), fixture.start("two")];
    let at = fixture.now.awake;
    let started = |run| Report::Started { run, process: process(7), at };
    let mut skips_sync = |input: &dyn Fn(&mut Engine)| {
        fixture.engine.step(fixture.now, "ops", input);
        super::commit::only_reports_starts(&fixture.engine.take_output(false).writes)
    };
    assert!(skips_sync(&|engine| engine.report(started(runs[0]))));
    assert!(!skips_sync(&|engine| drop(engine.start_run(session("three")))));
    assert!(!skips_sync(&|engine| {
        engine.report(started(runs[1]));
        engine.acquire(&lock_request("db"), Some(process(1))).unwrap();
    }));
}

#[test]
fn a_launch_is_removed_with_its_last_user() {
    let mut fixture = Fixture::new();
    let first = fixture.start("job");
    fixture.end(first);
    let second = fixture.start("job");
    assert_eq!(fixture.count("launches"), 1);
    fixture.end(second);
    fixture.step(|engine| engine.add_reminder(reminder("job", "1m"))).unwrap();
    fixture.step(|engine| engine.act(&Action::Fire { reminder: "job".to_owned(), run: None })).unwrap();
    fixture.step(|engine| engine.remove_reminder("job")).unwrap();
    assert_eq!(fixture.count("launches"), 2, "the run in flight still needs the reminder's");
    fixture.end(RunId(second.0 + 1));
    assert_eq!(fixture.count("launches"), 1);
    fixture.step(|engine| engine.act(&Action::Delete { session: "job".to_owned() })).unwrap();
    assert_eq!((fixture.count("launches"), fixture.count("history")), (0, 0));
}

#[test]
fn retention_spares_all_that_belongs_to_a_session_with_a_run() {
    let mut fixture = Fixture::new();
    let running = ["Daily Report", "日报", "team:nightly", "lead"];
    let idle = ["daily-report", "nudge"];
    for name in running.into_iter().chain(idle) {
        let run = fixture.start(name);
        fixture.end(run);
        fixture.step(|engine| engine.send(name, "read".to_owned()).and(engine.acknowledge_pull(name, 1))).unwrap();
        fixture.step(|engine| engine.send(name, "waiting".to_owned())).unwrap();
    }
    let elsewhere = ReminderSpec { session: Some("lead".to_owned()), ..reminder("nudge", "1m") };
    for spec in running[..3].iter().map(|name| reminder(name, "1m")).chain([elsewhere]) {
        fixture.step(|engine| engine.add_reminder(spec)).unwrap();
    }
    fixture.now.wall = fixture.now.wall + time("1m");
    fixture.step(Engine::tick);

    let remaining = |fixture: &Fixture, name| {
        let store = &fixture.store;
        let id = fixture.id(name);
        let runs = store.past_runs(id, 10).unwrap();
        let events = store.events(Some(id), None, 100).unwrap();
        (runs.len(), events.len(), store.messages(id, 0).unwrap().len())
    };
    let before = running.map(|name| remaining(&fixture, name));
    let later = fixture.now.wall + time("1d");
    for sweep in [Sweep::RunsBefore(later), Sweep::EventsBeyond(1), Sweep::DeliveredBefore(later)] {
        let counted = fixture.store.count(sweep).unwrap();
        assert_eq!(fixture.store.sweep(sweep).unwrap().len() as u64, counted);
    }
    assert_eq!(fixture.store.sweep(Sweep::EventsBefore(later)).unwrap(), [0; 0]);
    assert_eq!(running.map(|name| remaining(&fixture, name)), before);
    assert_eq!(idle.map(|name| remaining(&fixture, name)), [(0, 0, 1); 2], "only the waiting message stays");
    assert_eq!([1, 5, 7].map(|run| fixture.store.is_protected(RunId(run)).unwrap()), [true, false, true]);
}

#[test]
fn a_session_keeps_only_its_latest_runs() {
    let mut fixture = Fixture::new();
    fixture.runs_per_session = 2;
    for _ in 0..5 {
        let run = fixture.start("job");
        fixture.end(run);
    }
    let remaining: Vec<_> =
        fixture.store.past_runs(fixture.id("job"), 10).unwrap().into_iter().map(|run| run.id).collect();
    assert_eq!(remaining, ["r5", "r4"]);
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
        let (home, folder) = Fixture::closed();
        damage(&home);
        let damaged = std::fs::read(home.store()).unwrap();
        assert!(verify(&home).unwrap_err().message.contains("damaged"));

        let opened = Store::open(&home).unwrap();
        let notice = opened.set_aside.unwrap();
        let mut files = std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
        let moved = files.find(|path| path.to_str().is_some_and(|path| path.ends_with('Z') && notice.contains(path)));
        assert!(std::fs::read(moved.unwrap()).unwrap() == damaged, "{notice}");
        assert!(opened.saved.sessions.len() == 0 && !notice.contains("secret"));
    }
}

#[test]
fn the_copy_has_every_commit_but_no_history_and_is_made_anew_if_damaged() {
    let mut fixture = Fixture::new();
    fixture.start("before");
    fixture.step(|engine| engine.send("before", "delivered".to_owned())).unwrap();
    let copy = super::copy::path_of_copy(&fixture.home.store());
    std::fs::write(&copy, [0xa5; 8192]).unwrap();
    fixture.store.renew_copy(&fixture.home).unwrap();
    fixture.step(|engine| engine.add_reminder(reminder("after", "1h"))).unwrap();
    fixture.step(|engine| engine.send("before", "waiting".to_owned())).unwrap();
    fixture.step(|engine| engine.acknowledge_pull("before", 1)).unwrap();

    let copy = Store::open_to_read(&copy).unwrap().unwrap();
    assert_eq!(format!("{:?}", copy.load().unwrap()), format!("{:?}", fixture.store.load().unwrap()));
    let session = fixture.engine.find_session("before").unwrap();
    let messages: Vec<_> = copy.messages(session, 0).unwrap().into_iter().map(|message| message.text).collect();
    assert_eq!(messages, ["waiting"]);
    assert_eq!(copy.events(None, None, 10).unwrap(), []);
}

#[test]
fn a_newer_or_foreign_store_is_refused_untouched() {
    for (change, cause) in [
        ("PRAGMA user_version = 99", "newer unstuck"),
        ("PRAGMA user_version = 99; PRAGMA application_id = 1", "another program's"),
    ] {
        let (home, _folder) = Fixture::closed();
        Connection::open(home.store()).unwrap().execute_batch(change).unwrap();
        let before = std::fs::read(home.store()).unwrap();
        let message = Store::open(&home).err().unwrap().message;
        assert!(message.contains(cause), "{message}");
        assert!(std::fs::read(home.store()).unwrap() == before);
    }
}

#[test]
fn a_backup_taken_during_writes_is_consistent() {
    let mut fixture = Fixture::new();
    fixture.start("first");
    let home = fixture.home.clone();
    let copies = TempDir::new().unwrap();
    let is_done = AtomicBool::new(false);
    let paths = [1, 2, 3, 4, 5].map(|number| copies.path().join(format!("{number}.db")));
    let copied = std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in (0..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                fixture.start(&format!("job {number}"));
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
