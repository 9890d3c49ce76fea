//! The engine's socket, as a named pipe that only its user can open.

use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::future::select_all;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::windows::named_pipe::{NamedPipeServer, ServerOptions};
use tokio::sync::Mutex;

pub(crate) use super::no_keeper::{StdListener, StdStream, listen, stream_to_child};
use super::security::OwnerOnly;

/// A pipe has no backlog: a client that finds no free instance is turned away.
const FREE_INSTANCES: usize = 32;

/// The name of the pipe that stands for a socket's path.
#[derive(Debug)]
pub(crate) struct SocketAddress(PathBuf);

impl Deref for SocketAddress {
    type Target = Path;
    fn deref(&self) -> &Path {
        &self.0
    }
}

/// Every spelling of the folder gives the same name.
pub(crate) fn socket_address(path: &Path) -> io::Result<SocketAddress> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let digest = Sha256::digest(folder.canonicalize()?.join(name).as_os_str().as_encoded_bytes());
    let digits: String = digest.iter().take(16).map(|byte| format!("{byte:02x}")).collect();
    Ok(SocketAddress(format!(r"\\.\pipe\unstuck-{digits}").into()))
}

#[derive(Debug)]
pub(crate) struct Listener {
    address: SocketAddress,
    free: Mutex<Vec<NamedPipeServer>>,
}

impl Listener {
    /// Fails if another program has the name. Needs a runtime.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let address = socket_address(path)?;
        let free = (0..FREE_INSTANCES).map(|number| instance(&address, number == 0)).collect::<io::Result<_>>()?;
        Ok(Self { address, free: Mutex::new(free) })
    }

    pub async fn accept(&self) -> io::Result<Stream> {
        let mut free = self.free.lock().await;
        let (connected, number, _) = select_all(free.iter().map(|pipe| Box::pin(pipe.connect()))).await;
        let pipe = std::mem::replace(&mut free[number], instance(&self.address, false)?);
        connected.map(|()| Stream(pipe))
    }
}

fn instance(name: &Path, is_first: bool) -> io::Result<NamedPipeServer> {
    let access = OwnerOnly::new()?;
    let mut options = ServerOptions::new();
    let mut attributes = access.attributes();
    options.first_pipe_instance(is_first).reject_remote_clients(true);
    // SAFETY: the attributes are valid, and `access` outlives the call.
    unsafe { options.create_with_security_attributes_raw(name, (&raw mut attributes).cast()) }
}

/// Makes every request of the client go to the pipe.
pub(crate) fn connect_through(client: reqwest::ClientBuilder, address: &Path) -> reqwest::ClientBuilder {
    client.windows_named_pipe(address)
}

/// The engine's end of a connection.
pub(crate) struct Stream(NamedPipeServer);

impl Stream {
    /// Only a keeper is reached this way.
    pub async fn connect(_: impl AsRef<Path>) -> io::Result<Self> {
        Err(super::no_keeper::unsupported())
    }
}

impl Deref for Stream {
    type Target = NamedPipeServer;
    fn deref(&self) -> &NamedPipeServer {
        &self.0
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(task, into)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(task)
    }
}
