//! Follows the files in which an agent records a session.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::agent::{self, Cli, Json, Line};
use crate::model::{Millis, Now, Timestamp};
use crate::os;
use crate::supervisor::keeper::observer::growth::awake_time_of_write;
use crate::supervisor::keeper::observer::lines::Lines;

const CHUNK_BYTES: usize = 64 << 10;
/// If a file grew by more than this between scans, only its end is read, so that reading the run's output is not
/// delayed.
const MAX_BYTES_AT_ONCE: u64 = 64 << 20;
const MAX_FILES: usize = 1024;

/// A line of a transcript.
pub(super) enum Entry<'a> {
    /// From before the run began.
    Earlier(Line<'a>),
    New {
        line: Line<'a>,
        at: Now,
        subagent_file: Option<&'a str>,
    },
}

#[derive(Default)]
pub(super) struct Transcripts {
    main: Option<PathBuf>,
    files: BTreeMap<PathBuf, Tail>,
}

#[derive(Default)]
struct Tail {
    offset: u64,
    lines: Lines,
    /// A line written during the run has been read, so later lines without a timestamp belong to the run too.
    has_reached_run: bool,
}

/// The inputs of one scan of a session's transcripts.
pub(super) struct TranscriptScan<'a> {
    pub cli: &'a dyn Cli,
    pub root: &'a Path,
    pub session: &'a str,
    pub run_started_at: Timestamp,
    pub previous: Now,
    pub now: Now,
}

impl Transcripts {
    /// Whether the CLI has saved the session, so that it can be continued.
    pub fn exist(&self) -> bool {
        self.main.is_some()
    }

    pub fn read(&mut self, scan: &TranscriptScan, mut each: impl FnMut(Entry)) {
        // The id comes from the run's output, so it must be checked before it goes into a path.
        if self.main.is_none() && agent::is_session_id(scan.session) {
            self.main = scan.cli.find_transcript(scan.root, scan.session);
        }
        let Some(main) = &self.main else { return };
        let mut subagents = scan.cli.subagent_transcripts(main, scan.session);
        subagents.truncate(MAX_FILES);
        for path in subagents.iter().chain([main]) {
            let name = path.file_stem().and_then(|name| name.to_str()).filter(|_| path != main);
            self.files.entry(path.clone()).or_default().read(path, name, scan, &mut each);
        }
    }
}

impl Tail {
    fn read(
        &mut self,
        path: &Path,
        subagent_file: Option<&str>,
        scan: &TranscriptScan,
        each: &mut impl FnMut(Entry),
    ) -> Option<()> {
        let state = std::fs::metadata(path).ok().filter(|state| state.is_file() && state.len() != self.offset)?;
        let modified = state.modified().ok()?;
        let written_at = wall_of(modified).min(scan.now.wall);
        let awake = awake_time_of_write(modified, scan.previous, scan.now);
        if state.len() < self.offset {
            // The file was rewritten. Skip its content, which has either been counted already or will soon be followed
            // by more.
            self.lines = Lines::default();
            self.offset = state.len();
            return None;
        }
        let from = self.offset.max(state.len().saturating_sub(MAX_BYTES_AT_ONCE));
        let mut file = os::open_without_waiting(path).ok()?;
        file.seek(SeekFrom::Start(from)).ok()?;
        let mut file = file.take(state.len() - from);
        // Until a line gives a time, all that is known is when the file was last written.
        let mut is_dated = false;
        let is_first_read = std::mem::replace(&mut self.offset, from) == 0;
        self.has_reached_run |= !is_first_read;
        let mut chunk = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = file.read(&mut chunk) {
            self.offset += length as u64;
            self.lines.feed(&chunk[..length], |text| {
                let json = Json::object(text).unwrap_or(Json::Null);
                let line = scan.cli.read_transcript(text, &json, scan.session);
                is_dated |= line.written_at.is_some();
                let is_new = match line.written_at {
                    Some(at) => at >= scan.run_started_at,
                    None => self.has_reached_run || (!is_dated && written_at >= scan.run_started_at),
                };
                self.has_reached_run |= is_new && line.written_at.is_some();
                let at = Now { awake, wall: line.written_at.unwrap_or(written_at) };
                each(if is_new { Entry::New { line, at, subagent_file } } else { Entry::Earlier(line) });
            });
        }
        Some(())
    }
}

fn wall_of(time: SystemTime) -> Timestamp {
    Timestamp::default() + Millis::from(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}
