//! Polls an adapter on its own thread, so that a hang or a panic affects only that adapter's rows.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError, mpsc as blocking};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;

use super::{LocalEngine, Provider, diff, unreadable};
use crate::model::{
    Action, Caller, Change, Detail, Done, Error, ErrorKind, EventKind, LogChunk, LogCursor, Preview, Result,
    SessionState, Snapshot, SourceEvent, SourceRow, Span, Update,
};
use crate::os;
use crate::sources::{Adapter, Source, SourceSpec};

const READ_TIMEOUT: Duration = Duration::from_secs(10);
const ACTION_TIMEOUT: Duration = Duration::from_secs(120);

type AdapterCall = Box<dyn FnOnce(&mut dyn Source) + Send>;
type AdapterQueue = blocking::Sender<AdapterCall>;

pub(super) struct Polled {
    name: String,
    adapter: &'static Adapter,
    /// Started on first use, since most commands never look at other systems.
    worker: Mutex<Option<AdapterQueue>>,
    spec: SourceSpec,
    acted: Notify,
    engine: Arc<dyn LocalEngine>,
}

impl Polled {
    pub fn new(adapter: &'static Adapter, spec: SourceSpec, engine: Arc<dyn LocalEngine>) -> Self {
        let name = spec.name.clone();
        Self { name, adapter, worker: Mutex::new(None), spec, acted: Notify::new(), engine }
    }

    /// If the thread can't start, the next call tries again.
    fn enqueue(&self, call: AdapterCall) -> Result<()> {
        let mut worker = self.worker.lock().unwrap_or_else(PoisonError::into_inner);
        if worker.is_none() {
            *worker = Some(self.start_worker().map_err(Error::context("can't start a thread to read it"))?);
        }
        let _ = worker.as_ref().map(|worker| worker.send(call));
        Ok(())
    }

    fn start_worker(&self) -> std::io::Result<AdapterQueue> {
        let (adapter, spec) = (self.adapter, self.spec.clone());
        let (worker, queue) = blocking::channel::<AdapterCall>();
        std::thread::Builder::new().name("source".to_owned()).spawn(move || {
            let mut source = None;
            for work in queue {
                let call = || work(source.get_or_insert_with(|| (adapter.open)(spec.clone())).as_mut());
                // What it had cached may be half changed, so the next call opens it anew.
                if catch_unwind(AssertUnwindSafe(call)).is_err() {
                    source = None;
                }
            }
        })?;
        Ok(worker)
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Source) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        // Skip the call if its caller has given up, so that an action never runs later without anyone knowing.
        let work = move |source: &mut dyn Source| {
            if !reply.is_closed() {
                drop(reply.send(work(source)));
            }
        };
        self.enqueue(Box::new(work))?;
        replied.await.map_err(|_| Error::failed(format!("the adapter for {} has crashed", self.name)))?
    }

    async fn with_timeout<T>(&self, limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
        timeout(limit, call).await.map_err(|_| self.timeout_error(limit))?
    }

    fn timeout_error(&self, timeout: Duration) -> Error {
        Error::unavailable(format!("{} did not answer within {}s", self.name, timeout.as_secs()))
    }

    async fn read(&self) -> Result<Snapshot> {
        self.call(|source| Ok(source.read(os::wall()))).await
    }

    async fn carry_out(&self, action: Action, actor: &str) -> Result<Done> {
        let requested = action.clone();
        match self.call(move |source| source.run_to_start(&requested)).await? {
            Some(run) => self.engine.start(run, actor).await,
            None => self.call(|source| checked(source, action).and_then(|action| source.act(action))).await,
        }
    }

    /// A mute is ours alone, so the adapter is only asked whether the row exists.
    async fn mute(&self, name: Option<String>, by: Span, actor: &str) -> Result<Done> {
        let mute = SourceEvent::mute(&self.name, name.as_deref(), by)?;
        if let Some(name) = name {
            let rows = self.with_timeout(READ_TIMEOUT, self.read()).await?;
            let sessions = rows.sessions.iter().map(|row| &row.name);
            let reminders = rows.reminders.iter().map(|row| &row.name);
            if !sessions.chain(reminders).chain(rows.locks.iter().map(|row| &row.name)).any(|other| *other == name) {
                return Err(Error::not_found(format!("{} has no session, reminder or lock {name:?}", self.name)));
            }
        }
        let done = mute.done();
        self.engine.record(mute, actor).await.map(|()| done)
    }

    /// Failures are recorded too, since part of the action may have happened. Refusals change nothing and are not
    /// recorded.
    async fn act_and_record(&self, action: Action, actor: &str) -> Result<Done> {
        let verb = action.verb();
        let target = action.target().map(str::to_owned);
        let mut result = self.with_timeout(ACTION_TIMEOUT, self.carry_out(action, actor)).await;
        self.acted.notify_one();
        let message = match &result {
            Ok(done) => done.message.clone(),
            Err(Error { kind: ErrorKind::Failed | ErrorKind::Unavailable, message }) => {
                format!("{verb} failed: {message}")
            }
            Err(_) => return result,
        };
        let event = SourceEvent::new(EventKind::SourceAction, &self.name, target.as_deref(), message);
        let recorded = self.engine.record(event.caused_by(verb.as_str()), actor).await;
        if let (Ok(done), Err(cause)) = (&mut result, recorded) {
            done.warnings.push(format!("it was done, but is not recorded: {cause}"));
        }
        result
    }

    /// The update for a failed read. It keeps the last rows and marks the source as stale.
    fn stale_update(&self, last: Option<&Snapshot>, error: &Error) -> Update {
        match last.and_then(|last| last.sources.first()) {
            Some(row) => Update::Changes(vec![Change::Source(SourceRow {
                ok: false,
                stale: true,
                error: Some(error.to_string()),
                ..row.clone()
            })]),
            None => Update::Snapshot(Box::new(unreadable(&self.name, self.adapter.kind, error))),
        }
    }

    async fn poll(&self, updates: &mpsc::Sender<Update>) -> Option<()> {
        let mut last = None;
        loop {
            let mut read = std::pin::pin!(self.read());
            let reading = match timeout(READ_TIMEOUT, &mut read).await {
                Ok(reading) => reading,
                Err(_) => {
                    updates.send(self.stale_update(last.as_ref(), &self.timeout_error(READ_TIMEOUT))).await.ok()?;
                    read.await
                }
            };
            let update = match (&reading, &last) {
                (Ok(new), Some(old)) => Update::Changes(diff::changes(old, new)),
                (Ok(new), None) => Update::Snapshot(Box::new(new.clone())),
                (Err(error), _) => self.stale_update(last.as_ref(), error),
            };
            last = reading.ok().or(last);
            updates.send(update).await.ok()?;
            let _ = timeout(self.adapter.read_every, self.acted.notified()).await;
        }
    }
}

