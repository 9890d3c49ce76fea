//! What a session's transcripts say: its title, its latest turn and its spend. Each line is read once for each.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};
use std::path::Path;

use super::finder::Retry;
use super::transcript::Transcript;
use super::turn::Turn;
use crate::agent::{self, Cli, Event, Json, Line, Tokens};
use crate::model::{Millis, Now, Result, Timestamp};
use crate::sources::support::files::Stamp;
use crate::sources::support::strings::one_line;
use crate::supervisor::keeper::SourceSpend;

/// The first prompt is looked for in this much of a transcript.
const MAX_HEAD_BYTES: usize = 1 << 20;
const MAX_SUBAGENTS: usize = 256;
/// A database is read for this long after its latest change, since a read leaves out the newest rows.
const DATABASE_SETTLING: Millis = Millis::secs(1);

pub(super) struct History {
    cli: &'static dyn Cli,
    root: std::path::PathBuf,
    main: Reader,
    /// By the name that their lines are given.
    subagents: BTreeMap<String, Reader>,
    pub facts: Facts,
    retried_at: Timestamp,
}

#[derive(Default)]
pub(super) struct Facts {
    pub directory: Option<String>,
    pub title: Option<String>,
    pub first_prompt: Option<String>,
    pub is_subagent: bool,
    pub turn: Option<Turn>,
    /// What is wrong with the transcript.
    pub problem: Option<String>,
    pub is_cut_short: bool,
    named_subagents: Vec<String>,
}

/// The two positions in one transcript. The turn needs only its end, and the spend all of it.
struct Reader {
    transcript: Transcript,
    session: String,
    stamp: Option<Stamp>,
    read_at: Timestamp,
    /// `None` until the first read.
    position: Option<u64>,
    counted: u64,
    spend: SourceSpend,
}

impl History {
    pub fn new(cli: &'static dyn Cli, root: &Path, session: &str, transcript: Transcript) -> Self {
        Self {
            cli,
            root: root.to_owned(),
            main: Reader::new(transcript, session),
            subagents: BTreeMap::new(),
            facts: Facts::default(),
            retried_at: Timestamp::default(),
        }
    }

    pub fn transcript(&self) -> &Transcript {
        &self.main.transcript
    }

    /// Reads what is new. `modified` is when a database was last written.
    pub fn update(&mut self, modified: Timestamp, is_working: bool, now: Now) -> Result<()> {
        let has_changed = match &self.main.transcript {
            Transcript::Database(_) => modified + DATABASE_SETTLING > self.main.read_at,
            Transcript::File(path) => {
                let stamp = Stamp::of(path)?;
                let is_replaced = |(old, new): (Stamp, Stamp)| old.inode != new.inode || new.size < old.size;
                if self.main.stamp.zip(stamp).is_some_and(is_replaced) {
                    *self = Self::new(self.cli, &self.root, &self.main.session, self.main.transcript.clone());
                }
                stamp != self.main.stamp || self.main.position.is_none()
            }
        };
        if has_changed {
            self.read_main(now)?;
        }
        if has_changed || is_working {
            self.read_subagents(now);
        }
        Ok(())
    }

    fn read_main(&mut self, now: Now) -> Result<()> {
        let stamp = Stamp::of(self.main.transcript.path())?;
        if self.facts.first_prompt.is_none() && self.main.position.unwrap_or(0) < MAX_HEAD_BYTES as u64 {
            self.read_head()?;
        }
        let starts = match self.main.position {
            Some(position) => vec![position],
            None => self.main.transcript.starts(&self.main.session)?,
        };
        let is_first_read = self.main.position.is_none();
        for start in starts {
            if is_first_read {
                self.facts.turn = None;
            }
            self.main.follow(self.cli, start, None, &mut self.facts, now)?;
            if self.facts.turn.as_ref().is_some_and(|turn| turn.has_prompt) {
                break;
            }
        }
        self.main.stamp = stamp;
        Ok(())
    }

    fn read_head(&mut self) -> Result<()> {
        let Reader { transcript: transcript @ Transcript::File(_), session, .. } = &self.main else { return Ok(()) };
        let facts = &mut self.facts;
        let mut bytes = 0;
        let read = transcript.read(session, 0, |text| {
            let json = Json::object(text).unwrap_or(Json::Null);
            for event in self.cli.read_transcript(text, &json, session).events {
                match event {
                    Event::Directory(directory) if facts.directory.is_none() => {
                        facts.directory = Some(directory.into())
                    }
                    Event::SubagentHeader => facts.is_subagent = true,
                    Event::Prompt(prompt) => facts.first_prompt = Some(one_line(&prompt)),
                    _ => {}
                }
            }
            bytes += text.len();
            if facts.first_prompt.is_some() || bytes > MAX_HEAD_BYTES { Break(()) } else { Continue(()) }
        });
        read.map(drop)
    }

