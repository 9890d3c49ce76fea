//! Unix sockets at paths of any length.

use std::fs::{self, Permissions};
use std::io;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::os::native::ShortPath;

pub(crate) type Stream = tokio::net::UnixStream;
/// A connection that needs no runtime.
pub(crate) type StdStream = UnixStream;
pub(crate) type StdListener = UnixListener;

/// What fits in a socket address on every Unix.
const MAX_ADDRESS_BYTES: usize = 103;

/// A path to a socket that fits in a socket address. It is valid while this value is held.
#[derive(Debug)]
pub(crate) struct SocketAddress {
    path: PathBuf,
    _folder: Option<ShortPath>,
}

impl Deref for SocketAddress {
    type Target = Path;
    fn deref(&self) -> &Path {
        &self.path
    }
}

/// A path that is too long is reached through a shortcut to its folder.
pub(crate) fn socket_address(path: &Path) -> io::Result<SocketAddress> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.as_os_str().len() > MAX_ADDRESS_BYTES => {
            let folder = ShortPath::to(folder)?;
            let path = folder.path().join(name);
            Ok(SocketAddress { path, _folder: Some(folder) })
        }
        _ => Ok(SocketAddress { path: path.to_owned(), _folder: None }),
    }
}

/// Listens without blocking. The socket appears at `path` only once it is private and accepts connections.
pub(crate) fn listen(path: &Path) -> io::Result<StdListener> {
    let draft = path.with_extension("new");
    // The temporary socket exists only after a crash. If it can't be removed, `bind` reports the error.
    let _ = fs::remove_file(&draft);
    let listener = UnixListener::bind(&*socket_address(&draft)?)?;
    listener.set_nonblocking(true)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
    fs::rename(&draft, path)?;
    Ok(listener)
}

/// A connection to a child that is yet to start: our end, and the child's standard input. Needs a runtime.
pub(crate) fn stream_to_child() -> io::Result<(Stream, Stdio)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((Stream::from_std(ours)?, OwnedFd::from(theirs).into()))
}

#[derive(Debug)]
pub(crate) struct Listener(tokio::net::UnixListener);

impl Listener {
    /// Replaces whatever socket is at `path`. Needs a runtime.
    pub fn bind(path: &Path) -> io::Result<Self> {
        tokio::net::UnixListener::from_std(listen(path)?).map(Self)
    }

    pub async fn accept(&self) -> io::Result<Stream> {
        self.0.accept().await.map(|(stream, _)| stream)
    }
}

/// Makes every request of the client go to the socket.
pub(crate) fn connect_through(client: reqwest::ClientBuilder, address: &Path) -> reqwest::ClientBuilder {
    client.unix_socket(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_socket_at_a_long_path_is_private_and_replaces_the_old_one() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("long".repeat(50));
        fs::create_dir(&folder).unwrap();
        let path = folder.join("unstuck.sock");
        drop(Listener::bind(&path).unwrap());
        let listener = Listener::bind(&path).unwrap();
        let _client = Stream::connect(&*socket_address(&path).unwrap()).await.unwrap();
        listener.accept().await.unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}
