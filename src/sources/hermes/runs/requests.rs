//! Tells an answer that streams slowly from one that has stopped.
//!
//! Hermes stores nothing while an answer streams, but it opens a connection for each request, and the kernel dates that
//! connection's traffic. What remains is to tell whose connection each is.

use std::collections::BTreeSet;

use super::{Run, Step};
use crate::model::{Millis, ProcessId, Timestamp};
use crate::os::{self, Exchange};

/// A request holds the system prompt and the tools. A connection that has sent less is something else.
const MIN_REQUEST_BYTES: u64 = 2000;
/// How long Hermes may take to send a request, once it has all that goes into it.
const SEND_DELAY: Millis = Millis::secs(30);
/// Requests that were begun this close together may have been sent in any order.
const TOGETHER: Millis = Millis::secs(5);
/// What arrives this soon after a request is its headers, or an error.
const HEADER_DELAY: Millis = Millis::secs(2);
const CLOCK_SLACK: Millis = Millis::secs(1);

#[derive(Clone, Copy)]
struct Request {
    /// The position of its run.
    run: usize,
    earliest: Timestamp,
    asked_at: Timestamp,
    /// A cron run asks for its answer in one piece.
    is_streamed: bool,
    size: u64,
}

struct Connection {
    exchange: Exchange,
    sent_at: Timestamp,
    answered_at: Option<Timestamp>,
}

impl Request {
    fn may_be_on(&self, connection: &Connection) -> bool {
        self.earliest <= connection.sent_at + CLOCK_SLACK && connection.sent_at <= self.asked_at + SEND_DELAY
    }
}

pub(super) fn add_traffic(runs: &mut [Run], now: Timestamp) {
    let waiting = runs.iter().filter(|run| matches!(run.step, Step::Model { .. }));
    let hosts: BTreeSet<ProcessId> = waiting.filter_map(|run| run.host.clone()).collect();
    for host in hosts {
        let request = |(position, run): (usize, &Run)| match run.step {
            Step::Model { asked_at, size } if run.host.as_ref() == Some(&host) => Some(Request {
                run: position,
                earliest: run.signs.progress_at,
                asked_at,
                is_streamed: run.cron.is_none(),
                size,
            }),
            _ => None,
        };
        let requests: Vec<_> = runs.iter().enumerate().filter_map(request).collect();
        let connections = connections(&host, now);
        let pairs = pair(&requests, &connections);
        for request in &requests {
            let mut possible: Vec<_> = connections.iter().filter(|connection| request.may_be_on(connection)).collect();
            let is_on_time = !possible.is_empty();
            if !is_on_time {
                // When a stream breaks, Hermes sends the request again and logs nothing under the session's id.
                let is_free = |it: &&Connection| !pairs.iter().any(|(_, taken)| std::ptr::eq(*taken, *it));
                let is_later = |it: &&Connection| it.sent_at > request.asked_at && it.answered_at.is_some();
                possible.extend(connections.iter().filter(is_later).filter(is_free));
            }
            let paired = pairs.iter().find(|(run, _)| *run == request.run).map(|(_, connection)| *connection);
            // Where its own connection can't be told, any that may be its own counts in its favour.
            let Some(connection) = paired.or(possible.iter().copied().max_by_key(|it| it.answered_at)) else {
                continue;
            };
            let Some(run) = runs.get_mut(request.run) else { continue };
            run.signs.add_progress(connection.answered_at.unwrap_or_default());
            run.signs.waits_for = Some(format!("the model at {}", connection.exchange.peer));
            // A model that answers in one piece is silent while it works, and a pairing is only a good guess.
            run.signs.is_watched = request.is_streamed
                && is_on_time
                && possible.iter().all(|other| other.answered_at <= connection.answered_at);
        }
    }
}

fn connections(host: &ProcessId, now: Timestamp) -> Vec<Connection> {
    let exchanges = os::tcp_exchanges(host).into_iter().filter(|exchange| exchange.sent_bytes >= MIN_REQUEST_BYTES);
    let now = now.max(os::wall());
    let connection = |exchange: Exchange| {
        let is_answering = exchange.received_bytes > 0 && exchange.since_received + HEADER_DELAY < exchange.since_sent;
        let answered_at = is_answering.then(|| now - exchange.since_received);
        Connection { exchange, sent_at: now - exchange.since_sent, answered_at }
    };
    exchanges.map(connection).collect()
}

/// Gives runs their connections by when they asked, and those that asked together by the size of the request. A group
/// with more or fewer connections than requests is left out.
fn pair<'a>(requests: &[Request], connections: &'a [Connection]) -> Vec<(usize, &'a Connection)> {
    let mut requests = requests.to_vec();
    requests.sort_by_key(|request| request.asked_at);
    let groups: Vec<&[Request]> = requests.chunk_by(|one, next| next.asked_at.since(one.asked_at) < TOGETHER).collect();
    // A connection goes to the latest group that had asked by then.
    let group_of = |connection: &Connection| {
        let had_asked = |it: &Request| it.may_be_on(connection) && it.asked_at <= connection.sent_at + CLOCK_SLACK;
        groups.iter().rposition(|group| group.iter().any(had_asked))
    };
    let mut pairs = Vec::new();
    for (position, group) in groups.iter().enumerate() {
        let mut group = group.to_vec();
        let mut theirs: Vec<_> = connections.iter().filter(|it| group_of(it) == Some(position)).collect();
        if theirs.len() == group.len() {
            group.sort_by_key(|request| (request.is_streamed, request.size));
            theirs.sort_by_key(|connection| (connection.exchange.received_bytes > 0, connection.exchange.sent_bytes));
            pairs.extend(group.iter().map(|request| request.run).zip(theirs));
        }
    }
    pairs
}
