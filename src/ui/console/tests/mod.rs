//! The test harness: a console with a test backend, a fake clock and a provider that records its actions.

mod actions;
mod browsing;
mod causes;
mod frames;
mod logs;
mod recovery;
mod settings;

use crate::model::Zone;
use std::sync::{Arc, Mutex};

use crossterm::event::{Event, KeyCode};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use serde_json::json;
use tokio::sync::mpsc;
use unicode_width::UnicodeWidthStr;

use super::calls::{ProviderCall, ProviderCaller};
use super::theme::Theme;
use super::*;
use crate::export::tests::incident;
use crate::model::*;

#[derive(Default)]
struct FakeProvider {
    acted: Mutex<Vec<(String, Action)>>,
    /// If set, previews name this run instead of the requested one.
    replaced_by: Mutex<Option<String>>,
    refusal: Mutex<Option<Error>>,
    /// If set, it is returned for every session instead of the default detail.
    detail: Mutex<Option<Detail>>,
    /// The latest run, its output, and whether it has ended.
    output: Mutex<(String, String, bool)>,
}

impl FakeProvider {
    fn previewed(&self, action: Action) -> Preview {
        let choice =
            |label: &str, effect: &str, action| Choice { label: label.into(), effects: vec![effect.into()], action };
        match action {
            Action::Kill { session, run } => {
                let run = self.replaced_by.lock().unwrap().clone().or(run);
                let title = format!("Terminate run {} of {session}", run.as_deref().unwrap());
                let effects = vec!["TERM to its process tree, then KILL after 5s".into(), "frees its locks".into()];
                Preview::of(Action::Kill { session, run }, title, effects)
            }
            Action::Archive { session, run: None } => Preview::of(
                Action::Archive { session, run: Some(RunId::NONE.to_string()) },
                "archive".into(),
                Vec::new(),
            ),
            Action::Unlock { lock, lease, .. } => {
                let unlock = |mode| Action::Unlock { lock: lock.clone(), lease: lease.clone(), mode };
                let choices = vec![
                    choice("stop the holder, then release", "ends its run", unlock(UnlockMode::Force)),
                    choice("revoke only", "its token is refused from now on", unlock(UnlockMode::Revoke)),
                ];
                Preview { title: format!("Unlock {lock}, whose holder is alive"), choices, needs_confirmation: true }
            }
            action => Preview {
                needs_confirmation: matches!(
                    action.verb(),
                    Verb::Archive | Verb::Retry | Verb::Fire | Verb::StopWatcher
                ),
                ..Preview::of(action.clone(), action.verb().to_string(), Vec::new())
            },
        }
    }
}

impl Provider for FakeProvider {
    fn owns(&self, _: &str) -> bool {
        true
    }

    fn snapshot(&self) -> BoxFuture<'_, Snapshot> {
        ready(incident()).boxed()
    }

    fn follow(&self, updates: mpsc::Sender<Update>) -> BoxFuture<'_, ()> {
        async move { updates.send(Update::Snapshot(Box::new(incident()))).await.unwrap() }.boxed()
    }

    fn preview<'a>(&'a self, _: &'a str, action: Action) -> BoxFuture<'a, Result<Preview>> {
        ready(Ok(self.previewed(action))).boxed()
    }

    fn act<'a>(&'a self, source: &'a str, action: Action, _: &'a Caller) -> BoxFuture<'a, Result<Done>> {
        let done = Done::with_message(format!("{} done", action.verb()));
        self.acted.lock().unwrap().push((source.to_owned(), action));
        ready(self.refusal.lock().unwrap().clone().map_or(Ok(done), Err)).boxed()
    }

    fn detail<'a>(&'a self, _: &'a str, session: &'a str) -> BoxFuture<'a, Result<Detail>> {
        let detail = json!({
            "command": ["sh", "-c", "sync-feeds --all"], "cwd": "/srv/feeds", "limits": LimitsPatch::default().resolve(true),
            "output": ["fetching 14 feeds", "\x1b[31mError\x1b[0m: access denied: /srv/workspaces/dedup.json"],
            "runs": [
                { "id": "r811", "outcome": "succeeded", "started_at": "2026-03-02T12:00:00Z", "duration_ms": 50_000 },
                { "id": "r809", "outcome": "failed", "exit_code": 7, "started_at": "2026-03-02T11:58:30Z", "duration_ms": 4000 },
            ],
        });
        if let Some(detail) = self.detail.lock().unwrap().clone() {
            return ready(Ok(detail)).boxed();
        }
        ready(Ok(if session == "feed-sync" { serde_json::from_value(detail).unwrap() } else { Detail::default() }))
            .boxed()
    }

    fn log<'a>(&'a self, _: &'a str, _: &'a str, from: Option<LogCursor>) -> BoxFuture<'a, Result<LogChunk>> {
        let (run, text, ended) = self.output.lock().unwrap().clone();
        let chunk = match from {
            Some(next) if next.run != run => LogChunk { ended: true, ..LogChunk::new(String::new(), next) },
            from => {
                let next = LogCursor { run, offset: text.len() as u64 };
                LogChunk {
                    ended,
                    ..LogChunk::new(text[from.map_or(0, |from| from.offset as usize)..].to_owned(), next)
                }
            }
        };
        ready(Ok(chunk)).boxed()
    }
}

