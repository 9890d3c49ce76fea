//! Reads or stops a run when no engine is running. Neither needs room on the disk.

use std::io::{self, BufRead, BufReader, Write};
use std::time::Duration;

use crate::model::{Error, Exit, Liveness, Report, Result, RunId, Span};
use crate::os::Home;
use crate::os::{self, StdStream};
use crate::supervisor::keeper::Folder;
use crate::supervisor::keeper::protocol::{self, Ending, KeeperMessage, Leader, Request};

const TIMEOUT: Duration = Duration::from_millis(500);

/// Returns once the run's processes are gone. The next engine learns of that from the keeper.
pub(crate) async fn stop_offline(home: &Home, run: RunId, grace: Span) -> Result<()> {
    let (reports, mut reported) = tokio::sync::mpsc::unbounded_channel();
    let mut runner = super::Runner::new(home.clone(), reports);
    runner.stop(run, grace);
    loop {
        match reported.recv().await {
            Some(Report::Gone { .. }) => return Ok(()),
            Some(Report::Unkillable { .. }) | None => {
                return Err(Error::failed(format!("the kill failed: run {run} is still there")));
            }
            Some(_) => {}
        }
    }
}

/// It takes no lock and sends no signal.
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
