//! TCP connections to servers on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;

use rustix::net::sockopt;

use super::*;

/// A job with a connection on its standard input, and the server's end of it.
fn connected(address: &str, script: &str) -> (Job, TcpStream) {
    let listener = TcpListener::bind(address).unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (Job::with_input(script, OwnedFd::from(client)), listener.accept().unwrap().0)
}

fn expect_bytes(job: &Job, bytes: u64) {
    job.find(&format!("{bytes} bytes"), |process| process.connections.iter().map(|one| one.bytes).eq([Some(bytes)]));
}

fn expect_silent_peer(address: &str) {
    let (job, server) = connected(address, "exec cat 3<&0");
    let peer = server.local_addr().unwrap().to_string();
    job.expect_wait("cat", &format!("{peer}, nothing received for *"));
    let cat = job.named("cat");
    let [connection] = &cat.connections[..] else { panic!("{cat:?}") };
    assert_eq!((&connection.peer, connection.bytes, cat.has_piped_input), (&peer, Some(0), true));
    // The tables in /proc, which serve for other network namespaces, say the same.
    until("it in the table", || {
        let listed = tcp::listed(job.root.pid).into_iter().find(|socket| socket.inode == connection.inode);
        listed.map(|socket| assert_eq!(socket.peer.to_string(), peer)).ok_or_else(String::new)
    });
}

#[test]
fn a_silent_peer_is_named() {
    expect_silent_peer("127.0.0.1:0");
}

#[test]
#[ignore = "needs IPv6 on loopback, which many containers lack"]
fn a_silent_ipv6_peer_is_named() {
    expect_silent_peer("[::1]:0");
}

#[test]
fn each_byte_of_a_trickle_counts_in_both_directions() {
    let (job, mut server) = connected("127.0.0.1:0", "printf GET >&0; cat; exec sleep 600");
    for received in 1..4 {
        server.write_all(b".").unwrap();
        expect_bytes(&job, 3 + received);
    }
    server.shutdown(Shutdown::Write).unwrap();
    assert_eq!(job.named("sleep").connections[0].bytes, Some(6));
}

#[test]
fn keep_alive_probes_are_not_traffic() {
    let (job, server) = connected("127.0.0.1:0", "exec cat");
    sockopt::set_tcp_keepidle(&server, Duration::from_secs(1)).unwrap();
    sockopt::set_tcp_keepintvl(&server, Duration::from_secs(1)).unwrap();
    sockopt::set_socket_keepalive(&server, true).unwrap();
    let cat = job.find("a silence longer than two probes", |process| {
        process
            .waits_for
            .as_ref()
            .is_some_and(|description| !["0s", "1s", "2s"].iter().any(|short| description.ends_with(short)))
            && process.usage.age.0 > 3000
    });
    assert_eq!(cat.connections[0].bytes, Some(0));
}

#[test]
fn a_peer_that_takes_nothing_blocks_a_writer() {
    let (job, server) = connected("127.0.0.1:0", "exec yes >&0");
    let peer = server.local_addr().unwrap();
    job.expect_wait_from(Source::Syscall, "yes", &format!("{peer}, nothing sent for *"));
    job.expect_wait_from(Source::WaitChannel, "yes", &format!("{peer}, nothing *"));
}

#[test]
fn a_connection_that_is_not_accepted_is_still_connecting() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    // With its queue full, the listener drops every further SYN.
    rustix::net::listen(&listener, 0).unwrap();
    let job = Job::start(&format!("for i in 1 2 3 4; do exec {{n}}<>/dev/tcp/127.0.0.1/{}; done", address.port()));
    job.expect_wait("bash", &format!("{address}, still connecting"));
}

#[test]
fn an_event_loop_waits_for_the_request_that_has_no_answer() {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [stalled, answered] = [0, 1].map(|index| listeners[index].local_addr().unwrap());
    // With a time limit, `read` waits in `select`.
    let job = Job::start(&format!(
        "exec 4<>/dev/tcp/127.0.0.1/{} 3<>/dev/tcp/127.0.0.1/{}; echo >&4; echo >&3; read <&3; \
         mkfifo idle; printf loop > /proc/$$/comm; read -t 600 -u 5 5<>idle",
        stalled.port(),
        answered.port(),
    ));
    let mut server = listeners[1].accept().unwrap().0;
    server.read_exact(&mut [0]).unwrap();
    server.write_all(b"\n").unwrap();
    job.expect_wait("loop", &format!("{stalled}, nothing received for *"));
}
