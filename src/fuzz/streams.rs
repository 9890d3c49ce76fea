//! Fuzzes the parsers of data from other processes: keepers, engines and agents.

use super::{damage, for_any, is_sanitized, mutations_of, text_mutations_of};
use crate::client::{Updates, lenient};
use crate::model::{Change, Evidence, Exit, Launch, Leftovers, Span, Update};
use crate::supervisor::keeper::protocol::{self, Ending, KeeperMessage, Request, RunMessage, StartRequest};
use crate::ui::console::Styled;
use crate::{agent, export};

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
        let damaged = damage.apply(&messages[message]);
        drop((protocol::decode::<StartRequest>(&damaged), protocol::decode::<Request>(&damaged)));
        let mut received = [damaged, b"\n".to_vec(), protocol::encode(&KeeperMessage::Heard)].concat();
        assert_eq!(std::iter::from_fn(|| protocol::take(&mut received)).last(), Some(KeeperMessage::Heard));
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
    mutations_of(&[&serde_json::to_string(&export::tests::incident()).unwrap()], |bytes| {
        let Ok(snapshot) = lenient::snapshot(bytes) else { return };
        assert!(crate::daemon::alerts::findings(&snapshot).iter().all(|finding| is_sanitized(&finding.message)));
    });
}

#[test]
fn any_line_of_an_agent_is_shown_sanitized() {
    let lines = [
        r#"{"type":"assistant","session_id":"s","message":{"content":[{"type":"tool_use","name":"Bash","input":{"command":"ls"}}]}}"#,
        r#"{"type":"system","subtype":"api_retry","attempt":2,"max_retries":10,"error_status":429,"error":"rate_limit"}"#,
        r#"{"type":"result","subtype":"success","is_error":false,"result":"ok\u001b","total_cost_usd":0.25}"#,
        r#"{"type":"item.completed","item":{"type":"command_execution","status":"failed","exit_code":1}}"#,
    ];
    text_mutations_of(&lines, |line| assert!(agent::summarize_line(line).is_none_or(|words| is_sanitized(&words))));
}

#[test]
fn any_line_of_output_is_drawn_as_sanitized_text_with_styles_that_fit_it() {
    text_mutations_of(
        &["\x1b[1;38;5;196m日报\x1b[0m\t5%\r\x1b[38;2;1;2;3m50%\x1b]0;title\x1b\\\x1b(B\x1b[2J"],
        |raw| {
            let mut carried = String::new();
            for line in [Styled::parse(raw, &mut carried), Styled::parse("next", &mut carried)] {
                assert!(
                    is_sanitized(&line.text)
                        && line.styles.iter().all(|(range, _)| line.text.get(range.clone()).is_some())
                );
            }
        },
    );
}