    /// A subagent's file that can't be read only hides that subagent's progress and spend.
    fn read_subagents(&mut self, now: Now) {
        let Transcript::File(main) = &self.main.transcript else { return };
        let beside = self.cli.subagent_transcripts(main, &self.main.session).into_iter();
        let beside = beside.map(|path| (path.to_string_lossy().into_owned(), self.main.session.clone(), Some(path)));
        let named = std::mem::take(&mut self.facts.named_subagents).into_iter().map(|id| (id.clone(), id, None));
        for (name, session, path) in beside.chain(named) {
            if self.subagents.len() < MAX_SUBAGENTS
                && !self.subagents.contains_key(&name)
                && let Some(path) = path.or_else(|| self.cli.find_transcript(&self.root, &session))
            {
                self.subagents.insert(name, Reader::new(Transcript::File(path), &session));
            }
        }
        let turn_began = self.facts.turn.as_ref().map(|turn| turn.started_at);
        for (name, reader) in &mut self.subagents {
            let stamp = Stamp::of(reader.transcript.path()).ok().flatten();
            let has_changed = std::mem::replace(&mut reader.stamp, stamp) != stamp;
            if has_changed && stamp.zip(turn_began).is_some_and(|(stamp, began)| stamp.modified() >= began) {
                let start = reader.position.or_else(|| reader.transcript.starts("").ok()?.first().copied());
                let _ = reader.follow(self.cli, start.unwrap_or(0), Some(name), &mut self.facts, now);
            }
        }
    }

    /// Applies a retry that the transcript does not have.
    pub fn note_retry(&mut self, retry: Retry, now: Now) {
        let is_news = self.facts.turn.as_ref().is_some_and(|turn| retry.at >= turn.moved_at);
        if is_news && std::mem::replace(&mut self.retried_at, retry.at) != retry.at {
            let events = vec![Event::Retry { why: retry.why, delay: retry.delay }];
            let line = Line { written_at: Some(retry.at), events, ..Line::default() };
            Turn::advance(&mut self.facts.turn, self.cli, &line, now);
        }
    }

    /// The bytes that `count_spend` has yet to read.
    pub fn uncounted_bytes(&self) -> u64 {
        self.readers().map(Reader::uncounted_bytes).sum()
    }

    /// Reads about `budget` bytes at most, and takes what it read off the budget.
    pub fn count_spend(&mut self, budget: &mut u64) {
        for reader in std::iter::once(&mut self.main).chain(self.subagents.values_mut()) {
            if *budget > 0 && reader.uncounted_bytes() > 0 {
                reader.count_spend(self.cli, budget);
            }
        }
    }

    /// The tokens and the cost. Both are unknown until the whole of every transcript has been counted.
    pub fn spend(&self) -> (Option<Tokens>, Option<f64>) {
        if self.uncounted_bytes() > 0 {
            return (None, None);
        }
        let tokens = self.readers().filter_map(|reader| reader.spend.whole().0).reduce(|sum, tokens| sum + tokens);
        (tokens, self.main.spend.whole().1)
    }

    fn readers(&self) -> impl Iterator<Item = &Reader> {
        std::iter::once(&self.main).chain(self.subagents.values())
    }
}

impl Reader {
    fn new(transcript: Transcript, session: &str) -> Self {
        Self {
            transcript,
            session: session.to_owned(),
            stamp: None,
            read_at: Timestamp::default(),
            position: None,
            counted: 0,
            spend: SourceSpend::default(),
        }
    }

    fn follow(
        &mut self,
        cli: &'static dyn Cli,
        from: u64,
        subagent: Option<&str>,
        facts: &mut Facts,
        now: Now,
    ) -> Result<()> {
        let mut problem = None;
        let progress = self.transcript.read(&self.session, from, |text| {
            let Some(json) = Json::object(text) else {
                problem = Some("has a line that is not JSON");
                return Continue(());
            };
            let line = cli.read_transcript(text, &json, &self.session);
            let is_prompt = line.events.iter().any(|event| matches!(event, Event::Prompt(_)));
            if line.written_at.is_none() && (line.events == [Event::Step] || (is_prompt && facts.turn.is_none())) {
                problem = problem.or(Some("has a line in a format that is not known"));
            }
            for event in &line.events {
                match event {
                    Event::Title(title) if subagent.is_none() => facts.title = Some(one_line(title)),
                    Event::OtherSession(id) if agent::is_session_id(id) && *id != self.session => {
                        facts.named_subagents.push((*id).to_owned());
                    }
                    _ => {}
                }
            }
            Turn::advance(&mut facts.turn, cli, &Line { subagent: line.subagent.or(subagent), ..line }, now);
            Continue(())
        })?;
        if subagent.is_none() {
            let problem = problem.or(progress.skipped_long_line.then_some("has a line that is too long to read"));
            facts.problem = problem.map(|problem| format!("its transcript {problem}")).or(facts.problem.take());
            facts.is_cut_short = progress.is_cut_short;
        }
        self.position = Some(progress.next);
        self.read_at = now.wall;
        Ok(())
    }

    /// A database has its own totals.
    fn uncounted_bytes(&self) -> u64 {
        let size = self.stamp.filter(|_| matches!(self.transcript, Transcript::File(_))).map_or(0, |stamp| stamp.size);
        self.position.unwrap_or(size).min(size).saturating_sub(self.counted)
    }

    fn count_spend(&mut self, cli: &dyn Cli, budget: &mut u64) {
        let mut reached_end = true;
        let progress = self.transcript.read(&self.session, self.counted, |text| {
            // Most bytes are in lines that have no figures, and searching is many times faster than parsing.
            let has_figures = ["_tokens\":", "\"tokens\":", "CostUSD\":"].iter().any(|key| text.contains(key));
            if has_figures && let Some(json) = Json::object(text) {
                cli.read_transcript(text, &json, &self.session).events.iter().for_each(|event| self.spend.add(event));
            }
            *budget = budget.saturating_sub(text.len() as u64);
            reached_end = *budget > 0;
            if reached_end { Continue(()) } else { Break(()) }
        });
        if let Ok(progress) = progress {
            self.counted = progress.next;
            self.position = self.position.or(reached_end.then_some(progress.next));
        }
    }
}
