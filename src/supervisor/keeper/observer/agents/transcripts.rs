//! Follows the files in which an agent records a session.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::agent::{Cli, Json, Line};
use crate::model::{Millis, Now, Timestamp};
use crate::os;
use crate::supervisor::keeper::observer::growth::moment_of;
use crate::supervisor::keeper::observer::lines::Lines;

const CHUNK_BYTES: usize = 64 << 10;
/// Of more than this at one look, only the end is read, so that the run's output is not kept waiting.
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
    /// A line from the time of the run has been read, so those that follow are from that time too.
    has_reached_run: bool,
}

/// What a look at the transcripts needs to know.
pub(super) struct TranscriptScan<'a> {
    pub cli: &'a dyn Cli,
    pub root: &'a Path,
    pub session: &'a str,
    pub run_started_at: Timestamp,
    pub previous: Now,
    pub now: Now,
}

impl Transcripts {
    pub fn read(&mut self, look: &TranscriptScan, mut each: impl FnMut(Entry)) {
        // The id comes from the run's output, and must not steer a path.
        let is_safe = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        if self.main.is_none() && !look.session.is_empty() && look.session.chars().all(is_safe) {
            self.main = look.cli.find_transcript(look.root, look.session);
        }
        let Some(main) = &self.main else { return };
        let mut subagents = look.cli.subagent_transcripts(main, look.session);
        subagents.truncate(MAX_FILES);
        for path in subagents.iter().chain([main]) {
            let name = path.file_stem().and_then(|name| name.to_str()).filter(|_| path != main);
            self.files.entry(path.clone()).or_default().read(path, name, look, &mut each);
        }
    }
}

impl Tail {
    fn read(
        &mut self,
        path: &Path,
        subagent_file: Option<&str>,
        look: &TranscriptScan,
        each: &mut impl FnMut(Entry),
    ) -> Option<()> {
        let state = std::fs::metadata(path).ok().filter(|state| state.is_file() && state.len() != self.offset)?;
        let modified = state.modified().ok()?;
        let written_at = wall_of(modified).min(look.now.wall);
        let awake = moment_of(modified, look.previous, look.now);
        if state.len() < self.offset {
            // It was written anew. What it holds now has been counted, or is about to be followed by more.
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
                let line = look.cli.read_transcript(text, &json, look.session);
                is_dated |= line.written_at.is_some();
                let is_new = match line.written_at {
                    Some(at) => at >= look.run_started_at,
                    None => self.has_reached_run || (!is_dated && written_at >= look.run_started_at),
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
