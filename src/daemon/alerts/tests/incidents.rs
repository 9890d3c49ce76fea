//! Which notices are sent, and when.

use super::world::World;
use super::{cold, failing, live, reminder, source, stuck};
use crate::daemon::alerts::notice::Stage::{Opened, Recovered, Repeated};
use crate::daemon::alerts::notice::{DigestCounts, Notice};
use crate::daemon::alerts::subject::Kind;
use crate::daemon::alerts::{Severity, findings};
use crate::model::{
    Change, Event, EventKind, LOCAL, LockRow, LockState, Millis, Outcome, ReminderRow, RowKind, SessionRow, Slot,
    SlotResult, Snapshot, SourceRow, StuckReason, WatcherRow, WatcherState, Zone,
};

fn overdue_lock() -> LockRow {
    LockRow { source: LOCAL.into(), name: "feed.db".into(), state: LockState::Overdue, ..LockRow::default() }
}

fn watcher(state: WatcherState) -> Change {
    let row = WatcherRow { source: LOCAL.into(), session: "job".into(), state, backlog: Some(2), ..Default::default() };
    Change::Watchers { source: LOCAL.into(), session: "job".into(), rows: vec![row] }
}

#[test]
fn every_kind_opens_repeats_and_recovers() {
    let unkillable = SessionRow { reason: Some(StuckReason::Unkillable), ..stuck("job", "r1") };
    let ended = || Change::Session(cold("job", "r1", Outcome::Terminated));
    let skipping = ReminderRow { skip_streak: Some(3), ..reminder("job") };
    let healthy = || failing(0);
    let freed = Change::Removed { kind: RowKind::Lock, source: LOCAL.into(), name: "feed.db".into() };
    for (kind, wrong, right) in [
        (Kind::Stuck, Change::Session(stuck("job", "r1")), ended()),
        (Kind::KillFailed, Change::Session(unkillable), ended()),
        (Kind::SkipStreak, Change::Reminder(skipping), healthy()),
        (Kind::ReminderFailing, failing(1), healthy()),
        (Kind::ReminderOverdue, Change::Reminder(ReminderRow { overdue: true, ..reminder("job") }), healthy()),
        (Kind::LockOverdue, Change::Lock(overdue_lock()), freed),
        (Kind::UnwatchedBacklog, watcher(WatcherState::Missing), watcher(WatcherState::Armed)),
    ] {
        let mut world = World::new();
        world.apply([wrong]);
        world.advance(8 * 3600);
        world.apply([right]);
        world.advance(86_400);
        assert_eq!(world.stages(), [Opened, Repeated, Repeated, Repeated, Recovered], "{kind:?}");
        assert_eq!(world.latest().subject.kind, kind);
        assert_eq!(world.notices[3].at.since(world.notices[0].at), Millis::secs(7 * 3600));
    }
}

#[test]
fn what_is_brief_or_under_its_threshold_gets_no_notice() {
    let mut world = World::new();
    world.apply([
        watcher(WatcherState::Missing),
        Change::Reminder(ReminderRow { skip_streak: Some(2), ..reminder("job") }),
    ]);
    world.advance(299);
    world.apply([watcher(WatcherState::Armed)]);
    world.advance(86_400);
    assert_eq!(world.stages(), []);
}

#[test]
fn a_skipped_one_off_gets_a_notice_and_counts_for_a_day() {
    let mut world = World::new();
    let recent = vec![Slot { at: world.now, result: SlotResult::Skipped, count: 1 }];
    let schedule = Some(crate::model::Schedule::At(world.now).to_string());
    world.apply([Change::Reminder(ReminderRow { schedule, skip_streak: Some(1), recent, ..reminder("renew") })]);
    assert_eq!(world.stages(), [Opened]);
    world.advance(86_399);
    assert!(world.rows.findings(world.now)[0].message.contains("renew skipped its only fire"));
    world.advance(1);
    assert_eq!(world.rows.findings(world.now), []);
    world.advance(7 * 86_400);
    assert_eq!(world.stages(), [Opened, Repeated, Repeated, Repeated, Repeated, Recovered]);
}

#[test]
fn a_notice_says_when_the_run_ends_and_how_to_end_or_spare_it() {
    let mut world = World::new();
    world.apply([Change::Session(stuck("<!here> it's $(x)", "r812"))]);
    let about = world.latest();
    assert_eq!((about.run.as_deref(), about.ends_at), (Some("r812"), Some(world.now + Millis::secs(600))));
    let words = |verb: &str| shlex::split(&about.commands[verb]).unwrap();
    assert_eq!(words("kill"), ["unstuck", "kill", "<!here> it's $(x)", "--run", "r812", "--if-stuck"]);
    assert_eq!(words("extend"), ["unstuck", "extend", "<!here> it's $(x)", "30m"]);
    let slack = world.notices[0].for_slack()["text"].as_str().unwrap().to_owned();
    assert!(slack.starts_with("ALERT on ops-1: session &lt;!here&gt; it's") && !slack.contains('<'), "{slack}");
    assert!(slack.contains("ended at 2026-12-25 00:10:00 UTC"), "{slack}");
}

