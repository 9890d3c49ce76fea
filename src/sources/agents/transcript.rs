//! Reads the lines in which a CLI records a session, from any position and in bounded memory.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::model::{Millis, Result};
use crate::os;
use crate::sources::support::files::{self, unreadable};
use crate::sources::support::sqlite;

/// A longer line is skipped.
const MAX_LINE_BYTES: u64 = 16 << 20;
/// How far from its end a file is read, in turn, until the start of the latest turn is found.
const WINDOWS: [u64; 3] = [128 << 10, 4 << 20, 64 << 20];
const BUFFER_BYTES: usize = 64 << 10;
/// A row is given its time a moment before it is committed, so the newest rows are left for the next read.
const COMMIT_DELAY: Millis = Millis(200);

/// The rows of a session and of its subagents, in the shape that `Cli::read_transcript` takes.
const ROWS: &str = "
    WITH family(id) AS (SELECT ?1 UNION ALL SELECT id FROM session WHERE parent_id = ?1),
    all_rows(at, session, message, part) AS (
        SELECT iif(m.data ->> 'role' = 'user', p.time_created, p.time_updated), p.session_id,
            json_object('role', m.data ->> 'role'), p.data
        FROM part p JOIN message m ON m.id = p.message_id WHERE p.session_id IN family AND p.time_updated > ?2
        UNION ALL
        SELECT time_updated, session_id, data, NULL FROM message WHERE session_id IN family AND time_updated > ?2)
    SELECT at, json_object('timestamp', at, 'subagent', nullif(session, ?1), 'message', json(message), 'part', json(part))
    FROM all_rows WHERE at > ?2 AND at <= ?3 ORDER BY at, part IS NULL";
const PROMPT_TIMES: &str = "SELECT time_created - 1 FROM message WHERE session_id = ?1 AND data ->> 'role' = 'user'
    ORDER BY time_created DESC LIMIT 10";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Transcript {
    /// A file of JSON lines. A position in it is a count of bytes.
    File(PathBuf),
    /// opencode's database. A position in it is a time, in milliseconds since 1970.
    Database(PathBuf),
}

/// How far a read came.
#[derive(Default)]
pub(super) struct Progress {
    pub next: u64,
    /// The file ends in part of a line.
    pub is_cut_short: bool,
    pub skipped_long_line: bool,
}

impl Transcript {
    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::Database(path)) = self;
        path
    }

    /// Positions from which to read the end of the session, the nearest to its end first.
    pub fn starts(&self, session: &str) -> Result<Vec<u64>> {
        let mut starts: Vec<u64> = match self {
            Self::File(path) => {
                let size = files::Stamp::of(path)?.map_or(0, |stamp| stamp.size);
                WINDOWS.map(|window| size.saturating_sub(window)).into()
            }
            Self::Database(path) => sqlite::read(path, |database| {
                let mut times = database.prepare(PROMPT_TIMES)?;
                times.query_map([session], |row| row.get(0).map(i64::unsigned_abs))?.collect()
            })?,
        };
        starts.dedup();
        Ok(if starts.is_empty() { vec![0] } else { starts })
    }

    /// Passes on each whole line that starts at or after `from`, until `each` breaks.
    pub fn read(&self, session: &str, from: u64, mut each: impl FnMut(&str) -> ControlFlow<()>) -> Result<Progress> {
        match self {
            Self::File(path) => read_file(files::open(path)?, from, &mut each).map_err(|cause| unreadable(path, cause)),
            Self::Database(path) => {
                let until = (os::wall() - COMMIT_DELAY).unix_ms();
                let rows: Vec<(i64, String)> = sqlite::read(path, |database| {
                    let mut rows = database.prepare(ROWS)?;
                    rows.query_map((session, from as i64, until), |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
                })?;
                // A position can't lie between rows of the same time, so `each` can't break the read off.
                for (_, row) in &rows {
                    let _ = each(row);
                }
                Ok(Progress { next: rows.last().map_or(from, |(at, _)| at.unsigned_abs()), ..Progress::default() })
            }
        }
    }
}

fn read_file(
    file: std::fs::File,
    from: u64,
    each: &mut dyn FnMut(&str) -> ControlFlow<()>,
) -> std::io::Result<Progress> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
    // Starting one byte early shows whether `from` is the start of a line: what comes before one is skipped.
    let mut progress = Progress { next: from.saturating_sub(1), ..Progress::default() };
    file.seek(SeekFrom::Start(progress.next))?;
    let mut is_inside_line = from > 0;
    let mut line = Vec::new();
    loop {
        line.clear();
        let length = file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        let has_end = line.ends_with(b"\n");
        if !has_end && length < MAX_LINE_BYTES {
            let is_whole = line.ends_with(b"}") && serde_json::from_slice::<serde::de::IgnoredAny>(&line).is_ok();
            if is_inside_line || !is_whole {
                progress.is_cut_short = length > 0 && !is_inside_line;
                progress.next = progress.next.max(from);
                return Ok(progress);
            }
        }
        progress.next += length;
        if length == MAX_LINE_BYTES && !has_end {
            progress.skipped_long_line = true;
            is_inside_line = true;
        } else if !std::mem::take(&mut is_inside_line) {
            let text = str::from_utf8(&line).map_or_else(|_| String::from_utf8_lossy(&line), Into::into);
            let text = text.trim_start_matches('\u{feff}').trim();
            if !text.is_empty() && each(text).is_break() {
                return Ok(progress);
            }
        }
    }
}
