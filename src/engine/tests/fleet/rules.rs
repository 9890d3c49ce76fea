//! One case each for what the simulation can't tell apart.

use super::{Fleet, Link};
use crate::engine::tests::harness::{limits, lock_request, process, reminder, retry};
use crate::model::{Action, EventKind, LockRequest, Outcome, ReminderPatch, ReminderSpec, RunId, Span};

impl Fleet {
    fn sharing(name: &str, every: &str, limit_text: &str) -> Self {
        let mut fleet = Self::new();
        fleet.share(name, every, limit_text);
        fleet
    }

    fn share(&mut self, name: &str, every: &str, limit_text: &str) {
        for each in &mut self.boxes {
            each.remind(ReminderSpec { fleet: true, limits: limits(limit_text), ..reminder(name, every) });
        }
    }

    fn runs(&self, name: &str) -> Vec<(usize, RunId)> {
        self.boxes.iter().enumerate().filter_map(|(at, each)| Some((at, each.run_of(name)?))).collect()
    }

    fn fires(&self) -> usize {
        self.boxes.iter().map(|each| each.events(EventKind::ReminderFired).len()).sum()
    }
}

#[test]
fn after_an_outage_one_slot_catches_up_and_only_a_few_reminders_at_once() {
    let mut fleet = Fleet::new();
    for name in ["a", "b", "c", "d", "e", "f"] {
        fleet.boxes[0].remind(ReminderSpec { fleet: true, ..reminder(name, "1m") });
    }
    fleet.links = [Link::Cut; 3];
    fleet.advance(200);
    assert_eq!(fleet.boxes[0].slot_counts("a"), (0, 0, 2));
    assert!(fleet.boxes[0].reminder("a").warning.unwrap().contains("can't be used"));
    fleet.links = [Link::Open; 3];
    fleet.advance(10);
    assert_eq!(fleet.fires(), 4);
    for name in ["a", "b"] {
        let run = fleet.boxes[0].run_of(name).unwrap();
        fleet.boxes[0].exit(run, 0);
    }
    fleet.advance(10);
    assert_eq!(fleet.fires(), 6);
    assert!(
        fleet.boxes[0].events(EventKind::ReminderFired).iter().all(|event| event.cause.as_deref() == Some("catch_up"))
    );
}

#[test]
fn a_slot_that_a_fail_over_forgot_does_not_fire_again_on_a_box_that_was_cut_off() {
    let mut fleet = Fleet::sharing("job", "1m", "");
    fleet.advance(50);
    fleet.replicate();
    fleet.links[2] = Link::Cut;
    fleet.advance(15);
    let [(at, run)] = fleet.runs("job")[..] else { panic!("one run was expected") };
    fleet.boxes[at].exit(run, 0);
    fleet.fail_over();
    fleet.links[2] = Link::Open;
    fleet.advance(20);
    assert_eq!(fleet.fires(), 1);
}

#[test]
fn a_retry_keeps_the_guard_on_its_box_unless_that_was_revoked() {
    let mut fleet = Fleet::sharing("job", "10s", "retries=5 takeover=1m");
    fleet.advance(12);
    let [(at, first)] = fleet.runs("job")[..] else { panic!("one run was expected") };
    fleet.boxes[at].exit(first, 1);
    fleet.advance(20);
    let [(same, second)] = fleet.runs("job")[..] else { panic!("one retry was expected") };
    assert!(same == at && second != first && fleet.fires() == 1);

    fleet.links[at] = Link::Cut;
    fleet.advance(59);
    assert_eq!(fleet.fires(), 1);
    fleet.advance(12);
    fleet.links[at] = Link::Open;
    fleet.advance(1);
    assert!(fleet.runs("job").len() == 2 && fleet.boxes[at].is_in_flight(second));
    assert!(fleet.boxes[at].session("job").warning.unwrap().contains("taken over"));
    fleet.boxes[at].exit(second, 1);
    assert_eq!(fleet.boxes[at].run_of("job"), None);
}

#[test]
fn a_stuck_run_hands_its_guard_to_the_run_that_replaces_it() {
    let mut fleet = Fleet::sharing("job", "10s", "stall=3s");
    fleet.advance(18);
    let [(at, stuck)] = fleet.runs("job")[..] else { panic!("one run was expected") };
    let token = fleet.boxes[at].engine.asks().holds[0].token;
    fleet.boxes[at].act(retry("job")).unwrap();
    fleet.boxes[at].assert_ended(stuck, Outcome::Terminated);
    assert!(fleet.boxes[at].run_of("job").is_some() && fleet.boxes[at].engine.asks().holds[0].token == token);
}

