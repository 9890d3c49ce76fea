//! Follows a log that only grows, so that each of its lines is read once.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use super::files::{self, Stamp, unreadable};
use crate::model::Result;

/// The size limit for one line or one frame in memory.
const MAX_PIECE_BYTES: u64 = 64 << 20;

/// A read position in a log of lines. The log is plain text, or zstd frames if its name ends in `.zstd`.
#[derive(Default)]
pub struct Tail {
    /// The end of the last whole line or frame.
    offset: u64,
    last_stamp: Option<Stamp>,
    /// An incomplete line that continues in the next frame.
    partial_line: Vec<u8>,
    error: Option<String>,
}

impl Tail {
    /// Leaves out the start of a plain log. The first line that it reads may be only the end of one.
    pub fn starting_at(offset: u64) -> Self {
        Self { offset, ..Self::default() }
    }

    /// Whether the file is no longer the one that was followed, so that the reader must start over.
    pub fn is_replaced(&self, stamp: Stamp) -> bool {
        self.last_stamp.is_some_and(|last_stamp| last_stamp.inode != stamp.inode || stamp.size < self.offset)
    }

    /// Whether the file ends in part of a line or frame.
    pub fn has_partial_end(&self) -> bool {
        self.last_stamp.is_some_and(|last_stamp| last_stamp.size > self.offset)
    }

    /// Calls `each` for every new complete line. If the file is damaged, the lines before the damage are still
    /// delivered.
    pub fn read(&mut self, path: &Path, stamp: Stamp, mut each: impl FnMut(&[u8])) -> Result<()> {
        if self.last_stamp != Some(stamp) {
            let mut file = BufReader::new(files::open(path)?);
            let compressed = path.extension().is_some_and(|extension| extension == "zstd");
            let read = file.seek(SeekFrom::Start(self.offset)).and_then(|_| match compressed {
                true => self.read_frames(&mut file, &mut each),
                false => self.read_lines(&mut file, &mut each),
            });
            self.last_stamp = Some(stamp);
            self.error = read.err().map(|cause| cause.to_string());
        }
        self.error.as_ref().map_or(Ok(()), |cause| Err(unreadable(path, cause)))
    }

    fn read_lines(&mut self, file: &mut BufReader<File>, each: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let mut line = Vec::new();
        loop {
            line.clear();
            let length = file.take(MAX_PIECE_BYTES).read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") && length < MAX_PIECE_BYTES {
                return Ok(());
            }
            self.offset += length;
            each(line.trim_ascii_end());
        }
    }

    #[cfg(feature = "zstd")]
    fn read_frames(&mut self, file: &mut BufReader<File>, each: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let mut context = zstd::zstd_safe::DCtx::create();
        while !file.fill_buf()?.is_empty() {
            let mut text = self.partial_line.clone();
            let frame = zstd::stream::read::Decoder::with_context(&mut *file, &mut context).single_frame();
            match frame.take(MAX_PIECE_BYTES).read_to_end(&mut text) {
                Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
                Err(cause) => return Err(io::Error::other(format!("it is damaged at byte {}: {cause}", self.offset))),
                Ok(_) if text.len() as u64 >= MAX_PIECE_BYTES => {
                    return Err(io::Error::other(format!("a frame holds over {} MiB", MAX_PIECE_BYTES >> 20)));
                }
                Ok(_) => self.offset = file.stream_position()?,
            }
            let whole = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            self.partial_line = text[whole..].to_vec();
            text[..whole].split_inclusive(|&byte| byte == b'\n').for_each(|line| each(line.trim_ascii_end()));
        }
        Ok(())
    }

    #[cfg(not(feature = "zstd"))]
    fn read_frames(&mut self, _: &mut BufReader<File>, _: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        self.partial_line.clear();
        Err(io::Error::other("it is compressed, and this build of unstuck lacks the zstd feature"))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn append_and_read(tail: &mut Tail, path: &Path, bytes: &[u8]) -> (Vec<String>, Result<()>) {
        File::options().create(true).append(true).open(path).unwrap().write_all(bytes).unwrap();
        let mut lines = Vec::new();
        let stamp = Stamp::of(path).unwrap().unwrap();
        let result = tail.read(path, stamp, |line| lines.push(String::from_utf8_lossy(line).into_owned()));
        (lines, result)
    }

    #[test]
    fn each_line_is_passed_on_once_and_only_when_whole() {
        let folder = tempfile::tempdir().unwrap();
        let mut tail = Tail::default();
        let path = folder.path().join("a.log");
        assert_eq!(append_and_read(&mut tail, &path, b"one\r\ntw").0, ["one"]);
        assert!(tail.has_partial_end());
        assert_eq!(append_and_read(&mut tail, &path, b"o\n").0, ["two"]);
        assert!(append_and_read(&mut tail, &path, b"").0.is_empty() && !tail.has_partial_end());
        std::fs::write(&path, "new\n").unwrap();
        assert!(tail.is_replaced(Stamp::of(&path).unwrap().unwrap()));
    }

    #[cfg(feature = "zstd")]
    #[test]
    fn frames_can_arrive_a_byte_at_a_time_and_damage_keeps_what_came_before() {
        let folder = tempfile::tempdir().unwrap();
        let mut tail = Tail::default();
        let path = folder.path().join("a.zstd");
        let frame = |text: &str| zstd::encode_all(text.as_bytes(), 0).unwrap();
        let mut lines = Vec::new();
        for byte in [frame("one\ntw"), frame("o\nthree\n")].concat() {
            let (new, result) = append_and_read(&mut tail, &path, &[byte]);
            result.unwrap();
            lines.extend(new);
        }
        assert_eq!(lines, ["one", "two", "three"]);
        let (new, result) = append_and_read(&mut tail, &path, &[frame("four\n"), b"not a frame".to_vec()].concat());
        assert_eq!(new, ["four"]);
        assert!(result.unwrap_err().message.contains("damaged at byte"));
    }

    #[cfg(not(feature = "zstd"))]
    #[test]
    fn a_build_without_zstd_says_so() {
        let folder = tempfile::tempdir().unwrap();
        let (_, result) = append_and_read(&mut Tail::default(), &folder.path().join("a.zstd"), b"any");
        assert!(result.unwrap_err().message.contains("zstd feature"));
    }
}
