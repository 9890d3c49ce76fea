//! Asks the gateway for `/healthz`, which needs no credentials. A request stays open across reads until it is answered.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use crate::model::Millis;

const REQUEST: &[u8] = b"GET /healthz HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: close\r\n\r\n";
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Probe {
    request: Option<TcpStream>,
    unanswered_since: Option<Instant>,
}

impl Probe {
    /// Waits up to `patience`, and returns how long the gateway has gone without answering, or `None` if it answered.
    pub fn silence(&mut self, port: u16, patience: Duration) -> Option<Millis> {
        let since = *self.unanswered_since.get_or_insert_with(Instant::now);
        match self.exchange(port, patience) {
            Err(cause) if is_waiting(&cause) => Some(since.elapsed().into()),
            // Any reply will do, and so will a hang-up: a gateway with TLS can give no other.
            _ => {
                *self = Self::default();
                None
            }
        }
    }

    fn exchange(&mut self, port: u16, patience: Duration) -> io::Result<()> {
        let request = match &mut self.request {
            Some(request) => request,
            none => {
                let mut request = TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), CONNECT_TIMEOUT)?;
                request.write_all(REQUEST)?;
                none.insert(request)
            }
        };
        request.set_read_timeout(Some(patience))?;
        request.read(&mut [0; 1024]).map(drop)
    }
}

fn is_waiting(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}