#[test]
fn commands_name_another_source_and_leave_out_what_it_cannot_do() {
    let mut world = World::new();
    let far = SourceRow { name: "far".into(), cannot: [("extend".into(), "no".into())].into(), ..source(true) };
    world.apply([Change::Source(far), Change::Session(SessionRow { source: "far".into(), ..stuck("-x", "r1") })]);
    assert_eq!(
        world.latest().commands.values().collect::<Vec<_>>(),
        ["unstuck kill --run r1 --if-stuck --on far -- -x", "unstuck mute --on far -- -x 8h"]
    );
}

#[test]
fn a_hundred_failures_across_a_restart_are_one_incident() {
    let mut world = World::new();
    for streak in 1..=100 {
        if streak == 50 {
            world.restart();
        }
        world.apply([Change::Source(source(true)), failing(streak)]);
        world.advance(1);
    }
    world.apply([failing(0)]);
    assert_eq!((world.stages(), world.latest().count), (vec![Opened, Recovered], 100));
}

#[test]
fn each_hang_of_a_job_is_told_and_it_recovers_once() {
    let mut world = World::new();
    world.settings.repeat = crate::model::Span::NEVER;
    for run in ["r1", "r2", "r3"] {
        world.apply([Change::Session(live("job", run))]);
        world.advance(600);
        world.apply([Change::Session(stuck("job", run))]);
        world.advance(600);
        let next = ReminderRow { next_at: Some(world.now + Millis::secs(60)), ..reminder("job") };
        world.apply([Change::Session(cold("job", run, Outcome::TimedOut)), Change::Reminder(next)]);
        world.advance(60);
    }
    world.apply([Change::Session(live("job", "r4"))]);
    world.advance(1199);
    assert_eq!(world.stages(), [Opened; 3]);
    world.advance(1);
    assert_eq!((world.stages(), world.latest().count), (vec![Opened, Opened, Opened, Recovered], 3));
}

#[test]
fn a_job_that_flaps_opens_two_incidents_and_no_more() {
    let mut world = World::new();
    for streak in [1, 0].repeat(100) {
        world.apply([failing(streak)]);
        world.advance(10);
    }
    world.advance(60);
    assert_eq!((world.stages(), world.latest().count), (vec![Opened, Recovered, Opened, Recovered], 99));
}

#[test]
fn a_source_that_cannot_be_read_recovers_nothing() {
    let well = || SourceRow { name: "far".into(), ..source(true) };
    let far = |row| Change::Session(SessionRow { source: "far".into(), ..row });
    let partly = SourceRow { warnings: vec!["can't read its sessions".into()], ..well() };
    for about in [SourceRow { ok: false, ..well() }, SourceRow { stale: true, ..well() }, partly] {
        let mut world = World::new();
        world.apply([Change::Source(well()), far(stuck("job", "r1"))]);
        world.rows.replace(Snapshot { sources: vec![about], ..Snapshot::default() }, world.now);
        world.apply([]);
        world.advance(600);
        world.apply([Change::Source(well()), far(stuck("job", "r1"))]);
        assert_eq!(world.stages(), [Opened]);
        world.apply([far(live("job", "r1"))]);
        assert_eq!((world.stages(), world.latest().count), (vec![Opened, Recovered], 1));
    }
}

#[test]
fn an_incident_survives_a_rename_and_a_clock_that_steps_back() {
    let mut world = World::new();
    world.apply([Change::Session(stuck("old", "r1"))]);
    world.now = world.now - Millis::secs(86_400);
    world.incidents.rename(LOCAL, "old", "new");
    world.apply([Change::Renamed { source: LOCAL.into(), from: "old".into(), to: "new".into() }]);
    world.advance(3600);
    assert_eq!((world.stages(), &*world.latest().subject.name), (vec![Opened, Repeated], "new"));
}

#[test]
fn the_digest_comes_daily_with_what_happened() {
    let mut world = World::new();
    world.settings.digest = "09:00".parse().ok();
    world.settings.zone = Some("Europe/Berlin".parse().unwrap());
    world.apply([failing(1)]);
    let mut counts = DigestCounts::starting(world.now);
    counts.note_notice(&world.notices[0]);
    for outcome in ["succeeded", "failed", "succeeded"] {
        counts.note_event(&Event { kind: EventKind::RunEnded, cause: Some(outcome.into()), ..Event::default() });
    }
    let now = counts.due(&world.settings, Zone::UTC).unwrap();
    let digest = counts.make_digest(&world.context(now));
    let expected = "1 problem now; in the last 8h: 3 runs ended (1 without success), 0 skips, 1 new incident";
    assert!(digest.message.ends_with(expected), "{}", digest.message);
    assert_eq!(counts.due(&world.settings, Zone::UTC), Some(now + Millis::secs(86_400)));
    assert_eq!(serde_json::from_value::<Notice>(serde_json::to_value(&digest).unwrap()).unwrap(), digest);
}

#[test]
fn only_a_stuck_run_is_critical() {
    let sessions = vec![stuck("job", "r1"), live("ok", "r2")];
    let locks = vec![overdue_lock()];
    let sources = vec![source(false)];
    let found = findings(&Snapshot { sessions, locks, sources, ..Snapshot::default() });
    let found: Vec<_> = found.iter().map(|finding| (finding.severity, &*finding.message)).collect();
    let expected = [
        (Severity::Critical, "session job is stuck in run r1: silent 10m, limit 10m, ends in 10m"),
        (Severity::Unknown, "source local is failing"),
        (Severity::Warning, "lock feed.db is past its maxHold"),
    ];
    assert_eq!(found, expected);
}
