//! Pairs sessions with processes for the CLIs that record no pid: by directory, and by when each began.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::agent::Cli;
use crate::model::{Millis, ProcessId, Timestamp, text};
use crate::os;
use crate::sources::agents::finder::{Found, Holder, Mode};
use crate::sources::agents::processes::{ProcessList, mode_of, uses_root};

/// A CLI records that it has begun within this long of its process starting.
const MAX_START_UP: Millis = Millis::secs(120);
/// A process's start time is counted in ticks, so it may seem a little later than what the process wrote.
const CLOCK_ERROR: Millis = Millis(100);

/// A running CLI that uses our folder.
pub(super) struct Running {
    pub id: ProcessId,
    pub mode: Mode,
    pub directory: PathBuf,
    pub started_at: Timestamp,
    pub argv: Vec<String>,
}

/// Where a launcher has started a copy of the CLI, only the launcher is listed.
pub(super) fn running(list: &ProcessList, cli: &dyn Cli, root: &Path, headless: &[&str]) -> Vec<Running> {
    let pids: HashSet<u32> = list.processes.iter().map(|process| process.id.pid).collect();
    let launchers = list.processes.iter().filter(|process| !pids.contains(&process.parent));
    let ours = launchers.filter(|process| uses_root(cli, &|key| os::environment_variable(process.id.pid, key), root));
    ours.filter_map(|process| {
        Some(Running {
            id: process.id.clone(),
            mode: mode_of(&process.argv, headless),
            directory: os::working_directory(process.id.pid)?,
            started_at: os::started_at(&process.id)? - CLOCK_ERROR,
            argv: process.argv.clone(),
        })
    })
    .collect()
}

/// What a session's time says when its process has switched to it from another session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Times {
    /// It is the time of the switch, so it could be any process's.
    OfSession,
    /// It is still when the process began, so two sessions with different times have different processes.
    OfProcess,
}

/// Sets the holder of each session. Its time is when the process that last worked on it recorded that it had begun.
pub(super) fn pair(sessions: &mut [(Found, Option<Timestamp>)], running: &[Running], times: Times) {
    let may_hold = |process: &Running, found: &Found| {
        let is_here = found.directory.as_deref().is_some_and(|directory| Path::new(directory) == process.directory);
        (is_here || process.mode == Mode::Server) && found.modified >= process.started_at
    };
    let owner = |(found, began_at): &(Found, Option<Timestamp>)| {
        let named = running.iter().position(|process| process.argv.iter().any(|word| word.ends_with(&found.id)));
        let mut starters = (0..running.len()).filter(|&index| {
            let started_at = running[index].started_at;
            let start_up = started_at..started_at + MAX_START_UP;
            may_hold(&running[index], found) && began_at.is_some_and(|at| start_up.contains(&at))
        });
        // A process begins once, so it is not the starter if it had begun before this one did.
        let had_begun = |index: usize| {
            sessions.iter().any(|(other, at)| {
                may_hold(&running[index], other) && *at >= Some(running[index].started_at) && at < began_at
            })
        };
        let starter = starters.find(|&index| !had_begun(index));
        named.or(starter.filter(|_| starters.all(had_begun)))
    };
    let owners: Vec<Option<usize>> = sessions.iter().map(owner).collect();
    let is_of_another = |process: usize, session: usize| {
        let differs = |at: &Option<Timestamp>| at.zip(sessions[session].1).is_some_and(|(ours, its)| ours != its);
        let mut owned = sessions.iter().zip(&owners).filter(|(_, owner)| **owner == Some(process));
        times == Times::OfProcess && owners[session] != Some(process) && owned.any(|((_, at), _)| differs(at))
    };
    let holder = |(index, (found, _)): (usize, &(Found, _))| {
        // A process can switch to another session, and then it writes to that one.
        let is_later = |process, other: usize| {
            let other_found = &sessions[other].0;
            owners[other].is_none_or(|owner| owner == process)
                && !is_of_another(process, other)
                && may_hold(&running[process], other_found)
                && other_found.modified > found.modified
        };
        let is_latest = |process: &usize| !(0..sessions.len()).any(|other| is_later(*process, other));
        let keeps_one_session = |process: &usize| running[*process].mode == Mode::Headless;
        if let Some(process) = owners[index].filter(|process| keeps_one_session(process) || is_latest(process)) {
            return Holder::Process(running[process].id.clone(), running[process].mode.clone());
        }
        let is_free = |process: &usize| {
            !(is_of_another(*process, index) || keeps_one_session(process) && owners.contains(&Some(*process)))
        };
        let candidates = (0..running.len()).filter(|process| may_hold(&running[*process], found)).filter(is_free);
        let pids: Vec<String> = candidates.map(|process| running[process].id.pid.to_string()).collect();
        match pids.len() {
            0 => Holder::Nobody,
            count => Holder::Unknown(format!(
                "its CLI records no pid, and {} may have it ({})",
                text::count(count, "pid"),
                pids.join(", ")
            )),
        }
    };
    let holders: Vec<Holder> = sessions.iter().enumerate().map(holder).collect();
    sessions.iter_mut().zip(holders).for_each(|((found, _), holder)| found.holder = holder);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::BootId;

    /// Each process is a pid and its start, and each session is when it began and was last written. Returns for each
    /// session its pid, `?` or `-`.
    fn paired_by(times: Times, processes: &[(u32, i64)], sessions: &[(i64, i64)]) -> String {
        let at = |seconds: i64| Timestamp::from_unix_ms(seconds * 1000);
        let process = |&(pid, start): &(u32, i64)| Running {
            id: ProcessId { pid, start: 0, boot: BootId::default(), namespace: None },
            mode: Mode::Terminal,
            directory: "/repo".into(),
            started_at: at(start),
            argv: Vec::new(),
        };
        let session = |&(began, modified): &(i64, i64)| {
            let found =
                Found { id: "s".into(), directory: Some("/repo".into()), modified: at(modified), ..Found::default() };
            (found, Some(at(began)))
        };
        let mut sessions: Vec<_> = sessions.iter().map(session).collect();
        pair(&mut sessions, &processes.iter().map(process).collect::<Vec<_>>(), times);
        let shown = |(found, _): &(Found, _)| match &found.holder {
            Holder::Process(process, _) => process.pid.to_string(),
            Holder::Unknown(_) => "?".to_owned(),
            Holder::Nobody => "-".to_owned(),
        };
        sessions.iter().map(shown).collect()
    }

    #[test]
    fn a_session_is_paired_only_where_no_other_pairing_fits() {
        let paired = |processes, sessions| paired_by(Times::OfSession, processes, sessions);
        assert_eq!(paired(&[(1, 100)], &[(10, 50), (102, 500)]), "-1");
        assert_eq!(paired(&[(1, 100), (2, 110)], &[(102, 900), (112, 500)]), "12");
        assert_eq!(paired(&[(1, 100), (2, 101)], &[(102, 900), (103, 500)]), "??", "started together");
        assert_eq!(paired(&[(1, 100)], &[(102, 200), (700, 800)]), "??", "it may have switched");
        assert_eq!(paired(&[(1, 100)], &[(102, 900), (700, 800)]), "1?");
    }

    #[test]
    fn a_session_of_a_process_that_has_exited_leaves_the_open_one_paired() {
        assert_eq!(paired_by(Times::OfProcess, &[(1, 100)], &[(102, 200), (700, 800)]), "1-");
        assert_eq!(paired_by(Times::OfProcess, &[(1, 100)], &[(102, 200), (102, 800)]), "?1", "it switched");
    }
}
