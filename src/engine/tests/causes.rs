//! Why a run makes no progress, and which of those causes leave it running.

use super::harness::*;
use crate::model::{
    Awake, CallLoop, EventKind, Evidence, GaveUp, Outcome, ProcessRow, Repetition, RepetitionKind, Report, Reported,
    RunId, RunRow, SessionState, StuckCause, StuckReason, TimedWait, TreeEvidence,
};

fn row(harness: &Harness) -> RunRow {
    *harness.session("job").run.unwrap()
}

#[track_caller]
fn assert_left_running(harness: &Harness, reason: StuckReason, cause: Option<StuckCause>, detail: Option<&str>) {
    let run = row(harness);
    assert_eq!((harness.session("job").reason, run.cause, run.detail.as_deref()), (Some(reason), cause, detail));
    assert_eq!(run.ends_in_ms, None);
    assert_eq!(run.left_running.as_deref(), Some("left running; --max-stuck or --timeout would end it"));
}

pub(super) fn begin_wait(harness: &mut Harness, run: RunId, length: &str, is_usage_limit: bool) {
    let until_wall = harness.now.wall + time(length);
    harness.observe(run, |evidence, since| {
        let what = "a wake-up".to_owned();
        evidence.timed_wait = Some(TimedWait { since, until: since + time(length), until_wall, what, is_usage_limit });
    });
}

fn give_result(evidence: &mut Evidence, at: Awake) {
    evidence.progress_at = at;
    evidence.reported = Some(Reported { at, ok: true });
}

#[test]
fn a_run_that_writes_only_files_is_live_across_a_restart() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.keeper(run).writes_files = true;
    harness.advance("1h");
    harness.advance_without_ticks("1h");
    harness.restart();
    harness.advance("1h");
    assert!(harness.is_in_flight(run) && harness.events(EventKind::RunStuck).is_empty());
}

#[test]
fn a_run_that_computes_in_silence_is_flagged_and_ended_only_once_it_stops_moving() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.keeper(run).computes = true;
    harness.advance("3h");
    assert_left_running(&harness, StuckReason::Silent, Some(StuckCause::Busy), Some("99% CPU"));
    harness.advance_without_ticks("1h");
    harness.restart();
    harness.advance("1h");
    assert_eq!(harness.events(EventKind::RunStuck).len(), 1);
    harness.keeper(run).computes = false;
    harness.advance("19m");
    assert_eq!(row(&harness).cause, Some(StuckCause::Idle));
    harness.advance("1m");
    harness.assert_ended(run, Outcome::TimedOut);
}

#[test]
fn a_run_inside_a_tool_is_left_running() {
    for is_reported_by_agent in [true, false] {
        let mut harness = Harness::new();
        let run = harness.run("job", "");
        let keeper = harness.keeper(run);
        *(if is_reported_by_agent { &mut keeper.evidence.inside } else { &mut keeper.tree.tool }) = Some("make".into());
        harness.advance("3h");
        assert_left_running(&harness, StuckReason::Silent, Some(StuckCause::InTool), Some("make"));
    }
}

#[test]
fn a_run_whose_processes_cannot_be_read_is_flagged_with_no_cause_and_left_running() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.keeper(run).is_unreadable = true;
    harness.advance("3h");
    assert_left_running(&harness, StuckReason::Silent, None, None);
    harness.observe(run, give_result);
    harness.advance("3h");
    assert_left_running(&harness, StuckReason::Finished, None, None);
}

#[test]
fn a_sample_that_comes_before_the_keepers_answer_ends_nothing() {
    let mut harness = Harness::new();
    let (run, began) = (harness.run("job", ""), harness.now.awake);
    harness.keeper(run).is_unreadable = true;
    harness.advance("3h");
    harness.keeper(run).is_frozen = true;
    harness.advance("5m");
    let tree = TreeEvidence { as_of: harness.now.awake, observed_since: Some(began), ..TreeEvidence::default() };
    harness.report(Report::Tree { run, tree });
    assert!(harness.is_in_flight(run) && harness.events(EventKind::RunStopping).is_empty());
}

#[test]
fn a_stopped_run_is_ended_even_inside_a_tool() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.keeper(run).evidence.inside = Some("make".to_owned());
    harness.keeper(run).tree.is_stopped = true;
    harness.advance("10m");
    assert_eq!((row(&harness).cause, row(&harness).ends_in_ms), (Some(StuckCause::Stopped), Some(time("10m"))));
    harness.advance("10m");
    harness.assert_ended(run, Outcome::TimedOut);
}

#[test]
fn an_automatic_kill_saves_the_tree_and_says_what_it_waited_for() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    let processes = vec![ProcessRow { pid: 7, command: "flock feed.db".to_owned(), ..ProcessRow::default() }];
    harness.keeper(run).tree.processes = processes.clone();
    harness.keeper(run).tree.waits_for = Some("lock on feed.db".to_owned());
    harness.advance("20m");
    let past = &harness.disk.history[&run];
    assert_eq!(past.processes, processes);
    let why = past.why.as_deref().unwrap();
    assert!(why.contains("waiting for lock on feed.db") && why.contains("--tty"), "{why}");
}