/// The action for the adapter. `KillIfStuck` becomes a `Kill` of the run that a new reading shows to be stuck.
fn checked(source: &mut dyn Source, action: Action) -> Result<Action> {
    let Action::KillIfStuck { session, run: expected } = action else { return Ok(action) };
    let row = source.read(os::wall()).sessions.into_iter().find(|row| row.name == session);
    let row = row.ok_or_else(|| Error::not_found(format!("no session is named {session:?}")))?;
    if row.state != SessionState::Stuck {
        return Err(Error::refused(format!("session {session} is not stuck, and was left alone")));
    }
    Ok(Action::Kill { session, run: expected.or(row.run.map(|run| run.id)) })
}

impl Provider for Polled {
    fn owns(&self, source: &str) -> bool {
        source == self.name
    }

    fn snapshot(&self) -> BoxFuture<'_, Snapshot> {
        Box::pin(async {
            self.with_timeout(READ_TIMEOUT, self.read())
                .await
                .unwrap_or_else(|error| unreadable(&self.name, self.adapter.kind, &error))
        })
    }

    fn follow(&self, updates: mpsc::Sender<Update>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            tokio::select! {
                _ = self.poll(&updates) => {}
                () = updates.closed() => {}
            }
        })
    }

    fn preview<'a>(&'a self, _: &'a str, action: Action) -> BoxFuture<'a, Result<Preview>> {
        let preview = |source: &mut dyn Source| match action {
            Action::Mute { .. } => Ok(Preview::without_confirmation(action, "Mute")),
            Action::KillIfStuck { .. } => {
                checked(source, action).and_then(|kill| source.preview(kill)).map(Preview::only_if_stuck)
            }
            _ => source.preview(action),
        };
        Box::pin(self.with_timeout(ACTION_TIMEOUT, self.call(preview)))
    }

    fn act<'a>(&'a self, _: &'a str, action: Action, caller: &'a Caller) -> BoxFuture<'a, Result<Done>> {
        match action {
            Action::Mute { name, by } => Box::pin(self.mute(name, by, &caller.actor)),
            _ => Box::pin(self.act_and_record(action, &caller.actor)),
        }
    }

    fn detail<'a>(&'a self, _: &'a str, session: &'a str) -> BoxFuture<'a, Result<Detail>> {
        let session = session.to_owned();
        Box::pin(self.with_timeout(READ_TIMEOUT, self.call(move |source| source.detail(&session))))
    }

    fn log<'a>(&'a self, _: &'a str, session: &'a str, from: Option<LogCursor>) -> BoxFuture<'a, Result<LogChunk>> {
        let session = session.to_owned();
        Box::pin(self.with_timeout(READ_TIMEOUT, self.call(move |source| source.log(&session, from))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::Local;
    use crate::sources::testing::spec;

    /// Panics at its second read.
    struct Fragile(u32);

    impl Source for Fragile {
        fn read(&mut self, _: crate::model::Timestamp) -> Snapshot {
            self.0 += 1;
            assert_eq!(self.0, 1, "as planned");
            Snapshot { sources: vec![SourceRow { ok: true, ..SourceRow::default() }], ..Snapshot::default() }
        }

        fn preview(&mut self, _: Action) -> Result<Preview> {
            unreachable!()
        }

        fn act(&mut self, _: Action) -> Result<Done> {
            unreachable!()
        }

        fn detail(&mut self, _: &str) -> Result<Detail> {
            unreachable!()
        }
    }

    #[tokio::test]
    async fn a_source_that_panics_is_opened_again() {
        static ADAPTER: Adapter = Adapter::new("fragile", |_| Vec::new(), |_| Box::new(Fragile(0)));
        let folder = tempfile::tempdir().unwrap();
        let spec = spec("fragile", folder.path(), None);
        let engine = Arc::new(Local { home: spec.home.clone() });
        let polled = Polled::new(&ADAPTER, spec, engine);
        for is_ok in [true, false, true] {
            assert_eq!(polled.snapshot().await.sources[0].ok, is_ok);
        }
    }
}
