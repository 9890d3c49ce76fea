//! Requests that take more than one step: those that first check processes or files, or that wait.

use serde::Deserialize;
use utoipa::ToSchema;

use super::Handle;
use crate::engine::{ClaimStatus, Engine, Holder, Topic};
use crate::model::{
    Admission, Caller, Done, Error, Event, EventQuery, Inbox, Launch, LimitsPatch, Liveness, LockRequest, Phase,
    ProcessId, Registration, Result, RunId, RunMessage, RunStatus, SessionSpec, Token, WatcherId,
};
use crate::supervisor::{keeper, runner};
use crate::{agent, os};

/// How far a run must have come for a wait to return. A failed kill ends any wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Until)]
pub(crate) enum AwaitedPhase {
    /// It has a process, or is queued for a lock.
    Accepted,
    Started,
    Stopping,
    Ended,
}

fn identify_process(pid: u32) -> Result<ProcessId> {
    os::identify(pid).map_err(|liveness| match liveness {
        Liveness::Dead => Error::invalid(format!("there is no process {pid}")),
        _ => Error::invalid(format!("the engine can't see process {pid}")),
    })
}

fn attributes_warning(launch: &Launch) -> Option<String> {
    let names = os::attributes_out_of_reach(launch.attributes.as_ref()?).join(" and ");
    let advice = "`unstuck restart` from this shell gives the engine yours";
    (!names.is_empty()).then(|| format!("the run gets the engine's {names}, which only root can go beyond; {advice}"))
}

impl Handle {
    /// Refuses a command that could not start, and returns what its owner should be warned of.
    pub async fn validate(&self, launch: Option<&Launch>, limits: &LimitsPatch) -> Result<Vec<String>> {
        let Some(launch) = launch.cloned() else { return Ok(Vec::new()) };
        os::can_keep_runs().map_err(|cause| Error::refused(cause.to_string()))?;
        launch.check()?;
        let env_file = limits.env_file.clone().filter(|path| !path.is_empty());
        let warning = limits.max_cost.and_then(|_| agent::cost_warning(&launch.command));
        let warnings = warning.into_iter().chain(attributes_warning(&launch)).collect();
        let check = move || runner::check(&launch, env_file.as_deref()).map(|()| warnings);
        os::try_blocking(check).await.map_err(Error::context("can't check the command"))?
    }

    pub async fn start_run(&self, caller: &Caller, spec: SessionSpec) -> Result<Done> {
        let warnings = self.validate(spec.launch.as_ref(), &spec.limits).await?;
        let name = spec.name.clone();
        // A process in another pid namespace can't be watched, and its wait is not tracked.
        let awaiting = spec.awaited_by.as_ref().and_then(|awaiter| os::identify(awaiter.pid).ok());
        let (run, limits) = self.change(caller, |engine| engine.start_awaited_run(spec, awaiting)).await?;
        let message = match self.await_accepted(run).await? {
            Some(what) => {
                format!("queued run {run} of {name}, which waits for {what}; it is {}", limits.ending_in_fleet(false))
            }
            None => format!("started run {run} of {name}; it is {}", limits.ending_in_fleet(false)),
        };
        Ok(Done { message, run: Some(run.to_string()), warnings })
    }

    /// Returns what the run waits for, if it is queued. Fails if its command could not be started.
    pub(super) async fn await_accepted(&self, run: RunId) -> Result<Option<String>> {
        let status = self.await_run(run, AwaitedPhase::Accepted).await?;
        match status.ended.as_ref().filter(|past| past.started_at.is_none()) {
            Some(past) => Err(Error::failed(format!(
                "run {run} did not start: {}",
                past.why.as_deref().unwrap_or(past.outcome.as_str())
            ))),
            None => Ok(status.waiting_for),
        }
    }

    pub async fn await_run(&self, run: RunId, until: AwaitedPhase) -> Result<RunStatus> {
        self.wait_until(Topic::Run(run), move |view| {
            let status = view.run(run)?;
            let reached = match until {
                AwaitedPhase::Accepted => status.phase != Phase::Starting,
                AwaitedPhase::Started => status.phase >= Phase::Active,
                AwaitedPhase::Stopping => status.stop,
                AwaitedPhase::Ended => status.phase == Phase::Ended,
            };
            Ok((reached || !status.survivors.is_empty()).then_some(status))
        })
        .await
    }

    /// Returns once the run has its locks.
    pub async fn register(&self, caller: &Caller, request: Registration) -> Result<Admission> {
        let owner = request.pid.map(identify_process).transpose()?;
        let admission = self.change(caller, move |engine| engine.register(&request, owner)).await?;
        if let Some(run) = admission.run
            && let Some(past) = self.await_run(run, AwaitedPhase::Started).await?.ended
        {
            return Err(Error::refused(format!("run {run} ended before it began: {}", past.why.unwrap_or_default())));
        }
        Ok(admission)
    }

    /// Passes a run's message to its keeper, or to the engine if it has none. Returns whether the run should stop.
    pub async fn handle_message(&self, caller: &Caller, run: RunId, message: RunMessage) -> Result<bool> {
        let is_beat = matches!(message, RunMessage::Beat(_));
        let for_engine = message.clone();
        let handle_message = move |engine: &mut Engine| {
            if engine.has_keeper(run) { Ok(None) } else { engine.handle_message(run, for_engine).map(Some) }
        };
        match self.change_with_commit_result(caller, handle_message).await? {
            (Some(stop), committed) => {
                committed.or_else(|error| if is_beat { Ok(()) } else { Err(error) }).map(|()| stop)
            }
            (None, _) => {
                let home = self.home.clone();
                let sent = os::try_blocking(move || keeper::send_message(&home, run, message)).await;
                sent.map_err(Error::context("can't reach the run's keeper"))?.map(|()| false)
            }
        }
    }

    /// Returns once the lock is granted.
    pub async fn acquire(&self, actor: &str, request: LockRequest) -> Result<Token> {
        let holder = Holder { run: request.run, process: request.pid.map(identify_process).transpose()? };
        let lock = request.lock.clone();
        let process = holder.process.clone();
        // The request id is dropped: acquiring is already idempotent, and a stored answer could hold a token that is no
        // longer valid.
        match self.change(&Caller::named(actor), move |engine| engine.acquire(&request, process)).await? {
            ClaimStatus::Granted(token) => Ok(token),
            ClaimStatus::Queued(claim) => {
                self.wait_until(Topic::Claim(claim), move |view| {
                    view.engine.claim_result(claim, &lock, &holder).transpose()
                })
                .await
            }
        }
    }

    pub async fn watch(&self, caller: &Caller, session: String, pid: u32, owner: Option<u32>) -> Result<WatcherId> {
        let watcher = identify_process(pid)?;
        let owner = owner.map(identify_process).transpose()?;
        self.change(caller, move |engine| engine.watch(&session, watcher, owner)).await
    }

    /// Returns once a message waits, or fails once the watcher is retired.
    pub async fn await_messages(&self, watcher: WatcherId) -> Result<Inbox> {
        self.wait_until(Topic::Watcher(watcher), move |view| {
            let inbox = view.inbox_of(view.engine.subscription(watcher)?)?;
            Ok((!inbox.messages.is_empty()).then_some(inbox))
        })
        .await
    }

    pub async fn events(&self, query: EventQuery) -> Result<Vec<Event>> {
        self.wait_until(Topic::Events, move |view| {
            Ok(Some(view.events(&query)?).filter(|events| !query.wait || !events.is_empty()))
        })
        .await
    }
}
