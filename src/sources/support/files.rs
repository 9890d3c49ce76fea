//! Reads another system's files without blocking on pipes, with size limits, and with a cache of parsed results.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::model::{Error, ErrorKind, Result, Timestamp, text};
use crate::os;

/// A fingerprint of a file that changes whenever the file is written or replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub size: u64,
    pub inode: u64,
    modified: SystemTime,
}

impl Stamp {
    /// `None` if there is no such file.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        match fs::metadata(path) {
            Ok(file) => {
                let modified = file.modified().map_err(|cause| unreadable(path, cause))?;
                Ok(Some(Self { size: file.len(), inode: os::inode(&file), modified }))
            }
            Err(cause) if is_missing(&cause) => Ok(None),
            Err(cause) => Err(unreadable(path, cause)),
        }
    }

    pub fn modified(self) -> Timestamp {
        let since_1970 = self.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Timestamp::default() + since_1970.into()
    }
}

fn is_missing(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The error for a file that can't be read or understood.
pub fn unreadable(path: &Path, cause: impl Display) -> Error {
    Error::failed(format!("{} is unreadable: {cause}", path.display()))
}

/// Opens a regular file. If there is none, the error's kind is `NotFound`.
pub fn open(path: &Path) -> Result<File> {
    let file = os::open_without_waiting(path).map_err(|cause| match is_missing(&cause) {
        true => Error::not_found(format!("{} does not exist", path.display())),
        false => unreadable(path, cause),
    })?;
    match file.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(file),
        Ok(_) => Err(unreadable(path, "it is not a regular file")),
        Err(cause) => Err(unreadable(path, cause)),
    }
}

/// Opens a file of 1 to `max_bytes` bytes, for reading as a stream.
pub fn stream(path: &Path, max_bytes: u64) -> Result<Take<File>> {
    let file = open(path)?;
    match file.metadata().map_err(|cause| unreadable(path, cause))?.len() {
        0 => Err(unreadable(path, "it is empty")),
        size if size > max_bytes => Err(unreadable(path, format!("it has {size} bytes, and the limit is {max_bytes}"))),
        _ => Ok(file.take(max_bytes)),
    }
}

/// The whole of a file of 1 to `max_bytes` bytes.
pub fn read(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream(path, max_bytes)?.read_to_end(&mut bytes).map_err(|cause| unreadable(path, cause))?;
    Ok(bytes)
}

/// A text file of 1 to `max_bytes` bytes, in any encoding that an editor may have left it in.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    text::decode(&read(path, max_bytes)?).map_err(|cause| unreadable(path, cause))
}

/// The lines that start within the last `max_bytes` bytes of a file.
pub fn last_lines(path: &Path, max_bytes: u64) -> Result<Vec<String>> {
    let mut file = open(path)?;
    let mut bytes = Vec::new();
    let start = file.metadata().map_err(|cause| unreadable(path, cause))?.len().saturating_sub(max_bytes);
    let read = file.seek(SeekFrom::Start(start)).and_then(|_| file.take(max_bytes).read_to_end(&mut bytes));
    read.map_err(|cause| unreadable(path, cause))?;
    Ok(String::from_utf8_lossy(&bytes).lines().skip(usize::from(start > 0)).map(str::to_owned).collect())
}

/// A JSON file of at most `max_bytes` bytes.
pub fn json<T: serde::de::DeserializeOwned>(path: &Path, max_bytes: u64) -> Result<T> {
    serde_json::from_slice(&read(path, max_bytes)?).map_err(|cause| unreadable(path, describe_json_error(&cause)))
}

/// What is wrong with some JSON. The parser's own message can quote a value, which may be a secret.
pub fn describe_json_error(cause: &serde_json::Error) -> String {
    use serde_json::error::Category;
    match cause.classify() {
        Category::Eof => "it is cut short".to_owned(),
        Category::Data => format!("its shape is not one that is known, at line {}", cause.line()),
        Category::Syntax | Category::Io => format!("it is not valid JSON: {cause}"),
    }
}

