//! Changes to files, through inotify.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;

use crate::os::FileChange;

const MAX_LINKS: u32 = 40;
const SELF_EVENTS: WatchFlags = WatchFlags::DELETE_SELF.union(WatchFlags::MOVE_SELF);
/// The events for a folder. They exclude writes to its files, so a busy database in the same folder causes no wake-ups.
const ENTRIES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE).union(SELF_EVENTS);
const CONTENT: WatchFlags =
    WatchFlags::MODIFY.union(WatchFlags::CLOSE_WRITE).union(WatchFlags::ATTRIB).union(SELF_EVENTS);

pub(in crate::os) struct Inotify {
    fd: AsyncFd<OwnedFd>,
    /// The entries that matter, in any watched folder.
    names: BTreeSet<OsString>,
}

impl Inotify {
    #[allow(unsafe_code)]
    pub fn new(paths: &[PathBuf]) -> io::Result<Self> {
        let fd = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        // SAFETY: the descriptor is owned, so it stays open and the same for as long as the wrapper has it.
        let fd = unsafe { AsyncFd::register(fd) }?;
        let mut watch = Self { fd, names: BTreeSet::new() };
        paths.iter().try_for_each(|path| watch.walk(path, MAX_LINKS))?;
        Ok(watch)
    }

    /// Watches every component at which the path could start to resolve differently: a link, a missing part, and the
    /// last part.
    fn walk(&mut self, path: &Path, links_left: u32) -> io::Result<()> {
        let mut folder = PathBuf::new();
        let mut parts = path.components();
        while let Some(part) = parts.next() {
            let here = folder.join(part);
            let rest = parts.as_path();
            let is_folder = || here.symlink_metadata().is_ok_and(|about| about.is_dir());
            if rest.as_os_str().is_empty() || !is_folder() {
                self.names.insert(part.as_os_str().to_owned());
                self.add(&folder, ENTRIES)?;
                if let (Ok(target), Some(left)) = (here.read_link(), links_left.checked_sub(1)) {
                    return self.walk(&folder.join(target).components().chain(parts).collect::<PathBuf>(), left);
                }
                // It may have become a folder just before the watch began.
                if !is_folder() {
                    return self.add(&here, CONTENT);
                }
            }
            self.add(&here, SELF_EVENTS)?;
            folder = here;
        }
        Ok(())
    }

    fn add(&self, path: &Path, events: WatchFlags) -> io::Result<()> {
        match inotify::add_watch(self.fd.get_ref(), path, events | WatchFlags::MASK_ADD) {
            Ok(_) | Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(()),
            // We may be allowed to traverse a parent folder but not to read it.
            Err(Errno::ACCESS) if events == SELF_EVENTS => Ok(()),
            Err(cause) => Err(cause.into()),
        }
    }

    pub async fn changed(&self) -> io::Result<FileChange> {
        loop {
            let mut ready = self.fd.readable().await?;
            let change = self.drain()?;
            ready.clear_ready();
            if let Some(change) = change {
                return Ok(change);
            }
        }
    }

    /// The latest of the waiting events that matter.
    fn drain(&self) -> io::Result<Option<FileChange>> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(self.fd.get_ref(), &mut buffer);
        let mut latest = None;
        loop {
            let event = match events.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return Ok(latest),
                Err(cause) => return Err(cause.into()),
            };
            if event.file_name().is_none_or(|name| self.names.contains(std::ffi::OsStr::from_bytes(name.to_bytes()))) {
                latest = Some(if event.events().contains(ReadFlags::MODIFY) {
                    FileChange::Writing
                } else {
                    FileChange::Done
                });
            }
        }
    }
}
