//! One page for one cause, and mutes.

use super::world::World;
use super::{cold, failing, live, reminder, source, stuck};
use crate::config::Repairs;
use crate::daemon::alerts::Severity;
use crate::daemon::alerts::notice::Stage::{Opened, Recovered, Repeated};
use crate::daemon::alerts::subject::Kind;
use crate::daemon::alerts::verdicts::Verdicts;
use crate::model::{
    Change, Event, EventKind, LOCAL, LockRow, LockState, Millis, Outage, OutageKind, Outcome, ReminderRow, RowKind,
    SessionRow, SourceEvent, SourceRow, Span, StuckCause,
};

fn behind(name: &str, run: &str, skips: u64) -> Change {
    let blocked_by = Some(run.into());
    Change::Reminder(ReminderRow { skip_streak: Some(skips), overdue: true, blocked_by, ..reminder(name) })
}

fn quiet_for(seconds: u64) -> Change {
    let mut row = live("job", "r1");
    row.run.as_mut().unwrap().quiet_ms = Some(Millis::secs(seconds));
    Change::Session(row)
}

fn gateway(outage: Option<OutageKind>) -> Change {
    let outage = outage.map(|kind| Outage { kind, pid: Some(7), detail: "pid 7 does not answer".into() });
    Change::Source(SourceRow { name: "claw".into(), running: Some(true), outage, ..source(true) })
}

fn on_gateway(row: SessionRow) -> Change {
    Change::Session(SessionRow { source: "claw".into(), ..row })
}

fn mute(world: &mut World, name: Option<&str>, seconds: u64) {
    let event = SourceEvent::mute(LOCAL, name, Span::secs(seconds)).unwrap().into_event();
    world.mutes.note_event(&Event { at: world.now, ..event }, world.now);
    world.apply([]);
}

#[test]
fn all_that_follows_from_a_hang_is_in_its_notice() {
    let mut world = World::new();
    let run = Some("r1".to_owned());
    let lock =
        LockRow { source: LOCAL.into(), name: "db".into(), state: LockState::Overdue, run, ..LockRow::default() };
    world.apply([quiet_for(180), behind("job", "r1", 3), behind("other", "r1", 0)]);
    world.advance(420);
    world.apply([Change::Session(stuck("job", "r1")), Change::Lock(lock)]);
    let includes = world.latest().includes.join("\n");
    for effect in ["job skipped 3 fires in a row behind run r1", "other is overdue behind run r1", "lock db is past"] {
        assert!(includes.contains(effect), "{includes}");
    }
    assert_eq!(world.latest().commands["unlock"], "unstuck unlock db --force");
    world.advance(600);

    // Its limit ends it, and the streaks stand until the next fire, hours later.
    let ended = ReminderRow { skip_streak: Some(9), failure_streak: Some(1), ..reminder("job") };
    let freed = Change::Removed { kind: RowKind::Lock, source: LOCAL.into(), name: "db".into() };
    let rest = [Change::Reminder(ended), Change::Reminder(reminder("other")), freed];
    world.apply([Change::Session(cold("job", "r1", Outcome::TimedOut))].into_iter().chain(rest));
    world.advance(4 * 3600);
    assert_eq!(world.told(), [(Kind::Stuck, Opened), (Kind::Stuck, Recovered)]);
    world.apply([Change::Session(cold("job", "r2", Outcome::Failed)), failing(2)]);
    assert_eq!(world.told()[2..], [(Kind::ReminderFailing, Opened)]);
}

#[test]
fn a_run_that_recovers_and_then_fails_is_told_for_both() {
    let mut world = World::new();
    world.apply([Change::Session(stuck("job", "r1"))]);
    world.apply([Change::Session(live("job", "r1"))]);
    world.advance(5);
    world.apply([Change::Session(cold("job", "r1", Outcome::Failed)), failing(1)]);
    assert_eq!(world.told(), [(Kind::Stuck, Opened), (Kind::Stuck, Recovered), (Kind::ReminderFailing, Opened)]);
}

