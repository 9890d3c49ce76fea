//! A small HTTP server on loopback, which stands in for another system's.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use serde_json::Value;
use tungstenite::protocol::Role;

pub(crate) struct Request {
    /// Includes the query string.
    pub path: String,
    pub body: Value,
    headers: Vec<String>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter().filter_map(|header| header.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

pub(crate) enum Response {
    Json(u16, Value),
    /// A redirect that sets this cookie.
    Cookie(&'static str),
    /// A WebSocket that sends these and closes.
    Socket(Vec<Value>),
}

pub(crate) struct Server {
    address: SocketAddr,
    stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(mut answer: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let stopped = Arc::new(AtomicBool::new(false));
        let stop = Arc::clone(&stopped);
        let thread = std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stop.load(Ordering::SeqCst)) {
                // A client may disconnect at any point.
                let _ = serve(&stream, &mut answer);
            }
        });
        Self { address, stopped, thread: Some(thread) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn serve(mut stream: &TcpStream, answer: &mut dyn FnMut(&Request) -> Response) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let headers: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = headers.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::UnexpectedEof)?.to_owned();
    let mut request = Request { path, body: Value::Null, headers };
    let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
    request.body = serde_json::from_reader(reader.take(length)).unwrap_or_default();
    match answer(&request) {
        Response::Json(status, body) => write!(stream, "HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{body}"),
        Response::Cookie(cookie) => {
            write!(
                stream,
                "HTTP/1.1 303 \r\nlocation: /\r\nset-cookie: {cookie}; HttpOnly\r\ncontent-length: 0\r\n\r\n"
            )
        }
        Response::Socket(messages) => {
            let key =
                tungstenite::handshake::derive_accept_key(request.header("sec-websocket-key").unwrap().as_bytes());
            let upgrade = "HTTP/1.1 101 \r\nconnection: Upgrade\r\nupgrade: websocket";
            write!(stream, "{upgrade}\r\nsec-websocket-accept: {key}\r\n\r\n")?;
            let mut socket = tungstenite::WebSocket::from_raw_socket(stream, Role::Server, None);
            messages.iter().try_for_each(|message| socket.send(message.to_string().into())).map_err(io::Error::other)
        }
    }
}
