//! The sessions of one CLI, kept up to date from one read to the next.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::finder::{Finder, Found, Holder, Status};
use super::history::History;
use super::judge::Judge;
use super::processes::is_in_our_run;
use super::recent::RecentFiles;
use super::turn::{Turn, moment_of};
use crate::agent::{self, Cli};
use crate::model::{Awake, Error, Evidence, Millis, Now, Pane, Result, SessionRow, Timestamp};
use crate::os::{self, Markers};
use crate::sources::SourceSpec;
use crate::sources::support::warnings::Warnings;
use crate::supervisor::runner::Sampler;

const CLOSED_SHOWN_FOR: Millis = Millis::secs(86_400);
const MAX_CLOSED: usize = 200;
/// The bytes of transcripts that one read counts tokens in. A large one takes several reads.
const COUNTED_PER_READ: u64 = 16 << 20;
/// A CLI writes to its transcript once more as it exits, which may be just after its keeper marked it.
const EXIT_WRITE_DELAY: Millis = Millis::secs(5);

pub(super) struct Sessions {
    pub spec: SourceSpec,
    pub finder: Box<dyn Finder>,
    by_id: BTreeMap<String, Session>,
    markers: RecentFiles,
}

pub(super) struct Session {
    pub cli: &'static dyn Cli,
    pub found: Found,
    pub history: Option<History>,
    /// Why its transcript can't be read.
    pub error: Option<String>,
    /// `None` unless it is open.
    pub status: Option<Status>,
    /// When the status began, if that is known.
    pub status_at: Option<Timestamp>,
    pub judge: Judge,
    pub archived_at: Option<Timestamp>,
    is_in_our_run: bool,
    /// For its detail: the pane that was last found and when, and the samples of its processes.
    pub pane: Option<(Option<Pane>, Awake)>,
    pub detail_sampler: Sampler,
}

impl Sessions {
    pub fn new(finder: Box<dyn Finder>, spec: SourceSpec) -> Self {
        Self { spec, finder, by_id: BTreeMap::new(), markers: RecentFiles::default() }
    }

    pub fn archive(&self) -> Markers {
        Markers(self.spec.data_dir.join("archived"))
    }

    pub fn update(&mut self, warnings: &mut Warnings) {
        let now = os::now();
        let found = self.find(now.wall - CLOSED_SHOWN_FOR, warnings);
        let mut archived = self.marker_times(&self.archive(), warnings);
        let mut before = std::mem::take(&mut self.by_id);
        let is_first_read = before.is_empty();
        for found in found {
            let mut session = before.remove(&found.id).unwrap_or_else(|| Session::new(self.finder.cli()));
            session.archived_at = archived.remove(&found.id);
            session.update(found, self.finder.as_mut(), &self.spec, now);
            self.by_id.insert(session.found.id.clone(), session);
        }
        let mut histories: Vec<_> = self.by_id.values_mut().filter_map(|session| session.history.as_mut()).collect();
        histories.sort_by_cached_key(|history| history.uncounted_bytes());
        // A command reads only once, and a count that it can't finish would show nothing.
        histories.retain(|history| !is_first_read || history.uncounted_bytes() <= COUNTED_PER_READ);
        let mut budget = COUNTED_PER_READ;
        histories.into_iter().for_each(|history| history.count_spend(&mut budget));
    }

    fn find(&mut self, since: Timestamp, warnings: &mut Warnings) -> Vec<Found> {
        let mut found = self.finder.find(since, warnings);
        // A cached listing may not have a session that has just closed, or may have it with an old time.
        let is_open = |id: &str| found.iter().any(|found| found.id == id && found.process().is_some());
        if self.by_id.values().any(|session| session.status.is_some() && !is_open(&session.found.id)) {
            self.finder.clear_cache();
            found = self.finder.find(since, &mut Warnings::default());
        }
        let ours = self.marker_times(&self.spec.home.conversations(), warnings);
        let was_ours = |found: &Found| ours.get(&found.id).is_some_and(|at| found.modified <= *at + EXIT_WRITE_DELAY);
        found.retain(|found| agent::is_session_id(&found.id) && (found.process().is_some() || !was_ours(found)));
        found.sort_by_key(|found| (found.process().is_none(), std::cmp::Reverse(found.modified)));
        let mut seen = HashSet::new();
        found.retain(|found| seen.insert(found.id.clone()));
        let listed = found.iter().filter(|found| found.process().is_some()).count() + MAX_CLOSED;
        found.truncate(listed);
        found
    }

    fn marker_times(&mut self, markers: &Markers, warnings: &mut Warnings) -> HashMap<String, Timestamp> {
        let files = self.markers.list(&markers.0, 0, Timestamp::default(), warnings).into_iter();
        files.filter_map(|(path, at)| Some((path.file_name()?.to_str()?.to_owned(), at))).collect()
    }