#[test]
fn a_box_whose_session_is_busy_leaves_the_slots_to_the_others() {
    let mut fleet = Fleet::sharing("job", "10s", "");
    for at in [0, 1] {
        fleet.boxes[at].run_healthy("job", "");
    }
    fleet.advance(12);
    assert_eq!(fleet.boxes[2].slot_counts("job"), (1, 0, 0));
}

#[test]
fn a_waiter_elsewhere_ends_an_overdue_holder_only_while_it_is_known_to_wait() {
    let mut fleet = Fleet::new();
    let holder = fleet.boxes[0].run("holder", "locks=fleet:db max_hold=30s");
    fleet.advance(5);
    fleet.boxes[0].keeper(holder).works = true;
    let waiter = fleet.boxes[1].run("waiter", "locks=fleet:db");
    fleet.advance(5);
    fleet.links[0] = Link::Cut;
    fleet.advance(60);
    assert!(fleet.boxes[0].is_in_flight(holder));
    fleet.links[0] = Link::Open;
    fleet.advance(2);
    fleet.boxes[0].assert_ended(holder, Outcome::TimedOut);
    assert_eq!(fleet.boxes[1].lock("fleet:db").unwrap().run, Some(waiter.to_string()));
}

#[test]
fn neither_a_try_nor_a_wait_that_cannot_be_served_ends_an_overdue_holder() {
    let mut fleet = Fleet::new();
    let holder = fleet.boxes[0].run("holder", "locks=fleet:db max_hold=30s");
    fleet.advance(5);
    fleet.boxes[0].keeper(holder).works = true;
    fleet.advance(60);
    let trying = LockRequest { wait_for: Some(Span::ZERO), ..lock_request("fleet:db") };
    for at in [1, 0] {
        fleet.boxes[at].step(|engine| engine.acquire(&trying, Some(process(7)))).unwrap();
        fleet.sync(at);
        fleet.sync(0);
        fleet.advance(5);
        assert!(fleet.boxes[0].is_in_flight(holder), "a try on box {at}");
    }
    fleet.links[0] = Link::Cut;
    fleet.advance(1);
    fleet.boxes[0].run("waiter", "locks=fleet:db");
    fleet.advance(10);
    assert!(fleet.boxes[0].is_in_flight(holder));
    fleet.links[0] = Link::Open;
    fleet.advance(2);
    fleet.boxes[0].assert_ended(holder, Outcome::TimedOut);
}

fn every(interval: &str) -> ReminderPatch {
    ReminderPatch { schedule: Some(reminder("job", interval).schedule), ..ReminderPatch::default() }
}

#[test]
fn a_slot_of_the_old_schedule_does_not_fire_after_an_edit() {
    let mut fleet = Fleet::sharing("job", "10s", "");
    fleet.links = [Link::Cut; 3];
    fleet.advance(15);
    fleet.boxes[0].step(|engine| engine.edit_reminder("job", every("1000d"))).unwrap();
    fleet.links[0] = Link::Open;
    fleet.advance(10);
    assert_eq!(fleet.fires(), 0);
}

#[test]
fn a_reminder_is_overdue_while_no_box_with_its_schedule_is_up() {
    let mut fleet = Fleet::sharing("job", "1h", "");
    fleet.advance(5);
    fleet.boxes[0].step(|engine| engine.edit_reminder("job", every("2h"))).unwrap();
    fleet.advance(5);
    assert!(!fleet.boxes[1].reminder("job").overdue);
    fleet.links[0] = Link::Cut;
    fleet.advance(10);
    let row = fleet.boxes[1].reminder("job");
    assert!(row.overdue && row.warning.unwrap().contains("fires nowhere"));
}

#[test]
fn a_pause_says_if_the_others_may_not_know_of_it() {
    let mut fleet = Fleet::sharing("job", "1h", "");
    fleet.links[0] = Link::Cut;
    fleet.advance(5);
    for (at, warnings) in [(0, 1), (1, 0)] {
        let acted = fleet.boxes[at].act(Action::Pause { reminder: "job".to_owned() }).unwrap();
        assert_eq!(acted.done.warnings.len(), warnings);
    }
}

#[test]
fn a_box_whose_clock_is_ahead_says_so_of_the_slots_that_it_misses() {
    let mut fleet = Fleet::new();
    fleet.boxes[1].remind(ReminderSpec { fleet: true, ..reminder("job", "10s") });
    fleet.boxes[1].advance("1m");
    fleet.advance(30);
    let missed = fleet.boxes[1].events(EventKind::ReminderMissed);
    assert!(missed.last().unwrap().message.contains("clock is ahead"), "{missed:?}");
}