#[test]
fn jobs_that_wait_for_a_hung_runs_lock_are_part_of_its_incident() {
    let mut world = World::new();
    let lock = LockRow { source: LOCAL.into(), name: "db".into(), run: Some("r1".into()), ..LockRow::default() };
    let mut waiter = live("waiter", "r2");
    waiter.run.as_mut().unwrap().waiting_for = Some("lock cache, db".into());
    world.apply([quiet_for(180), Change::Lock(lock), Change::Session(waiter), behind("waiter", "r2", 3)]);
    world.advance(420);
    world.apply([Change::Session(stuck("job", "r1"))]);
    world.advance(1800);
    assert_eq!(world.told(), [(Kind::Stuck, Opened)]);
    assert!(world.latest().includes[0].starts_with("reminder waiter skipped 3"));
}

#[test]
fn a_gateway_that_looks_well_for_a_moment_during_its_restart_is_one_incident() {
    let mut world = World::new();
    world.apply([gateway(Some(OutageKind::Wedged))]);
    world
        .incidents
        .note_repair(&SourceEvent::new(EventKind::RepairStarted, "claw", None, String::new()).caused_by("restart"));
    for (outage, seconds) in [(None, 2), (Some(OutageKind::Down), 30), (None, 10)] {
        world.apply([gateway(outage)]);
        world.advance(seconds);
    }
    assert_eq!(world.stages(), [Opened, Recovered]);
    assert_eq!(world.notices[1].message, "the gateway of claw is back; repaired by restart");
}

#[test]
fn an_outage_is_not_over_while_it_is_unknown_whether_the_gateway_runs() {
    let (mut world, mut verdicts) = (World::new(), Verdicts::default());
    world.apply([gateway(Some(OutageKind::Wedged))]);
    verdicts.step(&world.rows, world.now);
    world.apply([Change::Source(SourceRow { name: "claw".into(), running: None, ..source(true) })]);
    world.advance(600);
    assert_eq!((world.stages(), verdicts.step(&world.rows, world.now)), (vec![Opened], Vec::new()));
    world.apply([gateway(None)]);
    world.advance(10);
    assert_eq!((world.stages(), verdicts.step(&world.rows, world.now).len()), (vec![Opened, Recovered], 1));
}

#[test]
fn a_job_that_still_fails_long_after_an_outage_is_told() {
    let mut world = World::new();
    world.apply([gateway(Some(OutageKind::Down))]);
    world.advance(60);
    let failed = ReminderRow { source: "claw".into(), failure_streak: Some(1), ..reminder("job") };
    world.apply([gateway(None), Change::Reminder(failed)]);
    world.advance(899);
    assert_eq!(world.stages(), [Opened, Recovered]);
    world.advance(1);
    assert_eq!(world.told()[2..], [(Kind::ReminderFailing, Opened)]);
}

#[test]
fn an_incident_that_does_not_change_has_nothing_new_to_store() {
    let mut world = World::new();
    world.apply([Change::Session(stuck("job", "r1")), behind("job", "r1", 3)]);
    let before = world.incidents.clone();
    world.advance(600);
    world.apply([]);
    assert_eq!(world.incidents, before);
}

#[test]
fn skips_behind_a_run_that_never_turns_stuck_are_told() {
    for (quiet, wait) in [(0, 0), (3, 12), (180, 900)] {
        let mut world = World::new();
        let skipping = ReminderRow { skip_streak: Some(3), blocked_by: Some("r1".into()), ..reminder("job") };
        let began = world.now;
        world.apply([quiet_for(quiet), Change::Reminder(skipping)]);
        world.advance(1800);
        assert_eq!(world.told(), [(Kind::SkipStreak, Opened)]);
        assert_eq!(world.notices[0].at.since(began), Millis::secs(wait));
    }
}

#[test]
fn a_job_that_hangs_all_night_is_told_less_and_less_often() {
    let mut world = World::new();
    world.settings.repeat = Span::NEVER;
    for run in 1..=100 {
        world.apply([Change::Session(stuck("job", &format!("r{run}")))]);
        world.advance(300);
    }
    let counts: Vec<_> = world.notices.iter().map(|notice| notice.incident.as_ref().unwrap().count).collect();
    assert_eq!(counts, [1, 2, 3, 4, 8, 16, 32, 64]);
}

