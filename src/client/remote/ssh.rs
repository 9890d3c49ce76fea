//! One `ssh` process that carries all requests to a box, and the box's stream of updates.

use std::collections::HashMap;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::protocol::{self, BridgeReply, Json, Request, RequestEnvelope};
use crate::client::MAX_UPDATE_BYTES;
use crate::model::{Error, Result, text};
use crate::os::PipedChild;

const BUFFERED_REPLIES: usize = 16;
const MAX_STDERR_BYTES: usize = 4096;
const ERROR_LINES_SHOWN: usize = 3;
const ERROR_COLUMNS: usize = 400;
/// How long to wait for ssh's error message after its standard output has closed.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);

type ReplySender = mpsc::Sender<Result<Json>>;
type PendingRequest = (Option<Json>, ReplySender);

pub(super) struct SshLink {
    arguments: Vec<String>,
    login: Mutex<Option<Arc<Login>>>,
}

struct Login {
    requests: mpsc::UnboundedSender<PendingRequest>,
    state: Arc<LoginState>,
    task: AbortHandle,
}

#[derive(Default)]
struct LoginState {
    reply_senders: Mutex<HashMap<u64, ReplySender>>,
    /// How many bytes of the next line have arrived.
    buffered_bytes: AtomicUsize,
    ended: OnceLock<Error>,
}

impl Drop for Login {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The replies to one request.
pub(super) struct Replies {
    receiver: mpsc::Receiver<Result<Json>>,
    login: Arc<Login>,
}

impl Replies {
    pub async fn next(&mut self) -> Result<Json> {
        let reply = self.receiver.recv().await;
        let ended = || self.login.state.ended.get().cloned().unwrap_or_else(|| Error::unavailable("ssh was closed"));
        reply.unwrap_or_else(|| Err(ended()))
    }

    pub fn buffered_bytes(&self) -> usize {
        self.login.state.buffered_bytes.load(Ordering::Relaxed)
    }
}

impl SshLink {
    pub fn new(arguments: Vec<String>) -> Self {
        Self { arguments, login: Mutex::default() }
    }

    /// Logs in first if necessary. With no `request`, it subscribes to updates.
    pub fn send(&self, request: Option<&Request>) -> Result<Replies> {
        let mut current = self.login.lock().unwrap_or_else(PoisonError::into_inner);
        let login = match current.as_ref().filter(|login| !login.requests.is_closed()) {
            Some(login) => login.clone(),
            None => current.insert(Arc::new(self.log_in()?)).clone(),
        };
        let (sender, receiver) = mpsc::channel(BUFFERED_REPLIES);
        // If ssh has just exited, the sender is dropped, and `Replies::next` returns the cause.
        let _ = login.requests.send((request.map(protocol::json).transpose()?, sender));
        Ok(Replies { receiver, login })
    }

    /// The next request logs in again. The old process is ended once its last `Replies` is dropped.
    pub fn disconnect(&self) {
        self.login.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn log_in(&self) -> Result<Login> {
        let mut command = Command::new("ssh");
        // A jump host's ssh does not inherit BatchMode.
        command.args(&self.arguments).env("SSH_ASKPASS_REQUIRE", "never").env_remove(super::http::TOKEN_VARIABLE);
        let (process, input, output, errors) =
            PipedChild::spawn(&mut command).map_err(|cause| Error::unavailable(format!("can't run ssh: {cause}")))?;
        let (requests, mut request_queue) = mpsc::unbounded_channel();
        let state = Arc::<LoginState>::default();
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let _process = process;
            let mut stderr = Vec::new();
            let outcome = {
                let mut read_stderr = std::pin::pin!(collect_stderr(errors, &mut stderr));
                let exchange = async { tokio::try_join!(shared.write(input, &mut request_queue), shared.read(output)) };
                let mut exchange = std::pin::pin!(exchange);
                tokio::select! {
                    result = &mut exchange => {
                        let _ = tokio::time::timeout(STDERR_TIMEOUT, read_stderr).await;
                        result
                    }
                    () = &mut read_stderr => exchange.await,
                }
            };
            shared.ended.get_or_init(|| outcome.err().flatten().unwrap_or_else(|| error_from_stderr(&stderr)));
            request_queue.close();
            shared.reply_senders().clear();
        });
        Ok(Login { requests, state, task: task.abort_handle() })
    }
}

/// `write` and `read` return only on failure. `Err(None)` means that the cause is in ssh's standard error.
impl LoginState {
    fn reply_senders(&self) -> std::sync::MutexGuard<'_, HashMap<u64, ReplySender>> {
        self.reply_senders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn write(
        &self,
        mut input: ChildStdin,
        request_queue: &mut mpsc::UnboundedReceiver<PendingRequest>,
    ) -> Result<(), Option<Error>> {
        for id in 1.. {
            let (request, sender) = request_queue.recv().await.ok_or(None)?;
            self.reply_senders().retain(|_, sender| !sender.is_closed());
            self.reply_senders().insert(id, sender);
            input
                .write_all(protocol::line(&RequestEnvelope { id, ask: request })?.as_bytes())
                .await
                .map_err(|_| None)?;
        }
        Err(None)
    }

    async fn read(&self, output: ChildStdout) -> Result<(), Option<Error>> {
        let mut output = BufReader::with_capacity(64 << 10, output);
        let mut line = Vec::new();
        loop {
            let chunk = output.fill_buf().await.ok().filter(|chunk| !chunk.is_empty()).ok_or(None)?;
            let taken = memchr::memchr(b'\n', chunk).map_or(chunk.len(), |at| at + 1);
            line.extend_from_slice(&chunk[..taken]);
            output.consume(taken);
            if line.len() > MAX_UPDATE_BYTES {
                return Err(Some(Error::too_large(format!("an answer is over {} MiB", MAX_UPDATE_BYTES >> 20))));
            }
            // Lines that are not replies are ignored: the remote shell may print some as it starts.
            if line.ends_with(b"\n")
                && let Ok(BridgeReply { to, answer }) = serde_json::from_slice(&std::mem::take(&mut line))
            {
                let sender = self.reply_senders().get(&to).cloned();
                if let Some(sender) = sender {
                    let _ = sender.send(answer).await;
                }
            }
            self.buffered_bytes.store(line.len(), Ordering::Relaxed);
        }
    }
}

async fn collect_stderr(mut errors: ChildStderr, stderr: &mut Vec<u8>) {
    while errors.read_buf(stderr).await.is_ok_and(|read| read > 0) {
        stderr.drain(..stderr.len().saturating_sub(MAX_STDERR_BYTES));
    }
}

/// Builds an error from the last lines that ssh, the remote shell or the remote program wrote to standard error.
fn error_from_stderr(stderr: &[u8]) -> Error {
    let stderr = String::from_utf8_lossy(stderr);
    let lines: Vec<_> = stderr.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = lines[lines.len().saturating_sub(ERROR_LINES_SHOWN)..].join(" ");
    let shown = text::fit(&text::sanitize(&last), ERROR_COLUMNS).into_owned();
    if last.is_empty() {
        Error::unavailable("ssh ended, and gave no reason")
    } else if last.contains("Permission denied (") {
        Error::forbidden(shown)
    } else if ["not found", "No such file or directory"].iter().any(|words| last.ends_with(words)) {
        Error::unavailable(format!("{shown}; if that is unstuck, give its path as this source's program"))
    } else {
        Error::unavailable(shown)
    }
}
