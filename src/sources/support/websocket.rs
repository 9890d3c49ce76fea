//! A blocking WebSocket client for JSON messages, in which every wait has a time-out.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;
use tungstenite::client::IntoClientRequest;
use tungstenite::{HandshakeError, Message};

use crate::model::{Error, Result};
use crate::os::{self, TimedStream};

pub struct WebSocket {
    socket: tungstenite::WebSocket<DeadlineStream>,
    /// Host and port, the only parts of the URL that an error may show.
    peer: String,
    timeout: Duration,
}

impl WebSocket {
    /// Opens a `ws://` URL. `timeout` applies to connecting and to each later `send`.
    pub fn connect(url: &str, timeout: Duration) -> Result<Self> {
        let request = url.into_client_request().map_err(|_| Error::invalid("its WebSocket URL is malformed"))?;
        let (Some("ws"), Some(host)) = (request.uri().scheme_str(), request.uri().host()) else {
            return Err(Error::invalid("only a ws:// address can be used; give the one that it has on this box"));
        };
        let peer = format!("{host}:{}", request.uri().port_u16().unwrap_or(80));
        let deadline = Instant::now() + timeout;
        let stream = connect_tcp(&peer, deadline).map_err(|cause| connection_error(&peer, &cause.into()))?;
        Self::handshake(request, Box::new(stream), peer, timeout)
    }

    /// Opens one on a Unix socket. `peer` names it in errors.
    pub fn connect_local(path: &Path, peer: &str, timeout: Duration) -> Result<Self> {
        // A link may lead to a path that fits in a socket's address where its own does not.
        let stream = path.canonicalize().and_then(|path| os::connect_blocking(&path));
        let stream = stream.map_err(|cause| connection_error(peer, &cause.into()))?;
        Self::handshake("ws://localhost/", stream, peer.to_owned(), timeout)
    }

    fn handshake(
        request: impl IntoClientRequest,
        stream: Box<dyn TimedStream>,
        peer: String,
        timeout: Duration,
    ) -> Result<Self> {
        match tungstenite::client(request, DeadlineStream { stream, deadline: Instant::now() + timeout }) {
            Ok((socket, _)) => Ok(Self { socket, peer, timeout }),
            Err(HandshakeError::Failure(cause)) => Err(connection_error(&peer, &cause)),
            Err(HandshakeError::Interrupted(_)) => Err(timeout_error(&peer)),
        }
    }

    pub fn send(&mut self, message: &Value) -> Result<()> {
        self.socket.get_mut().deadline = Instant::now() + self.timeout;
        self.socket.send(Message::text(message.to_string())).map_err(|cause| connection_error(&self.peer, &cause))
    }

    /// The next message, or `None` once `deadline` has passed. The socket stays usable after a time-out.
    pub fn receive_by(&mut self, deadline: Instant) -> Result<Option<Value>> {
        self.socket.get_mut().deadline = deadline;
        loop {
            match self.socket.read() {
                Ok(Message::Close(frame)) => {
                    let reason = frame.map(|frame| format!(": {} ({})", frame.reason, frame.code)).unwrap_or_default();
                    return Err(Error::unavailable(format!("{} closed the connection{reason}", self.peer)));
                }
                Ok(message @ (Message::Text(_) | Message::Binary(_))) => {
                    let parsed = serde_json::from_slice(&message.into_data());
                    return parsed.map(Some).map_err(Error::context(format!("{} sent what is not JSON", self.peer)));
                }
                Ok(_) => {}
                Err(cause) if timed_out(&cause) => return Ok(None),
                Err(cause) => return Err(connection_error(&self.peer, &cause)),
            }
        }
    }
}

impl Drop for WebSocket {
    /// Sends a close frame, so that the server doesn't log a broken connection.
    fn drop(&mut self) {
        self.socket.get_mut().deadline = Instant::now() + Duration::from_millis(100);
        let _ = self.socket.close(None);
    }
}

fn connect_tcp(peer: &str, deadline: Instant) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the name has no address");
    for address in peer.to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, time_left(deadline)?) {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(left) }
}

fn timed_out(error: &tungstenite::Error) -> bool {
    let tungstenite::Error::Io(cause) = error else { return false };
    matches!(cause.kind(), io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock)
}

fn timeout_error(peer: &str) -> Error {
    Error::unavailable(format!("can't reach {peer}: no answer in time"))
}

fn connection_error(peer: &str, error: &tungstenite::Error) -> Error {
    match error {
        _ if timed_out(error) => timeout_error(peer),
        tungstenite::Error::Io(cause) => Error::unavailable(format!("can't reach {peer}: {cause}")),
        other => Error::unavailable(format!("can't reach {peer}: {other}")),
    }
}

/// A stream with one deadline for all reads and writes, so that a peer can't extend the wait by sending slowly.
struct DeadlineStream {
    stream: Box<dyn TimedStream>,
    deadline: Instant,
}

impl Read for DeadlineStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.stream.set_timeout(time_left(self.deadline)?)?;
            match self.stream.read(buffer) {
                // A read with a time-out is not restarted after a signal.
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                read => return read,
            }
        }
    }
}

impl Write for DeadlineStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_timeout(time_left(self.deadline)?)?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_quiet_socket_stays_usable_and_a_closed_one_says_so() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("ws://{}", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            let mut socket = tungstenite::accept(listener.accept().unwrap().0).unwrap();
            let message = socket.read().unwrap();
            socket.send(message).unwrap();
            socket.close(None).unwrap();
        });
        let mut socket = WebSocket::connect(&url, Duration::from_secs(60)).unwrap();
        assert_eq!(socket.receive_by(Instant::now() + Duration::from_millis(10)), Ok(None));
        let deadline = Instant::now() + Duration::from_secs(60);
        socket.send(&json!({"a": 1})).unwrap();
        assert_eq!(socket.receive_by(deadline), Ok(Some(json!({"a": 1}))));
        assert!(socket.receive_by(deadline).unwrap_err().message.contains("closed the connection"));
        server.join().unwrap();
    }

    #[test]
    fn a_server_that_never_answers_times_out_without_showing_the_url() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let peer = listener.local_addr().unwrap();
        let error = WebSocket::connect(&format!("ws://{peer}/?token=secret"), Duration::from_millis(50)).err();
        assert_eq!(error.unwrap().message, format!("can't reach {peer}: no answer in time"));
    }
}
