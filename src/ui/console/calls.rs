//! The slow calls to the provider that the app requests, and their results.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::rows::Key;
use crate::export::{self, Format};
use crate::model::{
    Action, Caller, Detail, Done, Error, ErrorKind, LogChunk, LogCursor, Millis, Preview, Result, Snapshot,
};
use crate::os;
use crate::sources::Provider;

const READ_TIMEOUT: Millis = Millis::secs(30);
const MAX_CONCURRENT_CALLS: usize = 16;
/// Debounces the fetch, so that rows that the cursor only passes over are not fetched.
const DETAIL_DELAY: Duration = Duration::from_millis(30);

/// An action and the source that it goes to.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct SourceAction {
    pub source: String,
    pub action: Action,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ProposalId(pub u64);

pub(super) enum ProviderCall {
    Preview(ProposalId, Vec<SourceAction>),
    Act(Vec<SourceAction>),
    Detail(Key),
    /// Asks for the detail, in order to go to the terminal that it names.
    Locate(Key),
    Log {
        session: Key,
        from: Option<LogCursor>,
        after: Millis,
    },
    Export(Format),
}

pub(super) enum CallResult {
    /// One preview for each action, in the same order.
    Previews(ProposalId, Vec<Result<Preview>>),
    Acted(Vec<(SourceAction, Result<Done>)>),
    Detail(Key, Result<Box<Detail>>),
    Located(Key, Result<Box<Detail>>),
    Log {
        session: Key,
        from: Option<LogCursor>,
        chunk: Result<LogChunk>,
    },
    Exported(Result<PathBuf>),
}

/// The kinds of call for which a new call cancels the previous one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum CallKind {
    Detail,
    Log,
}

impl ProviderCall {
    pub fn call_kind(&self) -> Option<CallKind> {
        match self {
            Self::Detail(_) => Some(CallKind::Detail),
            Self::Log { .. } => Some(CallKind::Log),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(super) struct ProviderCaller {
    pub provider: Arc<dyn Provider>,
    pub actor: String,
    /// Where exports go.
    pub folder: PathBuf,
}

impl ProviderCaller {
    pub async fn perform(self, call: ProviderCall) -> CallResult {
        let provider = &self.provider;
        let caller = &Caller::named(&self.actor);
        match call {
            ProviderCall::Preview(proposal, actions) => {
                let preview = |requested: SourceAction| async move {
                    with_timeout(provider.preview(&requested.source, requested.action)).await
                };
                CallResult::Previews(
                    proposal,
                    stream::iter(actions).map(preview).buffered(MAX_CONCURRENT_CALLS).collect().await,
                )
            }
            // No timeout: ending a run can take its whole grace period, and the real result must be shown.
            ProviderCall::Act(actions) => {
                let perform = |requested: SourceAction| async move {
                    let result = act(&**provider, requested.clone(), caller).await;
                    (requested, result)
                };
                CallResult::Acted(
                    stream::iter(actions).map(perform).buffer_unordered(MAX_CONCURRENT_CALLS).collect().await,
                )
            }
            ProviderCall::Detail(session) => {
                sleep(DETAIL_DELAY).await;
                let detail = with_timeout(provider.detail(&session.source, &session.name)).await;
                CallResult::Detail(session, detail.map(Box::new))
            }
            ProviderCall::Locate(session) => {
                let detail = with_timeout(provider.detail(&session.source, &session.name)).await;
                CallResult::Located(session, detail.map(Box::new))
            }
            ProviderCall::Log { session, from, after } => {
                sleep(after.into()).await;
                let chunk = with_timeout(provider.log(&session.source, &session.name, from.clone())).await;
                CallResult::Log { session, from, chunk }
            }
            ProviderCall::Export(format) => CallResult::Exported(self.export(format).await),
        }
    }

    async fn export(self, format: Format) -> Result<PathBuf> {
        let snapshot = with_timeout(async { Ok(self.provider.snapshot().await) }).await?;
        let write = os::blocking(move || save_as_new(&snapshot, format, &self.folder));
        write.await.map_err(Error::context("can't export"))?
    }
}

async fn act(provider: &dyn Provider, SourceAction { source, action }: SourceAction, caller: &Caller) -> Result<Done> {
    match (provider.act(&source, action.clone(), caller).await, action) {
        // An engine of release 0.1.0 does not know the action. There, the console's own check has to do.
        (Err(Error { kind: ErrorKind::Invalid, .. }), Action::KillIfStuck { session, run }) => {
            provider.act(&source, Action::Kill { session, run }, caller).await
        }
        (result, _) => result,
    }
}

async fn with_timeout<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let timed_out = |_| Err(Error::unavailable(format!("the source gave no answer in {READ_TIMEOUT}")));
    timeout(READ_TIMEOUT.into(), call).await.unwrap_or_else(timed_out)
}

fn save_as_new(snapshot: &Snapshot, format: Format, folder: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(folder).map_err(Error::context("can't export to the current directory"))?;
    let time = snapshot.taken_at.utc().format("%Y%m%dT%H%M%SZ");
    let extension = format.extension();
    let mut path = folder.join(format!("unstuck-{time}.{extension}"));
    for copy in 2.. {
        if !path.exists() {
            break;
        }
        path.set_file_name(format!("unstuck-{time}-{copy}.{extension}"));
    }
    export::save(snapshot, format, &path).map(|()| path)
}
