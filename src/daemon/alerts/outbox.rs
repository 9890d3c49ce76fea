//! The notices that each destination has yet to get, in order, and when to try it again.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::deliver::Failure;
use super::notice::{Notice, Stage};
use crate::model::{Millis, Timestamp};

pub(super) const MAX_QUEUED: usize = 1000;
const MAX_WAIT_TIME: Millis = Millis::secs(120);
/// After this many rejections a notice is dropped, so that it does not block the next.
pub(super) const MAX_REJECTIONS: u32 = 6;

/// Each queue is keyed by a hash of its destination, because the destination is a secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Outbox {
    last_id: u64,
    queues: BTreeMap<String, Queue>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Queue {
    notices: VecDeque<Arc<Notice>>,
    dropped: u64,
    /// Why the latest try failed.
    problem: Option<String>,
    #[serde(skip)]
    failures: u32,
    #[serde(skip)]
    rejections: u32,
    #[serde(skip)]
    not_before: Timestamp,
}

impl Outbox {
    /// Keeps one queue for each key. A new queue takes over the notices of a removed one, so that correcting an address
    /// loses none.
    pub fn set_destinations(&mut self, keys: &[String]) {
        let mut gone: Vec<_> =
            self.queues.extract_if(.., |key, _| !keys.contains(key)).map(|(_, queue)| queue).collect();
        gone.sort_by_key(|queue| queue.notices.len());
        for key in keys {
            self.queues.entry(key.clone()).or_insert_with(|| {
                let Queue { notices, dropped, .. } = gone.pop().unwrap_or_default();
                Queue { notices, dropped, ..Queue::default() }
            });
        }
    }

    pub fn enqueue(&mut self, notice: Notice) {
        self.last_id += 1;
        let notice = Arc::new(Notice { id: self.last_id, ..notice });
        for queue in self.queues.values_mut() {
            if queue.notices.len() >= MAX_QUEUED {
                let oldest_repeat = queue.notices.iter().position(|notice| notice.event == Stage::Repeated);
                queue.notices.remove(oldest_repeat.unwrap_or(0));
                queue.dropped += 1;
            }
            queue.notices.push_back(Arc::clone(&notice));
        }
    }

    /// The next notice for a destination, and the earliest time to send it.
    pub fn next(&mut self, key: &str, now: Timestamp) -> Option<(Notice, Timestamp)> {
        let queue = self.queues.get_mut(key)?;
        // The clock may have stepped back.
        queue.not_before = queue.not_before.min(now + MAX_WAIT_TIME);
        Some((Notice { dropped: queue.dropped, ..Notice::clone(queue.notices.front()?) }, queue.not_before))
    }

    pub fn record_delivery(&mut self, key: &str, sent: &Notice, result: Result<(), Failure>, now: Timestamp) {
        let Some(queue) = self.queues.get_mut(key) else { return };
        let Err(failure) = result else {
            queue.notices.retain(|notice| notice.id != sent.id);
            let notices = std::mem::take(&mut queue.notices);
            let dropped = queue.dropped.saturating_sub(sent.dropped);
            *queue = Queue { notices, dropped, ..Queue::default() };
            return;
        };
        let backoff = Millis::secs(2_u64.saturating_pow(queue.failures));
        queue.not_before = now + backoff.max(failure.retry_after).min(MAX_WAIT_TIME);
        queue.failures = queue.failures.saturating_add(1);
        queue.rejections += u32::from(failure.rejected);
        queue.problem = Some(failure.cause);
        if queue.rejections >= MAX_REJECTIONS {
            queue.notices.retain(|notice| notice.id != sent.id);
            queue.dropped += 1;
            queue.failures = 0;
            queue.rejections = 0;
        }
    }

    /// A line for each destination whose latest try failed.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.queues.values().filter_map(|queue| {
            let cause = queue.problem.as_ref()?;
            let waiting = queue.notices.len();
            Some(format!("alerts are not getting through ({waiting} waiting, {} dropped): {cause}", queue.dropped))
        })
    }
}
