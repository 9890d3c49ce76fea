//! A run's output on disk, capped: the first segment and the latest two are kept.
//! A segment is named for its offset in the whole output, so a gap shows how much was dropped.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::os;

const SEGMENT_BYTES: u64 = 4 << 20;
const TAIL_SEGMENTS: usize = 2;

pub(super) fn segment_path(folder: &Path, start: u64) -> PathBuf {
    folder.join(if start == 0 { "output.log".to_owned() } else { format!("output.{start}.log") })
}

pub(super) struct Log {
    folder: PathBuf,
    /// The open segment. `None` if it could not be created.
    file: Option<File>,
    /// The offset of the open segment.
    start: u64,
    /// The offset of the next byte.
    end: u64,
    /// The offsets of the closed segments that are still on disk, not counting the first segment.
    closed: VecDeque<u64>,
}

impl Log {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let file = os::private_file().open(segment_path(folder, 0))?;
        Ok(Self { folder: folder.to_owned(), file: Some(file), start: 0, end: 0, closed: VecDeque::new() })
    }

    /// Bytes that can't be written are dropped and counted, so a full disk never blocks a run.
    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.end - self.start == SEGMENT_BYTES {
                self.rotate();
            }
            let room = usize::try_from(SEGMENT_BYTES - (self.end - self.start)).unwrap_or(usize::MAX);
            let (fitting, rest) = bytes.split_at(room.min(bytes.len()));
            let written = self.file.as_mut().is_some_and(|file| file.write_all(fitting).is_ok());
            self.end += fitting.len() as u64;
            if !written {
                self.rotate();
            }
            bytes = rest;
        }
    }

    fn rotate(&mut self) {
        let has_bytes = self.file.take().is_some_and(|file| file.metadata().is_ok_and(|file| file.len() > 0));
        let to_remove = match self.start {
            0 => None,
            start if has_bytes => {
                self.closed.push_back(start);
                (self.closed.len() >= TAIL_SEGMENTS).then(|| self.closed.pop_front()).flatten()
            }
            empty => Some(empty),
        };
        if let Some(start) = to_remove {
            let _ = fs::remove_file(segment_path(&self.folder, start));
        }
        self.start = self.end;
        self.file = os::private_file().open(segment_path(&self.folder, self.start)).ok();
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Chunk {
    Bytes(Vec<u8>),
    Dropped(u64),
}

fn segment_starts(folder: &Path) -> io::Result<Vec<u64>> {
    let entries = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let start_of = |name: &str| match name.strip_prefix("output.")? {
        "log" => Some(0),
        rest => rest.strip_suffix(".log")?.parse().ok(),
    };
    let mut starts: Vec<u64> = entries.flatten().filter_map(|entry| start_of(entry.file_name().to_str()?)).collect();
    starts.sort_unstable();
    Ok(starts)
}

/// The offset after the last byte of output.
pub(crate) fn log_end(folder: &Path) -> io::Result<u64> {
    let Some(&start) = segment_starts(folder)?.last() else { return Ok(0) };
    Ok(start.saturating_add(fs::metadata(segment_path(folder, start))?.len()))
}

/// The output from `offset` on, with at most `max_bytes` of content. `Bytes` and `Dropped` chunks alternate.
pub(crate) fn read_chunks(folder: &Path, mut offset: u64, mut max_bytes: u64) -> io::Result<Vec<Chunk>> {
    let starts = segment_starts(folder)?;
    let first = starts.iter().rposition(|&start| start <= offset).unwrap_or(0);
    let mut chunks = Vec::new();
    for &start in &starts[first..] {
        let mut file = match File::open(segment_path(folder, start)) {
            // Log rotation has just removed this segment.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            file => file?,
        };
        if start > offset {
            push(&mut chunks, Chunk::Dropped(start - offset));
            offset = start;
        }
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start((offset - start).min(SEGMENT_BYTES)))?;
        let read = file.take(max_bytes).read_to_end(&mut bytes)? as u64;
        push(&mut chunks, Chunk::Bytes(bytes));
        offset += read;
        max_bytes -= read;
        if max_bytes == 0 {
            break;
        }
    }
    Ok(chunks)
}

fn push(chunks: &mut Vec<Chunk>, chunk: Chunk) {
    match (chunks.last_mut(), chunk) {
        (_, Chunk::Bytes(bytes)) if bytes.is_empty() => {}
        (Some(Chunk::Bytes(earlier)), Chunk::Bytes(bytes)) => earlier.extend(bytes),
        (Some(Chunk::Dropped(earlier)), Chunk::Dropped(count)) => *earlier += count,
        (_, chunk) => chunks.push(chunk),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_head_and_the_tail_are_kept_and_the_rest_is_counted() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Log::create(folder.path()).unwrap();
        let segment = usize::try_from(SEGMENT_BYTES).unwrap();
        for letter in b'a'..=b'e' {
            log.append(&vec![letter; segment]);
        }
        log.append(b"end");
        let tail = [vec![b'e'; segment], b"end".to_vec()].concat();
        let expected = [Chunk::Bytes(vec![b'a'; segment]), Chunk::Dropped(3 * SEGMENT_BYTES), Chunk::Bytes(tail)];
        assert!(read_chunks(folder.path(), 0, u64::MAX).unwrap() == expected);
        assert_eq!(log_end(folder.path()).unwrap(), 5 * SEGMENT_BYTES + 3);
        assert_eq!(read_chunks(folder.path(), 5 * SEGMENT_BYTES - 1, 2).unwrap(), [Chunk::Bytes(b"ee".to_vec())]);
        assert_eq!(read_chunks(folder.path(), u64::MAX, 2).unwrap(), []);
    }

    #[test]
    fn what_the_disk_refuses_is_counted_and_the_log_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Log::create(folder.path()).unwrap();
        log.append(b"before");
        for _ in 0..5 {
            log.file = Some(File::open(segment_path(folder.path(), log.start)).unwrap());
            log.append(b"lost");
        }
        log.append(b"after");
        let expected = [Chunk::Bytes(b"before".to_vec()), Chunk::Dropped(20), Chunk::Bytes(b"after".to_vec())];
        assert_eq!(read_chunks(folder.path(), 0, 100).unwrap(), expected);
        assert_eq!(segment_starts(folder.path()).unwrap(), [0, 26]);
    }
}