/// The paths in a folder, sorted. A folder that does not exist has none.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(cause) if is_missing(&cause) => return Ok(Vec::new()),
        entries => entries.map_err(|cause| unreadable(folder, cause))?,
    };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

/// Caches the parsed contents of files until their stamps change.
pub struct Cache<T, S = Stamp>(HashMap<PathBuf, CacheEntry<T, S>>);

struct CacheEntry<T, S> {
    stamp: S,
    value: Result<Arc<T>>,
    used: bool,
}

impl<T, S> Default for Cache<T, S> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Cache<T> {
    /// `None` if there is no such file. `parse` runs only if the file changed since it last ran.
    pub fn get(&mut self, path: &Path, parse: impl FnOnce(&Path) -> Result<T>) -> Result<Option<Arc<T>>> {
        let Some(stamp) = Stamp::of(path)? else { return Ok(None) };
        // A change of owner or mode does not change the stamp, so open the file here to keep such errors out of the
        // cache.
        if !self.0.get(path).is_some_and(|cached| cached.stamp == stamp) {
            match open(path) {
                Err(error) if error.kind == ErrorKind::NotFound => return Ok(None),
                opened => drop(opened?),
            }
        }
        self.get_at(path, stamp, parse).map(Some)
    }
}

impl<T, S: PartialEq> Cache<T, S> {
    /// Like `get`, with a stamp that the caller has already taken. An `Unavailable` error is not cached.
    pub fn get_at(&mut self, path: &Path, stamp: S, parse: impl FnOnce(&Path) -> Result<T>) -> Result<Arc<T>> {
        if let Some(cached) = self.0.get_mut(path).filter(|cached| cached.stamp == stamp) {
            cached.used = true;
            return cached.value.clone();
        }
        self.0.remove(path);
        let value = parse(path).map(Arc::new);
        if !value.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
            self.0.insert(path.to_owned(), CacheEntry { stamp, value: value.clone(), used: true });
        }
        value
    }

    /// Evicts the entries that were not used since the last sweep. Call it after each read of the source.
    pub fn sweep(&mut self) {
        self.0.retain(|_, cached| std::mem::take(&mut cached.used));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_parsed_again_only_after_a_change() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        let other = folder.path().join("b");
        let mut cache = Cache::default();
        let mut parses = 0;
        let mut get = || {
            let value = cache.get(&path, |path| (parses += 1, json::<u32>(path, 99)).1);
            cache.sweep();
            value.map(|value| value.map(|value| *value))
        };
        assert_eq!(get(), Ok(None));
        fs::write(&path, "1").unwrap();
        assert_eq!([get(), get()], [Ok(Some(1)), Ok(Some(1))]);
        // The size and time are the same, so only the inode differs.
        fs::write(&other, "2").unwrap();
        let modified = fs::metadata(&path).unwrap().modified().unwrap();
        File::options().write(true).open(&other).unwrap().set_modified(modified).unwrap();
        fs::rename(&other, &path).unwrap();
        assert_eq!(get(), Ok(Some(2)));
        assert_eq!(parses, 2);
    }

    #[test]
    fn a_bad_file_is_named_with_its_cause_and_is_not_quoted() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        let long = "1".repeat(100);
        for (text, cause) in [("", "empty"), ("[1,", "cut short"), ("[\"secret\"]", "shape"), (&long, "limit is 99")] {
            fs::write(&path, text).unwrap();
            let message = json::<Vec<u32>>(&path, 99).unwrap_err().message;
            assert!(message.contains(cause) && message.contains(path.to_str().unwrap()), "{message}");
            assert!(!message.contains("secret"), "{message}");
        }
    }

    #[test]
    fn a_pipe_is_refused_without_waiting() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        assert!(read(&path, 99).unwrap_err().message.contains("not a regular file"));
    }
}