#[test]
fn a_failed_gateway_is_the_only_incident_of_its_source() {
    let mut world = World::new();
    let job = |row| Change::Reminder(ReminderRow { source: "claw".into(), ..row });
    let overdue = || job(ReminderRow { overdue: true, ..reminder("job") });
    world.apply([gateway(Some(OutageKind::Wedged)), on_gateway(stuck("chat", "r1")), overdue()]);
    assert_eq!(world.notices[0].message, "the gateway of claw is wedged: pid 7 does not answer");
    world.apply([Change::Session(stuck("ours", "r9"))]);
    let findings = world.rows.findings(world.now);
    assert!(findings.len() == 2 && findings[0].severity == Severity::Critical, "{findings:?}");
    assert_eq!(findings[0].message, world.notices[0].message);
    world.advance(600);
    world.apply([gateway(None), on_gateway(cold("chat", "r1", Outcome::Lost))]);
    world.advance(60);
    world.apply([job(reminder("job"))]);
    world.advance(600);
    assert_eq!(world.told(), [(Kind::Outage, Opened), (Kind::Stuck, Opened), (Kind::Outage, Recovered)]);
}

#[test]
fn a_notice_tells_of_the_repair_to_come_and_the_recovery_of_the_one_made() {
    let mut world = World::new();
    world.repairs.insert("claw".into(), Repairs { auto_kill: Span::secs(120), ..Repairs::default() });
    let mut row = stuck("chat", "r1");
    let run = row.run.as_mut().unwrap();
    (run.cause, run.ends_in_ms, run.last_line) = (Some(StuckCause::Idle), None, Some("login expired".into()));
    world.apply([gateway(None), on_gateway(row)]);
    assert!(world.notices[0].for_slack().to_string().contains("auto_kill may end the run, once it has been clearly"));
    assert!(world.notices[0].message.ends_with("its last line: login expired"));
    let repair = SourceEvent::new(EventKind::RepairStarted, "claw", Some("chat"), String::new());
    world.incidents.note_repair(&repair.caused_by("auto_kill"));
    world.apply([on_gateway(cold("chat", "r1", Outcome::Terminated))]);
    assert!(world.notices[1].message.ends_with("ended as terminated; repaired by auto_kill"));
}

#[test]
fn a_mute_holds_back_notices_until_it_ends() {
    let mut world = World::new();
    mute(&mut world, Some("job"), 600);
    world.apply([Change::Session(stuck("job", "r1")), behind("other", "r1", 5)]);
    world.advance(599);
    assert_eq!(world.told(), []);
    world.advance(1);
    mute(&mut world, None, 86_400);
    world.advance(7200);
    assert_eq!(world.told(), [(Kind::Stuck, Opened)]);
    mute(&mut world, None, 0);
    assert_eq!(world.stages(), [Opened, Repeated]);
}

#[test]
fn each_verdict_on_another_system_is_one_event() {
    let (mut world, mut verdicts, mut story) = (World::new(), Verdicts::default(), Vec::new());
    for change in [
        gateway(None),
        Change::Session(stuck("ours", "r9")),
        on_gateway(stuck("chat", "r1")),
        on_gateway(stuck("chat", "r1")),
        on_gateway(stuck("chat", "r2")),
        gateway(Some(OutageKind::Down)),
        on_gateway(cold("chat", "r2", Outcome::Lost)),
        gateway(None),
    ] {
        world.apply([change]);
        story.extend(verdicts.step(&world.rows, world.now).into_iter().map(|event| (event.kind, event.name.is_some())));
    }
    let (stuck, over) = (EventKind::SourceStuck, EventKind::SourceRecovered);
    assert_eq!(story, [(stuck, true), (over, true), (stuck, true), (stuck, false), (over, false), (over, true)]);
}
