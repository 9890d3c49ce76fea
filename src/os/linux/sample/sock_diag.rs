//! The kernel's TCP table with each socket's counters, through netlink. The layouts are those of sock_diag(7).

use std::collections::HashSet;

use rustix::io::retry_on_intr;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with};

use super::tcp::{TcpSocket, TcpState, Traffic, socket_address};
use crate::model::Millis;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// The attribute that holds a `struct tcp_info`.
const INET_DIAG_INFO: u16 = 2;
/// The sizes of `nlmsghdr`, `inet_diag_req_v2`, `inet_diag_msg` and `rtattr`.
const HEADER_BYTES: usize = 16;
const REQUEST_BYTES: usize = 56;
const SOCKET_BYTES: usize = 72;
const ATTRIBUTE_HEADER_BYTES: usize = 4;
/// The kernel sends no larger part of a dump.
const MAX_DATAGRAM_BYTES: usize = 32 << 10;

/// Those sockets of our own network namespace whose inodes are wanted. `None` if the kernel won't say.
pub(super) fn dump(wanted: &HashSet<u64>) -> Option<Vec<TcpSocket>> {
    let mut sockets = dump_family(libc::AF_INET as u8, wanted)?;
    if sockets.len() < wanted.len() {
        // A kernel may have no IPv6.
        sockets.extend(dump_family(libc::AF_INET6 as u8, wanted).unwrap_or_default());
    }
    Some(sockets)
}

fn dump_family(family: u8, wanted: &HashSet<u64>) -> Option<Vec<TcpSocket>> {
    // The kernel makes each part of a dump while the one before is read, so a read never has to wait.
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let link = socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, Some(netlink::SOCK_DIAG)).ok()?;
    send(&link, &request(family), SendFlags::empty()).ok()?;
    let mut sockets = Vec::new();
    let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
    loop {
        let (received, _) = retry_on_intr(|| recv(&link, &mut buffer[..], RecvFlags::empty())).ok()?;
        let mut rest = &buffer[..received];
        while !rest.is_empty() {
            let length = u32::from_ne_bytes(bytes_at(rest, 0)?) as usize;
            let body = rest.get(HEADER_BYTES..length)?;
            match u16::from_ne_bytes(bytes_at(rest, 4)?) {
                SOCK_DIAG_BY_FAMILY => {
                    sockets.extend(parse_socket(body).filter(|socket| wanted.contains(&socket.inode)))
                }
                // The last message carries an error number.
                kind if i32::from(kind) == libc::NLMSG_DONE && bytes_at(body, 0) == Some([0; 4]) => {
                    return Some(sockets);
                }
                _ => return None,
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn request(family: u8) -> Vec<u8> {
    // No process holds a socket in these states, and a busy server has very many.
    let unheld = [TcpState::SYN_RECEIVED, TcpState::TIME_WAIT, TcpState::CLOSED];
    let states: u32 =
        (1..=TcpState::CLOSING.0).filter(|&state| !unheld.contains(&TcpState(state))).map(|state| 1 << state).sum();
    let mut message = Vec::new();
    message.extend(((HEADER_BYTES + REQUEST_BYTES) as u32).to_ne_bytes());
    message.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    message.extend(((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    message.resize(HEADER_BYTES, 0);
    message.extend([family, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0]);
    message.extend(states.to_ne_bytes());
    message.resize(HEADER_BYTES + REQUEST_BYTES, 0);
    message
}

/// Reads an `inet_diag_msg` and the attributes that follow it.
pub(super) fn parse_socket(message: &[u8]) -> Option<TcpSocket> {
    const STATE: usize = 1;
    const LOCAL_PORT: usize = 4;
    const PEER_PORT: usize = 6;
    const PEER_ADDRESS: usize = 24;
    const INODE: usize = 68;
    let address_bytes = if i32::from(*message.first()?) == libc::AF_INET { 4 } else { 16 };
    let peer_address = message.get(PEER_ADDRESS..PEER_ADDRESS + address_bytes)?;
    let state = TcpState(*message.get(STATE)?);
    Some(TcpSocket {
        inode: u32::from_ne_bytes(bytes_at(message, INODE)?).into(),
        state,
        local_port: u16::from_be_bytes(bytes_at(message, LOCAL_PORT)?),
        peer: socket_address(peer_address, u16::from_be_bytes(bytes_at(message, PEER_PORT)?))?,
        traffic: attribute(message.get(SOCKET_BYTES..)?, INET_DIAG_INFO).and_then(|info| parse_traffic(info, state)),
    })
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_ne_bytes(bytes_at(attributes, 0)?));
        let value = attributes.get(ATTRIBUTE_HEADER_BYTES..length)?;
        if u16::from_ne_bytes(bytes_at(attributes, 2)?) == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

/// Reads a `tcp_info`, which newer kernels only make longer.
fn parse_traffic(info: &[u8], state: TcpState) -> Option<Traffic> {
    const LAST_DATA_SENT: usize = 44;
    const LAST_DATA_RECEIVED: usize = 52;
    const BYTES_ACKNOWLEDGED: usize = 120;
    const BYTES_RECEIVED: usize = 128;
    const BYTES_SENT: usize = 200;
    const BYTES_RESENT: usize = 208;
    let count = |offset| bytes_at(info, offset).map(u64::from_ne_bytes);
    let time = |offset| bytes_at(info, offset).map(|bytes| Millis(u32::from_ne_bytes(bytes).into()));
    let sent = match count(BYTES_SENT).zip(count(BYTES_RESENT)) {
        Some((sent, resent)) => sent.saturating_sub(resent),
        // Before Linux 4.19 there is only this, in which the SYN counts as a byte.
        None => count(BYTES_ACKNOWLEDGED)?.saturating_sub(1),
    };
    Some(Traffic {
        sent,
        // The peer's FIN counts as a byte.
        received: count(BYTES_RECEIVED)?.saturating_sub(state.peer_has_closed().into()),
        since_sent: time(LAST_DATA_SENT)?,
        since_received: time(LAST_DATA_RECEIVED)?,
    })
}

fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}
