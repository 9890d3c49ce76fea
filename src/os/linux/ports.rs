//! Who serves a TCP port, and which of a server's connections are its clients'.

use std::path::PathBuf;

use super::handles::{listening_ports, open_files};
use super::process::pids;

struct Socket {
    port: u16,
    inode: u64,
    is_listening: bool,
}

fn sockets() -> Vec<Socket> {
    let tables = ["tcp", "tcp6"].map(|table| std::fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let parse = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, state, _, _, _, _, _, inode, ..] => Some(Socket {
            port: u16::from_str_radix(local.rsplit(':').next()?, 16).ok()?,
            inode: inode.parse().ok()?,
            is_listening: state == "0A",
        }),
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(parse).collect()
}

/// The process that is seen to listen on this TCP port. It reads the open files of every process.
pub(crate) fn listener_on(port: u16) -> Option<u32> {
    let listening = sockets().into_iter().filter(|socket| socket.is_listening && socket.port == port);
    let names: Vec<PathBuf> = listening.map(|socket| format!("socket:[{}]", socket.inode).into()).collect();
    if names.is_empty() {
        return None;
    }
    pids().find(|pid| open_files(*pid).iter().any(|file| names.contains(file)))
}

/// The inodes of the connections that clients made to the process.
pub(crate) fn accepted_sockets(pid: u32) -> Vec<u64> {
    let ports = listening_ports(&[pid]);
    sockets().into_iter().filter(|socket| ports.contains(&socket.port)).map(|socket| socket.inode).collect()
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn a_server_is_found_by_its_port_and_only_its_end_of_a_connection_is_accepted() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let client = TcpStream::connect(address).unwrap();
        let (served, _) = listener.accept().unwrap();
        assert_eq!(listener_on(address.port()), Some(std::process::id()));
        assert_eq!(listener_on(client.local_addr().unwrap().port()), None);
        let inode = |end: &TcpStream| std::fs::metadata(format!("/proc/self/fd/{}", end.as_raw_fd())).unwrap().ino();
        let accepted = accepted_sockets(std::process::id());
        assert_eq!([&served, &client].map(|end| accepted.contains(&inode(end))), [true, false]);
    }
}
