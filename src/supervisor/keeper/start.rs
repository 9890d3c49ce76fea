//! Reads the start request and starts the command, at most once for each run.

use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::folder::{Folder, Lock, Record};
use super::log::Log;
use super::observer::Observer;
use super::peers::{Peer, Peers};
use super::protocol::{self, Ending, KeeperMessage, Leader, StartRequest};
use super::serve::{Keeper, Run};
use crate::model::{Exit, ProcessId};
use crate::os::{self, Reaper, StdListener, StdStream};

struct Claim {
    lock: Lock,
    listener: StdListener,
    record: Record,
    log: Log,
}

/// `None` if there is no run to supervise: no request came, another keeper has the run, or the command can't start.
pub(super) fn start(path: &Path) -> Option<Keeper> {
    let (mut reaper, stream) = Reaper::become_supervisor().ok()?;
    // Done first, to use the time until the request arrives.
    let keeper = os::identify(std::process::id()).ok();
    let (request, received) = read_start_request(&stream)?;
    let mut engine = Peer::new(stream, received, true);
    let not_started = |cause: String| Ending::unseen(Exit::NotStarted(cause));
    // Changing into the folder keeps the socket's path short, and avoids holding the engine's working directory busy.
    let folder = Folder(".".into());
    let claimed = std::env::set_current_dir(path).and_then(|()| claim(&folder, &request, keeper));
    let Claim { lock, listener, mut record, log } = match claimed {
        Ok(claim) => claim?,
        Err(cause) => {
            engine.send(&KeeperMessage::Ended(not_started(format!(
                "can't record the run in {}: {cause}",
                path.display()
            ))));
            return None;
        }
    };
    os::set_descriptor_limit(request.descriptor_limit);
    let mut observer = Observer::new(&request.launch, &request.watch_files);
    let (process, output) = match reaper.spawn(&request.program, &request.launch, request.tty) {
        Ok(spawned) => spawned,
        Err(cause) => {
            // The engine has just checked that the program exists, so what is missing is probably its interpreter.
            let hint = match cause.kind() {
                io::ErrorKind::NotFound => "; its #! line may name a missing program, or end in a Windows line ending",
                _ => "",
            };
            let ending = not_started(format!("can't run {:?}: {cause}{hint}", request.launch.command.first()?));
            let _ = folder.write_ending(&ending);
            engine.send(&KeeperMessage::Ended(ending));
            return None;
        }
    };
    os::lift_lifetime_limits();
    let StartRequest { leftovers, is_resumable, .. } = request;
    // Free the environment before long-lived allocations land between its blocks and pin their pages.
    drop(request);
    let leader = Leader { process, at: os::awake() };
    observer.begin(record.keeper.clone(), leader.process.clone(), leader.at);
    record.leader = Some(leader.clone());
    // If this write fails, a sweep still finds the leader by its process session and its marker variables.
    let _ = folder.write_record(&record);
    engine.send(&KeeperMessage::Started(leader.clone()));
    let run = Run {
        keeper: record.keeper,
        leader,
        term_grace: record.term_grace,
        leftovers,
        is_resumable,
        reaper,
        output: Some(output),
        log,
    };
    Some(Keeper::new(folder, lock, Peers::new(listener, engine), run, observer))
}

/// Returns the request, and any bytes that were read after it.
fn read_start_request(stream: &StdStream) -> Option<(StartRequest, Vec<u8>)> {
    let mut reader = BufReader::with_capacity(512, stream);
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line).ok()?;
    Some((protocol::decode(&line)?, reader.buffer().to_vec()))
}

/// `None` if the run is, or was, another keeper's.
fn claim(folder: &Folder, request: &StartRequest, keeper: Option<ProcessId>) -> io::Result<Option<Claim>> {
    let Some(lock) = folder.lock()? else { return Ok(None) };
    if folder.is_used()? {
        return Ok(None);
    }
    let keeper = keeper.ok_or_else(|| io::Error::other("the keeper can't identify itself"))?;
    let record = Record { keeper, term_grace: request.term_grace, leader: None };
    let listener = os::listen(&folder.socket())?;
    folder.write_record(&record)?;
    Ok(Some(Claim { lock, listener, record, log: Log::create(folder.path())? }))
}
