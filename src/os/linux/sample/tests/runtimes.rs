//! Event loops, which wait in `epoll` whatever they wait for.

use std::io::{Read, Write};
use std::net::TcpListener;

use super::*;

/// Starts a client of the URL in `$url`, and sends it the start of a reply and no more.
fn expect_stalled_stream(name: &str, script: &str) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let peer = listener.local_addr().unwrap();
    let job = Job::start(&format!("export url=http://{peer}/; {script}"));
    listener.set_nonblocking(true).unwrap();
    let (mut server, _) = until("a request", || listener.accept().map_err(|error| error.to_string()));
    server.read_exact(&mut [0]).unwrap();
    server.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nstart").unwrap();
    job.expect_wait(name, &format!("{peer}, nothing received for *"));
}

#[test]
#[ignore = "needs node"]
fn node_waits_for_a_stalled_stream_while_its_timers_fire() {
    expect_stalled_stream(
        "client",
        "node -e 'process.title = `client`; setInterval(() => {}, 10); fetch(process.env.url).then(it => it.text())'",
    );
}

#[test]
#[ignore = "needs node"]
fn node_waits_for_a_child_or_its_input() {
    let parent = Job::start("node -e 'process.title = `parent`; child_process.spawn(`sleep`, [600])'");
    parent.expect_wait("parent", "a child");
    let reader = Job::start("sleep 600 | node -e 'process.title = `reader`; process.stdin.resume()'");
    reader.expect_wait("reader", &format!("a pipe from pid {}", reader.named("sleep").usage.id.pid));
}

#[test]
#[ignore = "needs python3"]
fn asyncio_on_another_thread_waits_for_a_stalled_stream() {
    let program = "
import asyncio, os, threading, urllib.parse
async def main():
    url = urllib.parse.urlsplit(os.environ['url'])
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    writer.write(b'GET')
    await reader.read()
threading.Thread(target=lambda: asyncio.run(main())).start()
";
    expect_stalled_stream("python3", &format!("python3 -c \"{program}\""));
}

#[test]
#[ignore = "needs python3"]
fn a_process_that_has_lost_its_first_thread_has_unknown_counters() {
    let job = Job::start(
        "exec python3 -c 'import ctypes, threading, time; \
         threading.Thread(target=time.sleep, args=[600]).start(); ctypes.CDLL(None).pthread_exit(0)'",
    );
    job.find("no counters", |process| process.usage.state == ProcessState::Unknown && process.io.is_none());
}