struct Console {
    app: App,
    provider: Arc<FakeProvider>,
    size: (u16, u16),
    folder: tempfile::TempDir,
}

fn options() -> Options {
    Options {
        user: "ops".into(),
        host: "ops-1".into(),
        engine_mode: EngineMode::Embedded,
        bell: true,
        ..Options::default()
    }
}

fn session(name: &str) -> SessionRow {
    incident().sessions.into_iter().find(|row| row.name == name).unwrap()
}

fn kill_if_stuck(session: &str, run: &str) -> Action {
    Action::KillIfStuck { session: session.into(), run: Some(run.into()) }
}

fn kill(session: &str, run: &str) -> Action {
    Action::Kill { session: session.into(), run: Some(run.into()) }
}

impl Console {
    fn unloaded(options: Options) -> Self {
        let theme = Theme::choose(options.theme.as_deref().or(Some("dark"))).unwrap();
        let now = Now { awake: Awake(1_000_000), wall: incident().taken_at };
        let app = App::new(options, theme, Zone::UTC, now).unwrap();
        Self { app, provider: Arc::default(), size: (80, 24), folder: tempfile::tempdir().unwrap() }
    }

    fn with(options: Options) -> Self {
        let mut console = Self::unloaded(options);
        // The rows have been on screen for a while, and their ages are still those of the fixture.
        console.load(incident());
        console.app.now.awake = console.app.now.awake + Millis::secs(1);
        console.load(incident());
        console
    }

    fn new() -> Self {
        Self::with(options())
    }

    fn load(&mut self, snapshot: Snapshot) -> &mut Self {
        self.app.on_update(Update::Snapshot(Box::new(snapshot)));
        self.buffer();
        self
    }

    fn change(&mut self, change: Change) -> &mut Self {
        self.app.on_update(Update::Changes(vec![change]));
        self.buffer();
        self
    }

    fn wait(&mut self, seconds: u64) -> &mut Self {
        let now = self.app.now;
        let by = Millis::secs(seconds);
        self.app.set_time(Now { awake: now.awake + by, wall: now.wall + by }).on_tick();
        self
    }

    /// Types keys at once, with no reply from the provider between them.
    fn press_fast(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                key => KeyCode::Char(key),
            };
            self.app.on_event(Event::Key(code.into()));
        }
        self
    }

    /// Types keys at a person's pace: after each, the screen is drawn and the provider replies.
    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.press_fast(&key.to_string()).answer();
        }
        self
    }

    /// Performs the pending provider calls, and the calls that their replies cause.
    fn answer(&mut self) -> &mut Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let caller =
            ProviderCaller { provider: self.provider.clone(), actor: "ops".into(), folder: self.folder.path().into() };
        // A fixed number of rounds, since an open log polls for ever.
        for _ in 0..3 {
            self.buffer();
            for mut call in std::mem::take(&mut self.app.outbox.calls) {
                if let ProviderCall::Log { after, .. } = &mut call {
                    *after = Millis(0);
                }
                self.app.on_reply(runtime.block_on(caller.clone().perform(call)));
            }
        }
        self
    }

    fn buffer(&mut self) -> Buffer {
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        terminal.draw(|frame| draw::draw(frame, &mut self.app)).unwrap().buffer.clone()
    }

    fn screen(&mut self) -> String {
        let line = |cells: &[ratatui::buffer::Cell]| {
            let mut line = String::new();
            for (column, cell) in cells.iter().enumerate() {
                if line.width() <= column {
                    line += cell.symbol();
                }
            }
            format!("{}\n", line.trim_end())
        };
        self.buffer().content.chunks(self.size.0.into()).map(line).collect()
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(screen.contains(text), "no {text:?} in\n{screen}");
        self
    }

    #[track_caller]
    fn hides(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(text), "{text:?} is in\n{screen}");
        self
    }

    fn names(&mut self) -> Vec<String> {
        self.app.refresh();
        self.app.listing().shown().map(|key| key.name.clone()).collect()
    }

    fn selected(&mut self) -> String {
        self.app.refresh();
        self.app.current_row().unwrap().name().to_owned()
    }

    /// The actions sent since the last call.
    fn acted(&mut self) -> Vec<Action> {
        self.answer().provider.acted.lock().unwrap().drain(..).map(|(_, action)| action).collect()
    }
}
