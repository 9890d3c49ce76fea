//! Carries out an operator's action, and reports success only once its effect has been seen.

use super::{AwaitedPhase, Handle};
use crate::engine::{Acted, Awaited, Topic};
use crate::model::{Action, Caller, Done, Error, PastRun, Result, RunId, Span, Token};

/// How long a lock's holder, a process outside any run, gets to be gone after its grace.
const HOLDER_TIMEOUT: Span = Span::secs(60);
/// Longer than a fleet's database grants nothing after it has come back.
const FLEET_TIMEOUT: Span = Span::secs(20);

impl Handle {
    pub(super) async fn perform(&self, caller: &Caller, action: Action) -> Result<Done> {
        let (Acted { mut done, awaited }, committed) =
            self.change_with_commit_result(caller, move |engine| engine.act(&action)).await?;
        if let Err(error) = committed {
            if !self.works_without_commit(awaited).await? {
                return Err(error);
            }
            done.warnings.push(format!("{error}; the kill went ahead, but it is not recorded yet"));
        }
        match awaited {
            None => {}
            Some(Awaited::Started(run)) => self.report_start(run, &mut done).await?,
            Some(Awaited::Ended(run)) => {
                let past = self.await_ended(run).await?;
                done.message += &format!(" ({})", past.outcome);
                done.run = Some(past.id);
            }
            Some(Awaited::Retired(run)) => match self.await_ended(run).await {
                Ok(past) => {
                    done.message += &format!(", and ended run {run}");
                    done.run = Some(past.id);
                }
                Err(error) => done.warnings.push(format!("it stays archived, but {error}")),
            },
            Some(Awaited::Replaced(run)) => match self.await_ended(run).await?.next {
                Some(next) => {
                    done.message += &format!(", and started run {next}");
                    self.report_start(next, &mut done).await?;
                }
                None => done.warnings.push("no run was started in its place".to_owned()),
            },
            Some(Awaited::Freed(token)) => self.await_freed(token).await?,
            Some(Awaited::Answered { reminder, ask, after }) => {
                let answer = self
                    .wait_until(Topic::Ask(ask), move |view| view.engine.fire_result(reminder, ask, after).transpose());
                match tokio::time::timeout(FLEET_TIMEOUT.into(), answer).await {
                    Ok(run) => {
                        let run = run?;
                        done.message += &format!(", and started run {run}");
                        self.report_start(run, &mut done).await?;
                    }
                    Err(_) => done.warnings.push("the fleet has not answered; it fires once it does".to_owned()),
                }
            }
        }
        Ok(done)
    }

    /// Whether the action takes effect although its commit failed. Only one that signals a process does; a queued run
    /// has no process, so only a commit can end it.
    async fn works_without_commit(&self, awaited: Option<Awaited>) -> Result<bool> {
        match awaited {
            Some(Awaited::Ended(run)) => self.read(move |view| Ok(view.engine.has_process(run))).await,
            other => Ok(matches!(other, Some(Awaited::Freed(_)))),
        }
    }

    async fn report_start(&self, run: RunId, done: &mut Done) -> Result<()> {
        if let Some(what) = self.await_accepted(run).await? {
            done.message += &format!(", which waits for {what}");
        }
        done.run = Some(run.to_string());
        Ok(())
    }

    async fn await_ended(&self, run: RunId) -> Result<PastRun> {
        let status = self.await_run(run, AwaitedPhase::Ended).await?;
        status.ended.ok_or_else(|| {
            let pids: Vec<_> = status.survivors.iter().map(u32::to_string).collect();
            Error::failed(format!(
                "the kill failed: run {run} is still there (pid {}), so its locks and guard stay held",
                pids.join(", ")
            ))
        })
    }

    async fn await_freed(&self, token: Token) -> Result<()> {
        let timeout = self.read(|view| Ok(view.engine.holder_grace())).await? + HOLDER_TIMEOUT;
        let freed =
            self.wait_until(Topic::Lease(token), move |view| Ok((!view.engine.has_holder(token)).then_some(())));
        let gave_up = |_| Error::failed("the kill failed: the holder is still there, so the lock stays held");
        tokio::time::timeout(timeout.into(), freed).await.map_err(gave_up)?
    }
}