    pub fn rows(&self) -> Vec<SessionRow> {
        let now = os::now();
        self.by_id.values().filter(|session| session.is_listed()).map(|session| session.row(&self.spec, now)).collect()
    }

    /// The session as of the latest read.
    pub fn get(&mut self, id: &str) -> Result<&mut Session> {
        self.get_with_finder(id).map(|(session, _)| session)
    }

    pub fn get_with_finder(&mut self, id: &str) -> Result<(&mut Session, &mut dyn Finder)> {
        if !self.by_id.contains_key(id) {
            self.update(&mut Warnings::default());
        }
        let session = self.by_id.get_mut(id).filter(|session| session.is_listed());
        let session = session.ok_or_else(|| Error::not_found(format!("{} has no session {id:?}", self.spec.name)))?;
        Ok((session, self.finder.as_mut()))
    }

    /// The session as it is now, with nothing taken from a cache.
    pub fn look_again(&mut self, id: &str) -> Result<&Session> {
        self.finder.clear_cache();
        self.markers.clear();
        self.update(&mut Warnings::default());
        self.get(id).map(|session| &*session)
    }
}

impl Session {
    fn new(cli: &'static dyn Cli) -> Self {
        Self {
            cli,
            found: Found::default(),
            history: None,
            error: None,
            status: None,
            status_at: None,
            judge: Judge::default(),
            archived_at: None,
            is_in_our_run: false,
            pane: None,
            detail_sampler: Sampler::default(),
        }
    }

    fn update(&mut self, found: Found, finder: &mut dyn Finder, spec: &SourceSpec, now: Now) {
        let before = std::mem::replace(&mut self.found, found);
        if before.holder != self.found.holder {
            self.is_in_our_run = self.found.process().is_some_and(|process| is_in_our_run(process, &spec.home));
            self.judge = Judge::default();
            self.pane = None;
        }
        if self.is_in_our_run {
            self.status = Some(Status::Working);
            return;
        }
        let is_settled = before.holder == Holder::Nobody && self.found.holder == Holder::Nobody;
        if !is_settled || before.modified != self.found.modified || self.error.is_some() {
            self.read_transcript(spec, now);
        }
        let status = self.found.process().map(|_| finder.status(&self.found, self.turn()));
        let (status, reported_at) = status.unzip();
        let was_asking = self.is_asking();
        self.status = status;
        self.status_at = reported_at.flatten().or(was_asking.then_some(now.wall)).or(self.status_at);
        if self.is_working() {
            if self.turn().is_some_and(|turn| turn.open_tool().is_none())
                && let Some((history, retry)) = self.history.as_mut().zip(finder.latest_retry(&self.found.id))
            {
                history.note_retry(retry, now);
            }
            let evidence = self.evidence(now);
            self.judge.observe(&self.found, finder, &evidence, spec.stall);
        }
    }

    fn read_transcript(&mut self, spec: &SourceSpec, now: Now) {
        let is_working = self.is_working();
        let Some(transcript) = &self.found.transcript else { return };
        self.history.take_if(|history| history.transcript() != transcript);
        let new = || History::new(self.cli, &spec.path, &self.found.id, transcript.clone());
        let read = self.history.get_or_insert_with(new).update(self.found.modified, is_working, now);
        self.error = read.err().map(|error| error.message);
    }

    /// A subagent is part of its parent's row, and a session that was closed before its first prompt has none.
    fn is_listed(&self) -> bool {
        let facts = self.history.as_ref().map(|history| &history.facts);
        let is_damaged = self.error.is_some() || facts.is_some_and(|it| it.problem.is_some() || it.is_cut_short);
        !self.is_in_our_run
            && !facts.is_some_and(|facts| facts.is_subagent)
            && (self.status.is_some() || self.turn().is_some() || is_damaged)
    }

    pub fn turn(&self) -> Option<&Turn> {
        self.history.as_ref()?.facts.turn.as_ref()
    }

    pub fn directory(&self) -> Option<&str> {
        self.found.directory.as_deref().or_else(|| self.history.as_ref()?.facts.directory.as_deref())
    }

    pub fn is_working(&self) -> bool {
        matches!(self.status, Some(Status::Working | Status::Unclear(_)))
    }

    pub fn is_asking(&self) -> bool {
        matches!(self.status, Some(Status::AsksPermission | Status::Asks(_)))
    }

    pub fn is_in_turn(&self) -> bool {
        self.is_working() || self.is_asking()
    }

    /// When its status last changed, or else when its process started.
    pub fn resumed_at(&self, now: Now) -> Awake {
        let started_at = self.found.process().and_then(os::started_at);
        self.status_at.or(started_at).map_or(Awake(0), |at| moment_of(at, now).awake)
    }

    pub fn evidence(&self, now: Now) -> Evidence {
        let without_turn = || Evidence::starting_at(self.resumed_at(now));
        self.turn().map_or_else(without_turn, |turn| turn.evidence(now.awake))
    }
}
