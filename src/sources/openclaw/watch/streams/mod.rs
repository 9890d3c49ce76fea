//! Works out which runs still get an answer from their model.
//!
//! The files show nothing until a reply is complete, and the gateway reports on a run at ever longer intervals. In
//! between there are only its connections, which name no run. But a request is sent just after its run's last write,
//! and the kernel dates both that and the latest byte of the answer.

use crate::model::{Millis, Timestamp};
use crate::sources::openclaw::state::Report;

/// How long before and after a run's last write its request may have been sent.
const SENT_BEFORE: Millis = Millis::secs(10);
const SENT_AFTER: Millis = Millis::secs(30);
/// A report of less silence than this says that the run is making progress.
const REPORTED_SILENCE: Millis = Millis::secs(60);
/// The gateway repeats a `stalled` line every 30 seconds for as long as it is true.
const REPORT_HOLDS: Millis = Millis::secs(45);
/// A link that has carried nothing for this long does not move.
const PAUSE: Millis = Millis::secs(60);
/// An answer that has been arriving for this long is a stream.
const STREAM_LENGTH: Millis = Millis::secs(10);

/// One TCP connection of the gateway.
#[derive(Debug, Clone)]
pub(super) struct Link {
    pub peer: String,
    pub sent_at: Timestamp,
    pub moved_at: Timestamp,
}

/// A run that is in no tool call.
pub(super) struct Waiter<'a> {
    /// Its last sign of life in the files.
    pub wrote_at: Timestamp,
    /// The gateway's latest report on it since then.
    pub report: Option<&'a Report>,
    /// Whether its stream was unclear at the last read.
    pub was_unclear: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Stream<'a> {
    /// Its answer last moved when this link did.
    Own(&'a Link),
    /// The gateway says that it makes no progress, and no link contradicts that.
    Stalled,
    /// This link moves, and may or may not be the run's.
    Unclear(&'a Link),
    /// Nothing shows what it waits for.
    Unknown,
}

impl Waiter<'_> {
    fn may_have_sent(&self, link: &Link) -> bool {
        (self.wrote_at - SENT_BEFORE..=self.wrote_at + SENT_AFTER).contains(&link.sent_at)
    }

    /// When its progress stopped, if the gateway has said that it did.
    fn stopped_at(&self) -> Option<Timestamp> {
        let report = self.report?;
        report.progress_at.filter(|at| report.at.since(*at) >= REPORTED_SILENCE)
    }

    fn was_flowing(&self) -> bool {
        self.report.is_some_and(|report| report.progress_at.is_some()) && self.stopped_at().is_none()
    }

    /// The link that fell silent when the gateway says that the run did.
    fn stopped_link<'a>(&self, links: &'a [Link]) -> Option<&'a Link> {
        let stopped_at = self.stopped_at()?;
        let fitting =
            links.iter().filter(|it| (stopped_at - SENT_BEFORE..=stopped_at + SENT_AFTER).contains(&it.moved_at));
        fitting.min_by_key(|link| link.moved_at.unix_ms().abs_diff(stopped_at.unix_ms()))
    }
}

/// Every waiting run and every link of one gateway, at one moment.
pub(super) struct Streams<'a> {
    pub waiters: &'a [Waiter<'a>],
    pub links: &'a [Link],
    pub now: Timestamp,
    pub stall: Millis,
}

