//! Why a run makes no progress, and which of those causes leave it running.

use super::bench::*;
use crate::model::{
    Awake, CallLoop, EventKind, Evidence, GaveUp, Outcome, ProcessRow, Repetition, RepetitionKind, Reported, RunId,
    RunRow, SessionState, StuckCause, StuckReason, TimedWait,
};

fn row(bench: &Bench) -> RunRow {
    *bench.session("job").run.unwrap()
}

#[track_caller]
fn assert_left_running(bench: &Bench, reason: StuckReason, cause: Option<StuckCause>, detail: Option<&str>) {
    let run = row(bench);
    assert_eq!((bench.session("job").reason, run.cause, run.detail.as_deref()), (Some(reason), cause, detail));
    assert_eq!(run.ends_in_ms, None);
    assert_eq!(run.left_running.as_deref(), Some("left running; --max-stuck or --timeout would end it"));
}

pub(super) fn begin_wait(bench: &mut Bench, run: RunId, length: &str, is_usage_limit: bool) {
    let until_wall = bench.now.wall + time(length);
    bench.observe(run, |evidence, since| {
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
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.keeper(run).writes_files = true;
    bench.pass("1h");
    bench.skip("1h");
    bench.restart();
    bench.pass("1h");
    assert!(bench.is_in_flight(run) && bench.events(EventKind::RunStuck).is_empty());
}

#[test]
fn a_run_that_computes_in_silence_is_flagged_and_ended_only_once_it_stops_moving() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.keeper(run).computes = true;
    bench.pass("3h");
    assert_left_running(&bench, StuckReason::Silent, Some(StuckCause::Busy), Some("99% CPU"));
    bench.skip("1h");
    bench.restart();
    bench.pass("1h");
    assert_eq!(bench.events(EventKind::RunStuck).len(), 1);
    bench.keeper(run).computes = false;
    bench.pass("19m");
    assert_eq!(row(&bench).cause, Some(StuckCause::Idle));
    bench.pass("1m");
    bench.assert_retired(run, Outcome::TimedOut);
}

#[test]
fn a_run_inside_a_tool_is_left_running() {
    for is_told_by_agent in [true, false] {
        let mut bench = Bench::new();
        let run = bench.run("job", "");
        let keeper = bench.keeper(run);
        *(if is_told_by_agent { &mut keeper.evidence.inside } else { &mut keeper.tree.tool }) = Some("make".into());
        bench.pass("3h");
        assert_left_running(&bench, StuckReason::Silent, Some(StuckCause::InTool), Some("make"));
    }
}

#[test]
fn a_run_whose_processes_cannot_be_read_is_flagged_with_no_cause_and_left_running() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.keeper(run).is_unreadable = true;
    bench.pass("3h");
    assert_left_running(&bench, StuckReason::Silent, None, None);
    bench.observe(run, give_result);
    bench.pass("3h");
    assert_left_running(&bench, StuckReason::Finished, None, None);
}

#[test]
fn a_stopped_run_is_ended_even_inside_a_tool() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.keeper(run).evidence.inside = Some("make".to_owned());
    bench.keeper(run).tree.is_stopped = true;
    bench.pass("10m");
    assert_eq!((row(&bench).cause, row(&bench).ends_in_ms), (Some(StuckCause::Stopped), Some(time("10m"))));
    bench.pass("10m");
    bench.assert_retired(run, Outcome::TimedOut);
}

#[test]
fn an_automatic_kill_saves_the_tree_and_says_what_it_waited_for() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    let processes = vec![ProcessRow { pid: 7, command: "flock feed.db".to_owned(), ..ProcessRow::default() }];
    bench.keeper(run).tree.processes = processes.clone();
    bench.keeper(run).tree.waits_for = Some("lock on feed.db".to_owned());
    bench.pass("20m");
    let past = &bench.disk.history[&run];
    assert_eq!(past.processes, processes);
    let why = past.why.as_deref().unwrap();
    assert!(why.contains("waiting for lock on feed.db") && why.contains("--tty"), "{why}");
}

#[test]
fn a_new_engine_watches_a_silent_run_itself_before_it_ends_it() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.skip("5h");
    bench.restart();
    bench.pass("7m29s");
    assert!(bench.is_in_flight(run));
    bench.pass("1s");
    bench.assert_retired(run, Outcome::TimedOut);
}

