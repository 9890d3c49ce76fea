//! Fuzzes the parsers of data from other processes: keepers, engines and agents.

use super::{checks, damage, for_any, mutations_of, text_mutations_of};
use crate::client::Updates;
use crate::export;
use crate::model::{Change, Evidence, Exit, Launch, Leftovers, Span, Update};
use crate::supervisor::keeper::protocol::{self, Ending, KeeperMessage, Request, RunMessage, StartRequest};

#[test]
fn a_keeper_message_is_decoded_even_after_a_damaged_one() {
    let start = StartRequest {
        launch: Launch::default(),
        program: "/bin/sh".into(),
        term_grace: Span::secs(5),
        watch_files: vec![],
        descriptor_limit: Some(9),
        tty: true,
        leftovers: Leftovers::Keep,
        is_resumable: true,
    };
    let messages = [
        protocol::encode(&start),
        protocol::encode(&Request::Stop { grace: Span::secs(5) }),
        protocol::encode(&Request::Say(RunMessage::Beat(Some("note".to_owned())))),
        protocol::encode(&KeeperMessage::Evidence(Evidence::default())),
        protocol::encode(&KeeperMessage::Ended(Ending::unseen(Exit::Code(7)))),
    ];
    for_any(1, (0..messages.len(), damage()), |(message, damage)| {
        checks::keeper_message_spoils_no_later_one(&damage.apply(&messages[message]));
    });
}

#[test]
fn any_event_stream_gives_updates_and_then_an_error() {
    let snapshot = export::tests::incident();
    let changes = Update::Changes(snapshot.sessions.iter().cloned().map(Change::Session).collect());
    let [first, second] =
        [Update::Snapshot(Box::new(snapshot)), changes].map(|update| serde_json::to_string(&update).unwrap());
    let runtime = crate::os::runtime().unwrap();
    mutations_of(
        &[&format!("id: 1\ndata: {first}\n\nid: 2\ndata: {second}\n\n"), "id: 1\r\n: note\ndata:{}\n\n"],
        |bytes| {
            let mut updates = Updates::new(axum::http::Response::new(bytes.to_vec()).into());
            assert!((0..=bytes.len()).any(|_| runtime.block_on(updates.next()).is_err()));
        },
    );
}

#[test]
fn rows_from_another_engine_can_be_shown_if_they_are_read() {
    mutations_of(&[&serde_json::to_string(&export::tests::incident()).unwrap()], checks::rows_of_another_engine_show);
}

#[test]
fn any_line_of_an_agent_is_shown_sanitized() {
    let lines = [
        r#"{"type":"assistant","session_id":"s","message":{"content":[{"type":"tool_use","name":"Bash","input":{"command":"ls"}}]}}"#,
        r#"{"type":"system","subtype":"api_retry","attempt":2,"max_retries":10,"error_status":429,"error":"rate_limit"}"#,
        r#"{"type":"result","subtype":"success","is_error":false,"result":"ok\u001b","total_cost_usd":0.25}"#,
        r#"{"type":"item.completed","item":{"type":"command_execution","status":"failed","exit_code":1}}"#,
    ];
    text_mutations_of(&lines, checks::line_of_an_agent_is_shown_sanitized);
}

#[test]
fn any_line_of_output_is_drawn_as_sanitized_text_with_styles_that_fit_it() {
    text_mutations_of(
        &["\x1b[1;38;5;196m日报\x1b[0m\t5%\r\x1b[38;2;1;2;3m50%\x1b]0;title\x1b\\\x1b(B\x1b[2J"],
        checks::line_of_output_is_drawn_with_styles_that_fit,
    );
}

#[test]
fn any_output_in_any_chunks_gives_short_sanitized_evidence() {
    let streams = [
        concat!(
            r#"{"type":"system","subtype":"init","session_id":"s1"}"#,
            "\n",
            r#"{"type":"assistant","session_id":"s1","message":{"id":"m1","content":[{"type":"tool_use","id":"t","name":"Bash","input":{"command":"ls"}}],"usage":{"input_tokens":5,"output_tokens":7}}}"#,
            "\n",
            r#"{"type":"result","subtype":"success","is_error":false,"session_id":"s1","result":"ok","total_cost_usd":0.5,"usage":{"input_tokens":5,"cache_read_input_tokens":9}}"#,
            "\n",
        ),
        concat!(
            r#"{"type":"thread.started","thread_id":"t1"}"#,
            "\n",
            r#"{"type":"turn.started"}"#,
            "\n",
            r#"{"type":"turn.completed","usage":{"input_tokens":5,"output_tokens":7}}"#,
            "\n",
        ),
        "\x1b[31mError: 429, attempt 1\x1b[0m\r\n  at go (a.js:3)\n日报 50%\r",
    ];
    for_any(1, (0..streams.len(), damage(), 1..300_usize), |(stream, damage, chunk_bytes)| {
        checks::output_gives_short_sanitized_evidence(&damage.apply(streams[stream].as_bytes()).repeat(2), chunk_bytes);
    });
}

#[test]
fn any_transcript_gives_sanitized_evidence() {
    let transcripts = [
        r#"{"type":"assistant","timestamp":"2026-03-08T06:59:01Z","message":{"id":"m","content":[{"type":"tool_use","id":"t","name":"Bash","input":{"command":"ls"}}]}}"#,
        r#"{"type":"event_msg","timestamp":"2026-03-08T06:59:01Z","payload":{"type":"task_complete","last_agent_message":"ok"}}"#,
    ];
    text_mutations_of(&transcripts, checks::transcript_gives_sanitized_evidence);
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_that_the_kernel_says_causes_a_panic() {
    let texts = [
        "7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 3 2 0 0 20 0 1 0 8812 5566464 220 18446744073709551615",
        "0: 0100007F:0CEA 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 1234 1",
        "1: FLOCK  ADVISORY  WRITE 12 fe:00:99 0 EOF\n1: -> FLOCK  ADVISORY  WRITE 13 fe:00:99 0 EOF\n",
        "0 0x3 0x7ffd 0x1 0x0",
    ];
    mutations_of(&texts, crate::os::parse_as_each_kernel_format);
}
