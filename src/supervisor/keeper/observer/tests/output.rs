//! Plain output, a run's own messages, and results.

use super::*;

const RESULT: &str = r#"{"type":"result","subtype":"success","is_error":false,"result":"fine"}"#;

#[test]
fn a_repeated_error_is_a_sign_of_life_but_not_progress_even_in_pieces() {
    let mut run = TestRun::new();
    run.prints(1, "\x1b[31m429, attempt 9\x1b[0m\r\n");
    run.prints(2, "429, att");
    let evidence = run.prints(3, "empt 10\r\n");
    assert_eq!((evidence.alive_at, evidence.progress_at), (Awake(3), Awake(1)));
    assert_eq!(evidence.last_line.as_deref(), Some("429, attempt 10"));
    assert_eq!(evidence.repetition.map(|it| (it.kind, it.at)), Some((RepetitionKind::SameErrors, Awake(3))));
    assert_eq!(run.prints(4, "Error: another\n").progress_at, Awake(4));
    assert_eq!(run.prints(5, ".").progress_at, Awake(5));
    assert_eq!(run.sends(6, RunMessage::Beat(Some("row\x077".into()))).note.as_deref(), Some("row\u{fffd}7"));
}

#[test]
fn a_wait_outlasts_its_question_and_ends_with_progress_or_a_beat() {
    let mut run = TestRun::new();
    run.sends(1000, RunMessage::Waiting(Some("approval".into())));
    let asked = run.prints(1100, "Deploy? ");
    assert_eq!((asked.waiting.unwrap().since, asked.last_line.as_deref()), (Awake(1000), Some("Deploy?")));
    assert_eq!(run.sends(5000, RunMessage::Waiting(None)).waiting.unwrap().since, Awake(1000));
    let resumed = run.prints(9000, "deploying\n");
    assert_eq!((resumed.waiting, resumed.waited), (None, Millis(8000)));
    run.sends(10_000, RunMessage::Waiting(None));
    let resumed = run.sends(10_050, RunMessage::Beat(None));
    assert_eq!((resumed.waiting, resumed.waited), (None, Millis(8050)));
}

#[test]
fn a_result_stands_until_more_work_follows() {
    let mut run = TestRun::with_agent("claude");
    let reported = Some(Reported { at: Awake(1), ok: true });
    assert_eq!(run.prints(1, RESULT).reported, reported, "with no line ending");
    let housekeeping = "\n\n\x1b[?25h\n{\"type\":\"system\",\"subtype\":\"hook_response\",\"session_id\":\"s\"}\n";
    assert_eq!(run.prints(2, housekeeping).reported, reported);
    assert_eq!(run.prints(3, "running the tests\n").reported, None);
}

#[test]
fn a_result_with_no_agent_behind_it_counts_only_once_the_command_has_exited() {
    let mut run = TestRun::new();
    assert_eq!(run.prints(1, RESULT).reported, None);
    assert_eq!(run.exits(2).reported, Some(Reported { at: Awake(1), ok: true }));

    let mut run = TestRun::with_agent("claude");
    assert!(run.prints(1, RESULT).reported.is_some());
    run.end_agent();
    assert_eq!(run.scans(2).reported, None);
}

#[test]
fn done_and_a_result_from_before_the_stop_are_final() {
    let mut run = TestRun::new();
    run.sends(1, RunMessage::Done { ok: false });
    let evidence = run.prints(2, &format!("bye\n{RESULT}\n"));
    assert_eq!((evidence.reported, evidence.said_done), (Some(Reported { at: Awake(1), ok: false }), true));

    let mut run = TestRun::with_agent("claude");
    run.prints(1, RESULT);
    run.observer.finalize_result(true);
    let after_term = format!("\nTerminated\n{}\n", RESULT.replace("false", "true"));
    assert_eq!(run.prints(2, &after_term).reported, Some(Reported { at: Awake(1), ok: true }));
}

#[test]
fn a_result_printed_after_a_stop_is_ignored() {
    let mut run = TestRun::with_agent("claude");
    run.observer.finalize_result(true);
    run.prints(1, RESULT);
    assert_eq!(run.exits(2).reported, None);
}

#[test]
fn a_result_of_megabytes_is_read_to_its_last_field() {
    let line =
        format!(r#"{{"type":"result","result":"{}","subtype":"success","is_error":true}}"#, "日\\\"".repeat(600_000));
    let mut run = TestRun::new();
    run.prints(1, &(line + "\n"));
    let evidence = run.exits(2);
    assert_eq!(evidence.reported.map(|reported| reported.ok), Some(false));
    assert!(evidence.last_line.unwrap().starts_with("failed: 日\"日"));
    assert!(evidence.agent.unwrap().result.unwrap().len() < 1000);
}
