//! A link to a loopback port that can stall, be cut, lose answers, or stop in the middle of a query.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Open,
    /// Nothing passes, and nothing is closed. What was held back arrives once it is open again.
    Stalled,
    /// Connections are closed, and so is each new one.
    Cut,
    /// A query reaches the server, and its connection is closed in place of the answer.
    LosesAnswers,
    /// The next query arrives without this many of its last bytes, and then the link stalls.
    StallsBeforeEnd(usize),
}

struct State {
    mode: Mode,
    target: u16,
    connections: Vec<TcpStream>,
    lost_answers: usize,
    is_dropped: bool,
}

type Shared = Arc<(Mutex<State>, Condvar)>;

pub struct Proxy {
    pub port: u16,
    shared: Shared,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = State { mode: Mode::Open, target, connections: Vec::new(), lost_answers: 0, is_dropped: false };
        let proxy =
            Self { port: listener.local_addr().unwrap().port(), shared: Arc::new((state.into(), Condvar::new())) };
        let shared = proxy.shared.clone();
        std::thread::spawn(move || accept(&listener, &shared));
        proxy
    }

    pub fn set(&self, mode: Mode) {
        let mut state = self.shared.0.lock().unwrap();
        state.mode = mode;
        if mode == Mode::Cut {
            state.connections.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        }
        self.shared.1.notify_all();
    }

    pub fn mode(&self) -> Mode {
        self.shared.0.lock().unwrap().mode
    }

    pub fn lost_answers(&self) -> usize {
        self.shared.0.lock().unwrap().lost_answers
    }

    /// For new connections.
    pub fn point_at(&self, target: u16) {
        self.shared.0.lock().unwrap().target = target;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Mode::Cut);
        self.shared.0.lock().unwrap().is_dropped = true;
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn accept(listener: &TcpListener, shared: &Shared) {
    for client in listener.incoming().flatten() {
        let mut state = shared.0.lock().unwrap();
        if state.is_dropped {
            return;
        }
        let server = (state.mode != Mode::Cut).then(|| TcpStream::connect(("127.0.0.1", state.target)));
        let Some(Ok(server)) = server else { continue };
        state.connections.retain(|stream| stream.peer_addr().is_ok());
        for (from, to, is_request) in [(&client, &server, true), (&server, &client, false)] {
            let _ = from.set_nodelay(true);
            state.connections.push(from.try_clone().unwrap());
            let (from, to, shared) = (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.clone());
            std::thread::spawn(move || {
                let _ = copy(&from, &to, is_request, &shared);
                let _ = from.shutdown(Shutdown::Both);
                let _ = to.shutdown(Shutdown::Both);
            });
        }
    }
}

fn copy(mut from: &TcpStream, mut to: &TcpStream, is_request: bool, shared: &Shared) -> std::io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        let mut bytes = &buffer[..length];
        let has = |word: &[u8]| bytes.windows(word.len()).any(|window| window == word);
        let mut state = shared.0.lock().unwrap();
        match state.mode {
            Mode::StallsBeforeEnd(missing) if is_request && has(b"unstuck.sync") => {
                let sent;
                (sent, bytes) = bytes.split_at(length.saturating_sub(missing));
                to.write_all(sent)?;
                state.mode = Mode::Stalled;
            }
            Mode::LosesAnswers if !is_request && has(b"\"answer\"") => {
                state.lost_answers += 1;
                return Ok(());
            }
            _ => {}
        }
        // The end of a connection is held back too.
        drop(shared.1.wait_while(state, |state| state.mode == Mode::Stalled).unwrap());
        if length == 0 {
            return Ok(());
        }
        to.write_all(bytes)?;
    }
}
