//! Reads a run's state when no engine is running. It takes no lock, sends no signal and writes nothing.

use std::io::{self, BufRead, BufReader, Write};
use std::time::Duration;

use crate::model::{Exit, Liveness, Report, RunId};
use crate::os::Home;
use crate::os::{self, StdStream};
use crate::supervisor::keeper::Folder;
use crate::supervisor::keeper::protocol::{self, Ending, KeeperMessage, Leader, Request};

const TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) fn read_offline(home: &Home, run: RunId) -> Vec<Report> {
    let folder = Folder(home.run(run));
    // The tree's sample is reported first, so that the verdict on the keeper's evidence can use it.
    let mut reports = Vec::from(super::sampling::sample_once(home, run));
    reports.extend(ask(&folder, run).unwrap_or_else(|_| {
        let is_dead = |process| os::liveness(process) == Liveness::Dead;
        let record = folder.record().ok().flatten();
        let vanished = record.as_ref().is_some_and(|record| {
            is_dead(&record.keeper) && record.leader.iter().all(|leader| is_dead(&leader.process))
        });
        let lost = || vanished.then(|| Ending::unseen(Exit::Lost("its keeper is gone".to_owned())));
        vec![folder.ending().ok().flatten().or_else(lost).map_or(Report::NoAnswer { run }, |ending| ending.report(run))]
    }));
    reports
}

fn ask(folder: &Folder, run: RunId) -> io::Result<Vec<Report>> {
    let asked = os::awake();
    let mut stream = StdStream::connect(&*os::socket_address(&folder.socket())?)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(&[protocol::encode(&Request::Follow), protocol::encode(&Request::Probe)].concat())?;
    let mut reports = Vec::new();
    for line in BufReader::new(stream).split(b'\n') {
        match protocol::decode(&line?) {
            Some(KeeperMessage::Started(Leader { process, at })) => reports.push(Report::Started { run, process, at }),
            Some(KeeperMessage::Ended(ending)) => return Ok(vec![ending.report(run)]),
            Some(KeeperMessage::Evidence(evidence)) if evidence.as_of >= asked => {
                reports.push(Report::Evidence { run, evidence });
                return Ok(reports);
            }
            _ => {}
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
