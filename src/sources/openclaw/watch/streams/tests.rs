//! Times are in seconds. Every case is judged at 300, with a `stall` of 180.

use super::*;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_unix_ms(seconds * 1000)
}

fn report(time: i64, progress: i64, is_stalled: bool) -> Option<Report> {
    Some(Report { at: at(time), progress_at: Some(at(progress)), is_stalled, ..Report::default() })
}

/// `runs` are the last write and the report of each, and `links` are when each last sent and last moved.
fn judge(runs: &[(i64, Option<Report>)], links: &[(i64, i64)]) -> Vec<&'static str> {
    let waiters: Vec<_> = runs
        .iter()
        .map(|(wrote, it)| Waiter { wrote_at: at(*wrote), report: it.as_ref(), was_unclear: false })
        .collect();
    let links: Vec<_> = links
        .iter()
        .map(|(sent, moved)| Link { peer: String::new(), sent_at: at(*sent), moved_at: at(*moved) })
        .collect();
    let streams = Streams { waiters: &waiters, links: &links, now: at(300), stall: Millis::secs(180) };
    let word = |waiter| match streams.of(waiter) {
        Stream::Own(link) if streams.moves(link) => "flows",
        Stream::Own(_) | Stream::Stalled => "hangs",
        Stream::Unclear(_) => "unclear",
        Stream::Unknown => "unknown",
    };
    waiters.iter().map(word).collect()
}

#[test]
fn runs_that_asked_at_different_times_need_no_report() {
    assert_eq!(judge(&[(0, None), (60, None)], &[(1, 1), (61, 299)]), ["hangs", "flows"]);
}

#[test]
fn reports_tell_apart_runs_that_asked_together() {
    let runs = [(0, report(130, 2, false)), (1, report(130, 128, false))];
    assert_eq!(judge(&runs, &[(2, 2), (1, 299)]), ["hangs", "flows"]);
}

#[test]
fn the_order_of_requests_is_never_clear_evidence() {
    assert_eq!(judge(&[(0, None), (1, None)], &[(1, 1), (2, 299)]), ["unclear", "flows"]);
}

#[test]
fn a_hung_run_does_not_pass_for_its_neighbour_until_its_limit_is_near() {
    assert_eq!(judge(&[(200, None), (201, None)], &[(201, 201), (202, 299)]), ["unclear", "flows"]);
}

#[test]
fn a_doubtful_run_does_not_inherit_the_link_of_a_neighbour_that_has_ended() {
    let waiters = [Waiter { wrote_at: at(0), report: None, was_unclear: true }];
    let links = [1, 299].map(|moved| Link { peer: String::new(), sent_at: at(1), moved_at: at(moved) });
    let of = |links| Streams { waiters: &waiters, links, now: at(300), stall: Millis::secs(180) }.of(&waiters[0]);
    assert!(matches!(of(&links), Stream::Unclear(_)));
    assert!(matches!(of(&links[1..]), Stream::Own(_)), "the silent link was the neighbour's");
}

#[test]
fn a_run_whose_answer_has_just_ended_is_not_given_the_link_of_a_hung_one() {
    assert_eq!(judge(&[(0, None), (1, None)], &[(1, 1)]), ["unknown", "unknown"]);
    assert_eq!(judge(&[(0, None), (1, None)], &[(1, 1), (2, 2)]), ["hangs", "hangs"]);
    let reported = [(0, report(130, 2, false)), (1, report(130, 128, false))];
    assert_eq!(judge(&reported, &[(2, 2)]), ["hangs", "unknown"]);
    assert_eq!(judge(&[(0, report(130, 1, false))], &[]), ["unknown"], "it may have begun late");
}

#[test]
fn short_requests_of_other_runs_do_not_hide_a_hang() {
    assert_eq!(judge(&[(0, None)], &[(1, 1), (298, 299)]), ["hangs"]);
}

#[test]
fn an_answer_that_began_after_the_report_of_its_silence_flows() {
    let late = [(0, report(130, 1, false))];
    assert_eq!(judge(&late, &[(1, 299)]), ["flows"]);
    assert_eq!(judge(&late, &[(1, 299), (0, 0)]), ["flows"], "beside an idle connection to a tool server");
}

#[test]
fn a_stream_that_fits_no_run_may_be_a_retry() {
    assert_eq!(judge(&[(0, None)], &[(0, 0), (100, 299)]), ["unclear"]);
    assert_eq!(judge(&[(0, report(130, 129, false))], &[(299, 299)]), ["flows"]);
}

#[test]
fn a_stalled_report_is_enough_unless_the_runs_own_link_moves() {
    let stalled = [(0, report(290, 1, true))];
    assert_eq!(judge(&stalled, &[(298, 299)]), ["hangs"]);
    assert_eq!(judge(&stalled, &[(1, 299)]), ["unclear"]);
}

#[test]
fn silence_in_the_files_alone_proves_nothing() {
    assert_eq!(judge(&[(0, None)], &[]), ["unknown"]);
}