#[test]
fn an_announced_retry_is_a_sign_of_life_until_it_is_due() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.observe(run, |evidence, at| {
        let kind = RepetitionKind::ApiRetries;
        let what = "429".to_owned();
        evidence.repetition = Some(Repetition { kind, at, next_at: at + time("1h"), what });
    });
    bench.pass("1h");
    assert_left_running(&bench, StuckReason::Looping, Some(StuckCause::ApiRetries), Some("429"));
    bench.pass("20m");
    bench.assert_retired(run, Outcome::TimedOut);
}

#[test]
fn a_loop_of_calls_and_an_agent_that_gave_up_are_flagged_at_once() {
    let mut bench = Bench::new();
    let run = bench.run_healthy("job", "");
    bench.observe(run, |evidence, since| evidence.call_loop = Some(CallLoop { since, call: "ls".into(), times: 9 }));
    assert_eq!((row(&bench).cause, row(&bench).limit_ms), (Some(StuckCause::SameCalls), None));
    assert_eq!(row(&bench).detail.as_deref(), Some("ls, 9 times"));
    bench.observe(run, |evidence, _| evidence.call_loop = None);
    assert_eq!(bench.session("job").state, SessionState::Live);
    bench.keeper(run).works = false;
    bench.observe(run, |evidence, at| evidence.gave_up = Some(GaveUp { at, error: "401".into() }));
    assert_left_running(&bench, StuckReason::Silent, Some(StuckCause::GaveUp), Some("401"));
}

#[test]
fn a_timed_wait_is_live_and_counts_toward_max_wait_alone() {
    let mut bench = Bench::new();
    let run = bench.run("job", "timeout=1h");
    begin_wait(&mut bench, run, "5h", false);
    let until = bench.now.wall + time("5h");
    bench.pass("4h59m");
    assert_eq!((bench.session("job").state, row(&bench).waiting_until), (SessionState::Live, Some(until)));
    bench.pass("1m");
    assert_eq!((bench.session("job").state, row(&bench).waiting_until), (SessionState::Live, None));
    bench.pass("20m");
    bench.assert_retired(run, Outcome::TimedOut);

    let run = bench.run("job", "max_wait=2h");
    begin_wait(&mut bench, run, "5h", false);
    bench.pass("2h");
    bench.assert_retired(run, Outcome::TimedOut);
    assert_eq!(bench.events(EventKind::RunStopping)[1].cause.as_deref(), Some("max_wait"));
}

#[test]
fn a_result_does_not_end_a_run_that_still_moves_nor_make_it_a_success() {
    let mut bench = Bench::new();
    let run = bench.run("job", "timeout=5m");
    bench.keeper(run).computes = true;
    bench.observe(run, give_result);
    bench.pass("4m");
    assert!(bench.is_in_flight(run));
    bench.pass("1m");
    bench.assert_retired(run, Outcome::TimedOut);
}

#[test]
fn done_ends_a_run_whatever_still_moves() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.keeper(run).computes = true;
    bench.keeper(run).evidence.said_done = true;
    bench.observe(run, give_result);
    bench.pass("5s");
    bench.assert_retired(run, Outcome::Succeeded);
}

#[test]
fn a_doubtful_success_carries_its_warning() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.observe(run, |evidence, _| evidence.warnings = vec!["a tool was denied".to_owned()]);
    bench.exit(run, 0);
    assert_eq!(bench.disk.history[&run].warning.as_deref(), Some("a tool was denied"));
    assert_eq!(bench.session("job").last_run.unwrap().warning.as_deref(), Some("a tool was denied"));
}

#[test]
fn history_lengthens_only_a_stall_that_nobody_set() {
    for (set, stall) in [("", "36m"), ("stall=15m", "15m")] {
        let mut bench = Bench::new();
        for (silence, code) in [("18m", 0), ("19m", 1), ("1m", 0)] {
            let run = bench.run("job", set);
            bench.pass(silence);
            bench.observe(run, |evidence, now| evidence.progress_at = now);
            bench.exit(run, code);
        }
        let session = bench.engine.find_session("job").unwrap();
        assert_eq!(bench.engine.settings(session).unwrap().0.stall, span(stall));
        assert_eq!(bench.engine.history(session).unwrap().longest_silence(), Some(time("18m")));
    }
}
