//! The queue of one destination.

use crate::daemon::alerts::deliver::Failure;
use crate::daemon::alerts::notice::{Sender, Stage};
use crate::daemon::alerts::outbox::{MAX_QUEUED, MAX_REJECTIONS, Outbox};
use crate::model::Timestamp;

fn holding(stages: impl IntoIterator<Item = Stage>) -> (Outbox, Timestamp) {
    let mut outbox = Outbox::default();
    let now = Timestamp::default();
    outbox.set_destinations(&["a".into()]);
    for stage in stages {
        outbox.enqueue(Sender { host: "ops-1".into(), home: None, source_flags: Vec::new() }.notice(
            stage,
            String::new(),
            now,
        ));
    }
    (outbox, now)
}

#[test]
fn waits_double_up_to_a_limit() {
    let (mut outbox, now) = holding([Stage::Opened]);
    let waits = [(); 10].map(|()| {
        let (notice, not_before) = outbox.next("a", now).unwrap();
        outbox.record_delivery("a", &notice, Err(Failure::new("down".into())), now);
        not_before.since(now).0 / 1000
    });
    assert_eq!(waits, [0, 1, 2, 4, 8, 16, 32, 64, 120, 120]);
}

#[test]
fn a_full_queue_drops_repeats_first_and_says_so() {
    let (mut outbox, now) =
        holding([Stage::Opened, Stage::Repeated].into_iter().chain([Stage::Recovered; MAX_QUEUED - 1]));
    let sent = [(); 2].map(|()| {
        let (notice, _) = outbox.next("a", now).unwrap();
        outbox.record_delivery("a", &notice, Ok(()), now);
        (notice.id, notice.dropped)
    });
    assert_eq!(sent, [(1, 1), (3, 0)]);
}

#[test]
fn a_notice_that_is_always_turned_down_does_not_block_the_next() {
    let (mut outbox, now) = holding([Stage::Opened, Stage::Recovered]);
    for _ in 0..MAX_REJECTIONS {
        let (notice, _) = outbox.next("a", now).unwrap();
        outbox.record_delivery("a", &notice, Err(Failure { rejected: true, ..Failure::new("no".into()) }), now);
    }
    assert_eq!(outbox.next("a", now).map(|(notice, _)| (notice.id, notice.dropped)), Some((2, 1)));
}

#[test]
fn a_corrected_address_gets_what_was_waiting() {
    let (mut outbox, now) = holding([Stage::Opened]);
    outbox.set_destinations(&["b".into()]);
    assert!(outbox.next("a", now).is_none() && outbox.next("b", now).is_some());
}
