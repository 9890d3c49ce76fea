//! Sends a run's own messages (`beat`, `waiting` and `done`) to its keeper.

use std::io::{self, BufRead, BufReader, Write};
use std::time::Duration;

use super::Folder;
use super::observer::shorten;
use super::protocol::{self, KeeperMessage, Request, RunMessage};
use crate::model::{Error, Result, RunId};
use crate::os::Home;
use crate::os::{self, StdStream};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Returns once the keeper has acknowledged the message. It needs no engine.
pub(crate) fn send_message(home: &Home, run: RunId, message: RunMessage) -> Result<()> {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, TimedOut, WouldBlock};
    let message = match message {
        RunMessage::Beat(note) => RunMessage::Beat(note.as_deref().map(shorten)),
        RunMessage::Waiting(note) => RunMessage::Waiting(note.as_deref().map(shorten)),
        done @ RunMessage::Done { .. } => done,
    };
    let no_keeper = || Error::not_found(format!("run {run} is not running"));
    match exchange(&Folder(home.run(run)), &Request::Say(message)) {
        Ok(Some(KeeperMessage::Heard)) => Ok(()),
        Ok(_) => Err(no_keeper()),
        Err(cause) => Err(match cause.kind() {
            NotFound | ConnectionRefused | ConnectionReset | BrokenPipe => no_keeper(),
            TimedOut | WouldBlock => Error::unavailable(format!("the keeper of run {run} does not answer")),
            _ => Error::failed(format!("can't reach the keeper of run {run}: {cause}")),
        }),
    }
}

fn exchange(folder: &Folder, request: &Request) -> io::Result<Option<KeeperMessage>> {
    let mut stream = StdStream::connect(&*os::socket_address(&folder.socket())?)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(&protocol::encode(request))?;
    let mut answer = Vec::new();
    BufReader::new(stream).read_until(b'\n', &mut answer)?;
    Ok(protocol::decode(&answer))
}
