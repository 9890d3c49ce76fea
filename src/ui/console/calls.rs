//! Everything slow: the calls that the app asks for, and what comes back.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::rows::Key;
use crate::export::{self, Format};
use crate::model::{Action, Caller, Detail, Done, Error, LogChunk, LogCursor, Millis, Preview, Result, Snapshot};
use crate::sources::Provider;

const READ_LIMIT: Millis = Millis::secs(30);
const CALLS_AT_ONCE: usize = 16;
/// Rows that the selection only passes over are not fetched.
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
    Log { session: Key, from: Option<LogCursor>, after: Millis },
    Export(Format),
}

pub(super) enum CallResult {
    /// One for each order, in their sequence.
    Previews(ProposalId, Vec<Result<Preview>>),
    Acted(Vec<(SourceAction, Result<Done>)>),
    Detail(Key, Result<Box<Detail>>),
    Log {
        session: Key,
        from: Option<LogCursor>,
        chunk: Result<LogChunk>,
    },
    Exported(Result<PathBuf>),
}

/// Of the calls in one lane, only the newest matters.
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
            ProviderCall::Preview(proposal, orders) => {
                let preview =
                    |order: SourceAction| async move { in_time(provider.preview(&order.source, order.action)).await };
                CallResult::Previews(
                    proposal,
                    stream::iter(orders).map(preview).buffered(CALLS_AT_ONCE).collect().await,
                )
            }
            // No time limit: ending a run takes as long as its grace, and the result must be the real one.
            ProviderCall::Act(orders) => {
                let act = |order: SourceAction| async move {
                    let result = provider.act(&order.source, order.action.clone(), caller).await;
                    (order, result)
                };
                CallResult::Acted(stream::iter(orders).map(act).buffer_unordered(CALLS_AT_ONCE).collect().await)
            }
            ProviderCall::Detail(session) => {
                sleep(DETAIL_DELAY).await;
                let detail = in_time(provider.detail(&session.source, &session.name)).await;
                CallResult::Detail(session, detail.map(Box::new))
            }
            ProviderCall::Log { session, from, after } => {
                sleep(after.into()).await;
                let chunk = in_time(provider.log(&session.source, &session.name, from.clone())).await;
                CallResult::Log { session, from, chunk }
            }
            ProviderCall::Export(format) => CallResult::Exported(self.export(format).await),
        }
    }

    async fn export(self, format: Format) -> Result<PathBuf> {
        let snapshot = in_time(async { Ok(self.provider.snapshot().await) }).await?;
        let write = tokio::task::spawn_blocking(move || save_as_new(&snapshot, format, &self.folder));
        write.await.map_err(Error::doing("can't export"))?
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Err(Error::unavailable(format!("the source gave no answer in {READ_LIMIT}")));
    timeout(READ_LIMIT.into(), call).await.unwrap_or_else(late)
}

fn save_as_new(snapshot: &Snapshot, format: Format, folder: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(folder).map_err(Error::doing("can't export to the current directory"))?;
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
