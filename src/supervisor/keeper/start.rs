//! From an order to a running command, at most once for each run.

use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::folder::{Folder, Lock, Record};
use super::log::Log;
use super::observer::Observer;
use super::peers::{Peer, Peers};
use super::protocol::{self, Ending, KeeperMessage, Leader, StartRequest};
use super::serve::{Keeper, Run};
use crate::model::{Exit, ProcessId};
use crate::os::{self, PlainListener, PlainStream, Reaper};

struct Claim {
    lock: Lock,
    listener: PlainListener,
    record: Record,
    log: Log,
}

/// `None` if there is nothing to keep: the order never came, the run is another keeper's, or it can't start.
pub(super) fn start(path: &Path) -> Option<Keeper> {
    let (mut reaper, stream) = Reaper::become_supervisor().ok()?;
    // Done while the order may still be on its way.
    let keeper = os::identify(std::process::id()).ok();
    let (order, received) = read_start_request(&stream)?;
    let mut engine = Peer::new(stream, received, true);
    let not_started = |cause: String| Ending::unseen(Exit::NotStarted(cause));
    // From inside the folder no path is too long for a socket, and the engine's directory is not held busy.
    let folder = Folder(".".into());
    let claimed = std::env::set_current_dir(path).and_then(|()| claim(&folder, &order, keeper));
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
    os::set_descriptor_limit(order.descriptor_limit);
    let mut observer = Observer::new(&order.launch, &order.watch_files);
    let (process, output) = match reaper.spawn(&order.program, &order.launch, order.tty) {
        Ok(spawned) => spawned,
        Err(cause) => {
            // The engine has just seen the file itself.
            let hint = match cause.kind() {
                io::ErrorKind::NotFound => "; its #! line may name a missing program, or end in a Windows line ending",
                _ => "",
            };
            let ending = not_started(format!("can't run {:?}: {cause}{hint}", order.launch.command.first()?));
            let _ = folder.write_ending(&ending);
            engine.send(&KeeperMessage::Ended(ending));
            return None;
        }
    };
    let leftovers = order.leftovers;
    // The environment goes before anything that lasts is allocated among it.
    drop(order);
    let leader = Leader { process, at: os::awake() };
    observer.begin(record.keeper.clone(), leader.process.clone(), leader.at);
    record.leader = Some(leader.clone());
    // Without this line a sweep still finds the leader, by its session and its marker.
    let _ = folder.write_record(&record);
    engine.send(&KeeperMessage::Started(leader.clone()));
    let run = Run {
        keeper: record.keeper,
        leader,
        term_grace: record.term_grace,
        leftovers,
        reaper,
        output: Some(output),
        log,
    };
    Some(Keeper::new(folder, lock, Peers::new(listener, engine), run, observer))
}

/// The order, and whatever came after it.
fn read_start_request(stream: &PlainStream) -> Option<(StartRequest, Vec<u8>)> {
    let mut reader = BufReader::with_capacity(512, stream);
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line).ok()?;
    Some((protocol::decode(&line)?, reader.buffer().to_vec()))
}

/// `None` if the run is, or was, another keeper's.
fn claim(folder: &Folder, order: &StartRequest, keeper: Option<ProcessId>) -> io::Result<Option<Claim>> {
    let Some(lock) = folder.lock()? else { return Ok(None) };
    if folder.is_used()? {
        return Ok(None);
    }
    let keeper = keeper.ok_or_else(|| io::Error::other("the keeper can't identify itself"))?;
    let record = Record { keeper, term_grace: order.term_grace, leader: None };
    let listener = os::listen(&folder.socket())?;
    folder.write_record(&record)?;
    Ok(Some(Claim { lock, listener, record, log: Log::create(folder.path())? }))
}
