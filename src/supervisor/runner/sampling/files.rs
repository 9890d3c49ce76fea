//! Finds the files that a process tree writes, and distinguishes new content from a repeated error.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::describe::one_line;
use crate::model::{Awake, Millis, Now, Repetition, RepetitionKind, Timestamp};
use crate::verdict::{Change, Repeats, Role};
use crate::{agent, os};

const MAX_FILES: usize = 2000;
const MAX_DIRECTORIES: usize = 8;
const MAX_TAILS: usize = 16;
const TAIL_BYTES: u64 = 16 << 10;
/// A file that is seen for the first time is judged by this many of its last lines.
const LINES_OF_NEW_FILE: usize = 8;
/// The kernel sets modification times from a clock that lags a little.
const MTIME_LAG: Millis = Millis(20);
const STDERR: u32 = 2;

/// What was written to the tree's files since the previous scan.
#[derive(Default)]
pub(super) struct FileGrowth {
    pub progress_at: Option<Awake>,
    pub repetition: Option<Repetition>,
}

#[derive(Default)]
pub(super) struct Files {
    scanned_at: Option<Now>,
    /// The length and modification time of each file that has been seen to change.
    known: HashMap<PathBuf, (u64, SystemTime)>,
    repeats: Repeats,
}

impl Files {
    /// A file counts only if a process that may be its writer wrote something, since other programs can share it.
    pub fn scan(&mut self, changes: &[Change], prints_repeats: bool, now: Now) -> FileGrowth {
        let previous = self.scanned_at.replace(now);
        let mut changed = Vec::new();
        for (name, handle) in candidates(changes, prints_repeats) {
            let Some(file) = fs::metadata(&handle).ok().filter(|file| file.is_file() && file.len() > 0) else {
                continue;
            };
            let Ok(modified) = file.modified() else { continue };
            let wall = Timestamp::from(chrono::DateTime::<chrono::Utc>::from(modified));
            let has_changed = match self.known.get(&name) {
                Some(known) => *known != (file.len(), modified),
                None => previous.is_none_or(|previous| wall + MTIME_LAG >= previous.wall),
            };
            if has_changed {
                // The modification time may come from another machine's clock, so it is clamped to between the two
                // scans.
                let at = Awake(now.awake.0.saturating_sub(now.wall.since(wall).0));
                changed.push((at.max(previous.map_or(Awake(0), |it| it.awake)), name, handle, file, modified));
            }
        }
        changed.sort_by_key(|(at, ..)| std::cmp::Reverse(*at));
        if self.known.len() > MAX_FILES {
            self.known.clear();
        }
        let mut written = FileGrowth::default();
        for (position, (at, name, handle, file, modified)) in changed.into_iter().enumerate() {
            let length_before = self.known.insert(name, (file.len(), modified)).map(|(length, _)| length);
            let repeated = (position < MAX_TAILS).then(|| self.repeated_in(&handle, &file, length_before)).flatten();
            match repeated {
                Some((kind, what)) => {
                    written.repetition = written.repetition.or(Some(Repetition { kind, at, next_at: at, what }))
                }
                None => written.progress_at = written.progress_at.max(Some(at)),
            }
        }
        written
    }

    /// If a file's new lines are all repeats, returns the most informative one. Content that is not lines counts as
    /// new.
    fn repeated_in(
        &mut self,
        path: &Path,
        file: &Metadata,
        length_before: Option<u64>,
    ) -> Option<(RepetitionKind, String)> {
        // A file that has not grown was written again from its start, or somewhere inside.
        let new_from = length_before.filter(|length| *length < file.len()).unwrap_or(0);
        let from = new_from.max(file.len().saturating_sub(TAIL_BYTES));
        if length_before.is_some() && new_from == 0 && from > 0 {
            return None;
        }
        let tail = read_tail(path, from).ok()?;
        let text = String::from_utf8_lossy(&tail);
        let whole_lines = text.rsplit_once('\n')?.0;
        let mut kinds = Vec::new();
        // A buffered writer, or the start of the tail, can cut the first line anywhere.
        let lines: Vec<&str> = whole_lines.split('\n').collect();
        let is_cut = from > new_from || (from > 0 && lines.len() > LINES_OF_NEW_FILE);
        for line in lines.into_iter().skip(usize::from(is_cut)) {
            let kind = if agent::is_only_sign_of_life(line) {
                Some(RepetitionKind::Heartbeats)
            } else if agent::summarize_line(line).is_some() {
                None
            } else {
                self.repeats.is_repeat(line).then_some(RepetitionKind::SameErrors)
            };
            kinds.push(kind.map(|kind| (kind, line)));
        }
        let judged = if length_before.is_some() { kinds.len() } else { LINES_OF_NEW_FILE };
        let repeated: Vec<_> = kinds.into_iter().rev().take(judged).collect::<Option<_>>()?;
        let (kind, line) = repeated.into_iter().max_by_key(|(_, line)| (Repeats::is_error(line), line.len()))?;
        Some((kind, one_line(&agent::summarize_line(line).unwrap_or_else(|| line.to_owned()))))
    }
}

fn read_tail(path: &Path, from: u64) -> io::Result<Vec<u8>> {
    let mut file = os::open_without_waiting(path)?;
    file.seek(SeekFrom::Start(from))?;
    let mut tail = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    Ok(tail)
}

/// The files that may have been written. Maps each one's name to the path by which it can be opened.
fn candidates(changes: &[Change], prints_repeats: bool) -> BTreeMap<PathBuf, PathBuf> {
    let mut files = BTreeMap::new();
    let mut directories = BTreeSet::new();
    for change in changes.iter().filter(|change| change.role != Role::Server && change.wrote()) {
        let process = change.process;
        let open = process.files.iter().filter(|file| change.role != Role::Agent || file.descriptor <= STDERR);
        files.extend(open.map(|file| (file.path.clone(), file.handle.clone())));
        // A file that is reopened for each write is not open now. It is probably named in the command, or is in the
        // working directory.
        let may_have_closed_one = change.role == Role::Job && (!prints_repeats || change.wrote_to_disk());
        if let Some(cwd) = process.cwd.as_ref().filter(|_| may_have_closed_one) {
            let is_separator = |c: char| c.is_whitespace() || "<>|;&='\"()".contains(c);
            let words = process.argv.iter().skip(1).flat_map(|argument| argument.split(is_separator));
            for path in words.filter(|word| word.contains('/')).map(|word| cwd.join(word)) {
                files.entry(path.clone()).or_insert(path);
            }
            directories.insert(cwd);
        }
        if files.len() >= MAX_FILES {
            break;
        }
    }
    let entries = directories.into_iter().take(MAX_DIRECTORIES).filter_map(|cwd| fs::read_dir(cwd).ok()).flatten();
    for entry in entries.take(MAX_FILES).flatten() {
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            files.entry(entry.path()).or_insert_with(|| entry.path());
        }
    }
    // The kernel's own files always look new.
    files.retain(|name, _| !agent::is_own_file(name) && !name.starts_with("/proc") && !name.starts_with("/sys"));
    files
}