impl<'a> Streams<'a> {
    pub fn of(&self, waiter: &Waiter) -> Stream<'a> {
        let stopped = waiter.stopped_link(self.links);
        let own = self.possible_links(waiter);
        let latest = own.iter().copied().max_by_key(|link| link.moved_at);
        let is_stalled = waiter.stopped_at().is_some()
            && waiter.report.is_some_and(|it| it.is_stalled && self.now.since(it.at) <= REPORT_HOLDS);
        if let Some(moving) = latest.filter(|link| self.moves(link)) {
            return match stopped {
                Some(stopped) if self.are_taken_by_others(waiter, &own) => Stream::Own(stopped),
                // Keep-alive bytes move a link too.
                _ if is_stalled => Stream::Unclear(moving),
                _ if waiter.was_flowing() => Stream::Own(moving),
                _ => self.among_rivals(waiter, own, moving),
            };
        }
        if is_stalled {
            return stopped.map_or(Stream::Stalled, Stream::Own);
        }
        let silent = latest.filter(|_| self.are_enough_for_all(waiter, &own)).or(stopped);
        match (silent, self.later_traffic(waiter, silent.is_some())) {
            (_, Some(later)) if waiter.was_flowing() => Stream::Own(later),
            (_, Some(later)) => Stream::Unclear(later),
            (Some(silent), None) => Stream::Own(silent),
            (None, None) => Stream::Unknown,
        }
    }

    /// Whichever of its possible links is the run's, it last moved at this time or later.
    pub fn moved_no_earlier_than(&self, waiter: &Waiter) -> Option<Timestamp> {
        self.possible_links(waiter).iter().map(|link| link.moved_at).min()
    }

    /// The links that may carry the run's request, without those that stopped when another run did.
    fn possible_links(&self, waiter: &Waiter) -> Vec<&'a Link> {
        let others = self.waiters.iter().filter(|other| !std::ptr::eq(*other, waiter));
        let taken: Vec<_> = others.filter_map(|other| other.stopped_link(self.links)).collect();
        let is_free = |link: &Link| taken.iter().all(|taken| !std::ptr::eq(*taken, link));
        self.links.iter().filter(|link| waiter.may_have_sent(link) && is_free(link)).collect()
    }

    /// A healthy run has no link between the end of its answer and its next write, and must not be given a hung one's.
    fn are_enough_for_all(&self, waiter: &Waiter, silent: &[&Link]) -> bool {
        let has_moving_link = |rival: &Waiter| self.possible_links(rival).iter().any(|link| self.moves(link));
        self.rivals(waiter, silent).into_iter().filter(|rival| !has_moving_link(rival)).count() < silent.len()
    }

    fn moves(&self, link: &Link) -> bool {
        self.now.since(link.moved_at) < PAUSE.min(self.stall)
    }

    /// The runs that could have sent one of these links' requests, and are not known to have stopped.
    fn rivals(&self, waiter: &Waiter, own: &[&Link]) -> Vec<&'a Waiter<'a>> {
        let is_rival = |other: &&Waiter| {
            !std::ptr::eq(*other, waiter)
                && other.stopped_link(self.links).is_none()
                && own.iter().any(|link| other.may_have_sent(link))
        };
        self.waiters.iter().filter(is_rival).collect()
    }

    fn are_taken_by_others(&self, waiter: &Waiter, own: &[&Link]) -> bool {
        let moving: Vec<_> = own.iter().copied().filter(|link| self.moves(link)).collect();
        self.rivals(waiter, &moving).len() >= moving.len()
    }

    /// For runs that sent their requests together. If fewer links move than there are runs, the order of the requests
    /// suggests which runs hang, but that is no proof.
    fn among_rivals(&self, waiter: &Waiter, mut own: Vec<&'a Link>, moving: &'a Link) -> Stream<'a> {
        let rivals = self.rivals(waiter, &own);
        let moving_count = own.iter().filter(|link| self.moves(link)).count();
        // A rival's link stays open for a moment after that run has ended.
        if (rivals.len() < moving_count && !waiter.was_unclear) || moving_count == own.len() {
            return Stream::Own(moving);
        }
        if rivals.iter().filter(|rival| rival.was_flowing()).count() >= moving_count {
            return Stream::Unclear(moving);
        }
        own.sort_by_key(|link| link.sent_at);
        let place = rivals.iter().filter(|rival| rival.wrote_at < waiter.wrote_at).count();
        let likeliest = own.get(place).filter(|link| own.len() == rivals.len() + 1 && self.moves(link));
        likeliest.map_or(Stream::Unclear(moving), |link| Stream::Own(link))
    }

    /// Traffic that no run's request explains. It could be a retry, or a protocol in which the client keeps sending.
    /// Against a silent link that fits the run, only a stream counts, since a gateway makes many short requests.
    fn later_traffic(&self, waiter: &Waiter, has_silent_link: bool) -> Option<&'a Link> {
        let is_candidate = |link: &&Link| {
            self.now.since(link.moved_at) < self.stall
                && link.sent_at > waiter.wrote_at
                && (!has_silent_link || link.moved_at.since(link.sent_at) >= STREAM_LENGTH)
                && !self.waiters.iter().any(|other| other.may_have_sent(link))
        };
        self.links.iter().filter(is_candidate).max_by_key(|link| link.moved_at)
    }
}

#[cfg(test)]
mod tests;
