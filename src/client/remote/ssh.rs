//! One `ssh` process that carries every question to a box, and its stream of updates.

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
const ERROR_BYTES_KEPT: usize = 4096;
const ERROR_LINES_SHOWN: usize = 3;
const ERROR_COLUMNS: usize = 400;
/// How long ssh has to say why, once its output has ended.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);

type ReplySender = mpsc::Sender<Result<Json>>;
type PendingRequest = (Option<Json>, ReplySender);

pub(super) struct SshLink {
    arguments: Vec<String>,
    login: Mutex<Option<Arc<Login>>>,
}

struct Login {
    questions: mpsc::UnboundedSender<PendingRequest>,
    state: Arc<LoginState>,
    task: AbortHandle,
}

#[derive(Default)]
struct LoginState {
    listeners: Mutex<HashMap<u64, ReplySender>>,
    /// How much of the next line has come.
    partial: AtomicUsize,
    ended: OnceLock<Error>,
}

impl Drop for Login {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The replies to one question.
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

    pub fn partial(&self) -> usize {
        self.login.state.partial.load(Ordering::Relaxed)
    }
}

impl SshLink {
    pub fn new(arguments: Vec<String>) -> Self {
        Self { arguments, login: Mutex::default() }
    }

    /// Logs in if need be. With no `ask`, the replies are updates.
    pub fn send(&self, ask: Option<&Request>) -> Result<Replies> {
        let mut current = self.login.lock().unwrap_or_else(PoisonError::into_inner);
        let login = match current.as_ref().filter(|login| !login.questions.is_closed()) {
            Some(login) => login.clone(),
            None => current.insert(Arc::new(self.log_in()?)).clone(),
        };
        let (listener, receiver) = mpsc::channel(BUFFERED_REPLIES);
        // If ssh has just ended, the listener is dropped and the caller hears why.
        let _ = login.questions.send((ask.map(protocol::json).transpose()?, listener));
        Ok(Replies { receiver, login })
    }

    /// The next question logs in anew. The process ends once nobody waits on it.
    pub fn disconnect(&self) {
        self.login.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn log_in(&self) -> Result<Login> {
        let mut command = Command::new("ssh");
        // A jump host's ssh does not inherit BatchMode.
        command.args(&self.arguments).env("SSH_ASKPASS_REQUIRE", "never").env_remove(super::http::TOKEN_VARIABLE);
        let (process, input, output, errors) =
            PipedChild::spawn(&mut command).map_err(|cause| Error::unavailable(format!("can't run ssh: {cause}")))?;
        let (questions, mut asked) = mpsc::unbounded_channel();
        let state = Arc::<LoginState>::default();
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let _process = process;
            let mut said = Vec::new();
            let cut_short = {
                let mut listening = std::pin::pin!(collect(errors, &mut said));
                let talking = async { tokio::try_join!(shared.write(input, &mut asked), shared.read(output)) };
                let mut talking = std::pin::pin!(talking);
                tokio::select! {
                    talked = &mut talking => {
                        let _ = tokio::time::timeout(STDERR_TIMEOUT, listening).await;
                        talked
                    }
                    () = &mut listening => talking.await,
                }
            };
            shared.ended.get_or_init(|| cut_short.err().flatten().unwrap_or_else(|| cause(&said)));
            asked.close();
            shared.listeners().clear();
        });
        Ok(Login { questions, state, task: task.abort_handle() })
    }
}

/// Both directions end in an error, which is `None` where ssh itself knows the cause.
impl LoginState {
    fn listeners(&self) -> std::sync::MutexGuard<'_, HashMap<u64, ReplySender>> {
        self.listeners.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn write(
        &self,
        mut input: ChildStdin,
        asked: &mut mpsc::UnboundedReceiver<PendingRequest>,
    ) -> Result<(), Option<Error>> {
        for id in 1.. {
            let (ask, listener) = asked.recv().await.ok_or(None)?;
            self.listeners().retain(|_, listener| !listener.is_closed());
            self.listeners().insert(id, listener);
            input.write_all(protocol::line(&RequestEnvelope { id, ask })?.as_bytes()).await.map_err(|_| None)?;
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
            // Any other line is something that the far user's shell prints as it starts.
            if line.ends_with(b"\n")
                && let Ok(BridgeReply { to, answer }) = serde_json::from_slice(&std::mem::take(&mut line))
            {
                let listener = self.listeners().get(&to).cloned();
                if let Some(listener) = listener {
                    let _ = listener.send(answer).await;
                }
            }
            self.partial.store(line.len(), Ordering::Relaxed);
        }
    }
}

async fn collect(mut errors: ChildStderr, said: &mut Vec<u8>) {
    while errors.read_buf(said).await.is_ok_and(|read| read > 0) {
        said.drain(..said.len().saturating_sub(ERROR_BYTES_KEPT));
    }
}

/// The last things that ssh, the far shell or the far program said.
fn cause(said: &[u8]) -> Error {
    let said = String::from_utf8_lossy(said);
    let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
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