#[test]
fn a_new_engine_watches_a_silent_run_itself_before_it_ends_it() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.advance_without_ticks("5h");
    harness.restart();
    harness.advance("7m29s");
    assert!(harness.is_in_flight(run));
    harness.advance("1s");
    harness.assert_ended(run, Outcome::TimedOut);
}

#[test]
fn an_announced_retry_is_a_sign_of_life_until_it_is_due() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.observe(run, |evidence, at| {
        let kind = RepetitionKind::ApiRetries;
        let what = "429".to_owned();
        evidence.repetition = Some(Repetition { kind, at, next_at: at + time("1h"), what });
    });
    harness.advance("1h");
    assert_left_running(&harness, StuckReason::Looping, Some(StuckCause::ApiRetries), Some("429"));
    harness.advance("20m");
    harness.assert_ended(run, Outcome::TimedOut);
}

#[test]
fn a_loop_of_calls_and_an_agent_that_gave_up_are_flagged_at_once() {
    let mut harness = Harness::new();
    let run = harness.run_healthy("job", "");
    harness.observe(run, |evidence, since| evidence.call_loop = Some(CallLoop { since, call: "ls".into(), times: 9 }));
    assert_eq!((row(&harness).cause, row(&harness).limit_ms), (Some(StuckCause::SameCalls), None));
    assert_left_running(&harness, StuckReason::Looping, Some(StuckCause::SameCalls), Some("ls, 9 times"));
    harness.observe(run, |evidence, _| evidence.call_loop = None);
    assert_eq!(harness.session("job").state, SessionState::Live);
    harness.keeper(run).works = false;
    harness.observe(run, |evidence, at| evidence.gave_up = Some(GaveUp { at, error: "401".into() }));
    assert_left_running(&harness, StuckReason::Silent, Some(StuckCause::GaveUp), Some("401"));
}

#[test]
fn a_timed_wait_is_live_and_counts_toward_max_wait_alone() {
    let mut harness = Harness::new();
    let run = harness.run("job", "timeout=1h");
    begin_wait(&mut harness, run, "5h", false);
    let until = harness.now.wall + time("5h");
    harness.advance("4h59m");
    assert_eq!((harness.session("job").state, row(&harness).waiting_until), (SessionState::Live, Some(until)));
    harness.advance("1m");
    assert_eq!((harness.session("job").state, row(&harness).waiting_until), (SessionState::Live, None));
    harness.advance("20m");
    harness.assert_ended(run, Outcome::TimedOut);

    let run = harness.run("job", "max_wait=2h");
    begin_wait(&mut harness, run, "5h", false);
    harness.advance("2h");
    harness.assert_ended(run, Outcome::TimedOut);
    assert_eq!(harness.events(EventKind::RunStopping)[1].cause.as_deref(), Some("max_wait"));
}

#[test]
fn a_result_neither_ends_an_active_run_nor_makes_it_a_success() {
    let mut harness = Harness::new();
    let run = harness.run("job", "timeout=5m");
    harness.keeper(run).computes = true;
    harness.observe(run, give_result);
    harness.advance("4m");
    assert!(harness.is_in_flight(run));
    harness.advance("1m");
    harness.assert_ended(run, Outcome::TimedOut);
}

#[test]
fn done_ends_a_run_even_if_it_is_still_active() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.keeper(run).computes = true;
    harness.keeper(run).evidence.said_done = true;
    harness.observe(run, give_result);
    harness.advance("5s");
    harness.assert_ended(run, Outcome::Succeeded);
}

#[test]
fn a_doubtful_success_carries_its_warning() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.observe(run, |evidence, _| evidence.warnings = vec!["a tool was denied".to_owned()]);
    harness.exit(run, 0);
    assert_eq!(harness.disk.history[&run].warning.as_deref(), Some("a tool was denied"));
    assert_eq!(harness.session("job").last_run.unwrap().warning.as_deref(), Some("a tool was denied"));
}

#[test]
fn history_lengthens_only_a_stall_that_nobody_set() {
    for (set, stall) in [("", "36m"), ("stall=15m", "15m")] {
        let mut harness = Harness::new();
        for (silence, code) in [("18m", 0), ("19m", 1), ("1m", 0)] {
            let run = harness.run("job", set);
            harness.advance(silence);
            harness.observe(run, |evidence, now| evidence.progress_at = now);
            harness.exit(run, code);
        }
        let session = harness.engine.find_session("job").unwrap();
        assert_eq!(harness.engine.settings(session).unwrap().0.stall, span(stall));
        assert_eq!(harness.engine.history(session).unwrap().longest_silence(), Some(time("18m")));
    }
}
