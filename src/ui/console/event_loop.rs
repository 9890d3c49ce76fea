//! Passes keys, updates, replies and ticks to the app, and redraws after them.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use super::app::App;
use super::calls::{CallKind, CallResult, ProviderCaller};
use super::terminal::{self, Screen};
use super::{Quit, jump};
use crate::model::{Change, Error, Result, Update};
use crate::os;
use crate::sources::Provider;

const TICK: Duration = Duration::from_secs(1);
/// The minimum time between redraws for updates. Keys and the first rows are drawn at once.
const REDRAW_INTERVAL: Duration = Duration::from_millis(50);

pub(super) async fn run(
    app: App,
    provider: Arc<dyn Provider>,
    engine_stopped: impl Future<Output = Result<()>>,
) -> Result<Quit> {
    match drive(app, provider, engine_stopped).await {
        Err(_) if !terminal::is_attached() => Ok(Quit::KeepEngine),
        ended => ended.map_err(Error::context("the console failed")),
    }
}

async fn drive(
    mut app: App,
    provider: Arc<dyn Provider>,
    engine_stopped: impl Future<Output = Result<()>>,
) -> io::Result<Quit> {
    // The first poll installs the handlers, which must be there before the terminal is changed.
    let mut signal = pin!(os::shutdown_signal());
    if signal.as_mut().now_or_never().is_some() {
        return Ok(Quit::KeepEngine);
    }
    let mut screen = Screen::enter(app.options.mouse)?;
    screen.show(&mut app)?;
    let mut events = terminal::events()?;
    let (sender, mut updates) = mpsc::channel(64);
    let mut tasks =
        Tasks::new(ProviderCaller { provider: provider.clone(), actor: app.options.user.clone(), folder: ".".into() });
    tasks.running.spawn(async move { provider.follow(sender).map(|()| None).await });
    let mut engine_stopped = pin!(engine_stopped.fuse());
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut drawn_at = Instant::now() - REDRAW_INTERVAL;
    let mut draw_at = None;
    loop {
        let mut due = Instant::now();
        tokio::select! {
            biased;
            () = &mut signal => return Ok(Quit::KeepEngine),
            ended = &mut engine_stopped => app.set_time(os::now()).on_engine_stopped(ended),
            event = events.recv() => match event {
                Some(event) => drain_updates(app.set_time(os::now()), &mut updates).on_event(event),
                None => return Ok(Quit::KeepEngine),
            },
            _ = ticks.tick() => match terminal::is_attached() {
                true => app.set_time(os::now()).on_tick(),
                false => return Ok(Quit::KeepEngine),
            },
            () = sleep_until(draw_at.unwrap_or(due)), if draw_at.is_some() => {}
            Some(finished) = tasks.running.join_next() => match finished {
                Ok(Some(reply @ CallResult::Previews(..))) => {
                    drain_updates(app.set_time(os::now()), &mut updates).on_reply(reply);
                }
                Ok(Some(reply)) => if !app.set_time(os::now()).on_reply(reply) {
                    due += TICK;
                },
                Err(failure) if failure.is_panic() => return Err(io::Error::other(failure)),
                _ => continue,
            },
            Some(update) = updates.recv() => {
                // A polled source reports every read, and the next tick is soon enough to show that.
                if matches!(&update, Update::Changes(changes) if matches!(changes[..], [Change::Source(_)])) {
                    due += TICK;
                } else if app.rows.loaded {
                    due = drawn_at + REDRAW_INTERVAL;
                }
                app.set_time(os::now()).on_update(update);
            }
        }
        if let Some(pane) = app.outbox.jump.take() {
            let mut jump = pin!(jump::to(&pane, &mut screen));
            let jumped = loop {
                tokio::select! {
                    jumped = &mut jump => break jumped,
                    () = &mut signal => return Ok(Quit::KeepEngine),
                    Some(update) = updates.recv() => app.set_time(os::now()).on_update(update),
                }
            };
            app.set_time(os::now()).on_jumped(jumped);
        }
        if let Some(quit) = app.quit() {
            return Ok(quit);
        }
        draw_at = Some(draw_at.map_or(due, |earlier| due.min(earlier)));
        if draw_at <= Some(Instant::now()) && events.is_empty() {
            screen.show(app.set_time(os::now()))?;
            drawn_at = Instant::now();
            draw_at = None;
        }
        tasks.start(&mut app);
    }
}

/// Applies queued updates if a preview is open. Keys and previews normally go first, but a confirmation must not be
/// handled before a queued update that says that its target has recovered.
pub(super) fn drain_updates<'a>(app: &'a mut App, updates: &mut mpsc::Receiver<Update>) -> &'a mut App {
    if app.has_open_preview() {
        (0..updates.len()).map_while(|_| updates.try_recv().ok()).for_each(|update| app.on_update(update));
    }
    app
}

/// The provider's calls in flight. Dropping this cancels them.
struct Tasks {
    caller: ProviderCaller,
    running: JoinSet<Option<CallResult>>,
    latest: HashMap<CallKind, AbortHandle>,
}

impl Tasks {
    fn new(caller: ProviderCaller) -> Self {
        Self { caller, running: JoinSet::new(), latest: HashMap::new() }
    }

    fn start(&mut self, app: &mut App) {
        for call in app.outbox.calls.drain(..) {
            let call_kind = call.call_kind();
            let task = self.running.spawn(self.caller.clone().perform(call).map(Some));
            if let Some(superseded) = call_kind.and_then(|call_kind| self.latest.insert(call_kind, task)) {
                superseded.abort();
            }
        }
    }
}
