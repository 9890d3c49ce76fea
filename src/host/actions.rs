//! Carries out an operator's action, and reports success only once its effect has been seen.

use std::time::Duration;

use super::{Caller, Handle, Until};
use crate::engine::{Acted, Awaited, Topic};
use crate::model::{Action, Done, Error, PastRun, Result, RunId, Token};

/// How long a lock's holder, a process outside any run, gets to be gone.
const HOLDER_PATIENCE: Duration = Duration::from_secs(60);

impl Handle {
    pub async fn act(&self, caller: &Caller, action: Action) -> Result<Done> {
        let (Acted { mut done, awaited }, committed) = self.attempt(caller, move |engine| engine.act(&action)).await?;
        match (committed, awaited) {
            (Ok(()), _) => {}
            // A queued run has no process to signal, so only a commit can end it.
            (Err(error), Some(Awaited::Ended(run)))
                if self.read(move |view| Ok(view.engine.has_process(run))).await? =>
            {
                done.warnings.push(format!("{error}; the kill went ahead, but it is not recorded yet"));
            }
            (Err(error), _) => return Err(error),
        }
        match awaited {
            None => {}
            Some(Awaited::Started(run)) => self.report_start(run, &mut done).await?,
            Some(Awaited::Ended(run)) => {
                let past = self.ended(run).await?;
                done.message += &format!(" ({})", past.outcome);
                done.run = Some(past.id);
            }
            Some(Awaited::Retired(run)) => match self.ended(run).await {
                Ok(past) => {
                    done.message += &format!(", and ended run {run}");
                    done.run = Some(past.id);
                }
                Err(error) => done.warnings.push(format!("it stays archived, but {error}")),
            },
            Some(Awaited::Replaced(run)) => match self.ended(run).await?.next {
                Some(next) => {
                    done.message += &format!(", and started run {next}");
                    self.report_start(next, &mut done).await?;
                }
                None => done.warnings.push("no run was started in its place".to_owned()),
            },
            Some(Awaited::Freed(token)) => self.freed(token).await?,
        }
        Ok(done)
    }

    async fn report_start(&self, run: RunId, done: &mut Done) -> Result<()> {
        if let Some(what) = self.accepted(run).await? {
            done.message += &format!(", which waits for {what}");
        }
        done.run = Some(run.to_string());
        Ok(())
    }

    async fn ended(&self, run: RunId) -> Result<PastRun> {
        let status = self.await_run(run, Until::Ended).await?;
        status.ended.ok_or_else(|| {
            let pids: Vec<_> = status.survivors.iter().map(u32::to_string).collect();
            Error::failed(format!(
                "the kill failed: run {run} is still there (pid {}), so its locks and guard stay held",
                pids.join(", ")
            ))
        })
    }

    async fn freed(&self, token: Token) -> Result<()> {
        let freed = self.until(Topic::Lease(token), move |view| Ok((!view.engine.is_leased(token)).then_some(())));
        let gave_up = |_| Error::failed("the kill failed: the holder is still there, so the lock stays held");
        tokio::time::timeout(HOLDER_PATIENCE, freed).await.map_err(gave_up)?
    }
}
