//! Which chats are in a turn, and how their turns ended.

use super::fixture::seconds;
use super::*;

#[test]
fn a_silent_turn_is_flagged_with_no_cause_until_there_is_evidence_of_one() {
    let mut rig = Rig::new();
    rig.install.chat("ann", "hello");
    assert_eq!(session(&rig.read_after(4), "chat:ann").state, SessionState::Live);
    rig.install.sql("UPDATE sessions SET archived = 1", ());
    let snapshot = rig.read_after(6);
    assert_eq!((stuck(&snapshot), run(&snapshot, "chat:ann").cause), (vec!["chat:ann"], None));
    assert_eq!(session(&snapshot, "chat:ann").title.as_deref(), Some("ann"));
    assert_contains(&run(&snapshot, "chat:ann").cannot["kill"], "/stop");
    rig.install.message("ann", "assistant", "hi");
    let snapshot = rig.read_after(6);
    assert_eq!(session(&snapshot, "chat:ann").state, SessionState::Archived);
    assert_eq!(last_outcome(&snapshot, "chat:ann"), Some(Outcome::Succeeded));
}

#[test]
fn a_turn_that_ended_without_an_answer_is_over() {
    let mut rig = Rig::new();
    for name in ["stopped", "refused", "replied", "reset"] {
        rig.install.chat(name, "hello");
    }
    rig.install.log("INFO [stopped] agent.conversation_loop: Turn ended: reason=interrupted_during_api_call model=m");
    rig.install
        .log("WARNING [refused] agent.conversation_loop: API call failed (attempt 1/3) a=b summary=login expired");
    rig.install.log("ERROR [refused] agent.conversation_loop: Non-retryable client error: 401");
    rig.install.log("INFO gateway.run: response ready: platform=irc chat=replied time=1.5s api_calls=0");
    rig.install.sql("UPDATE sessions SET ended_at = ? WHERE id = 'reset'", [seconds()]);
    let snapshot = rig.read_after(60);
    assert!(snapshot.sessions.iter().all(|row| row.state == SessionState::Cold), "{snapshot:#?}");
    let outcomes = ["stopped", "refused", "replied", "reset"].map(|it| last_outcome(&snapshot, &format!("chat:{it}")));
    assert_eq!(outcomes, [Outcome::Terminated, Outcome::Failed, Outcome::Failed, Outcome::Terminated].map(Some));
    assert_contains(session(&snapshot, "chat:refused").why(), "login expired");
}

#[test]
fn a_message_that_starts_no_turn_is_none_unless_there_is_no_log_to_say_so() {
    let mut rig = Rig::new();
    rig.install.chat("ann", "hello");
    rig.install.message("ann", "assistant", "hi");
    rig.install.log("INFO [ann] agent.conversation_loop: Turn ended: reason=text_response(finish_reason=stop)");
    rig.install.message("ann", "user", "a copy of a job's report");
    assert!(stuck(&rig.read_after(60)).is_empty());
    std::fs::remove_file(rig.install.home.join("logs/agent.log")).unwrap();
    rig.reopen();
    assert_eq!(stuck(&rig.read_after(60)), ["chat:ann"]);
}

#[test]
fn a_turn_keeps_its_id_and_its_row_through_tools_a_rotated_log_and_a_compression() {
    let mut rig = Rig::new();
    rig.install.chat("ann", "hello");
    let id = run(&rig.read(), "chat:ann").id.clone();
    rig.install.call("ann", "terminal", json!({"command": "make test"}));
    assert_eq!(session(&rig.read(), "chat:ann").why().as_deref(), Some("terminal: make test"));
    let log = rig.install.home.join("logs/agent.log");
    std::fs::rename(&log, log.with_extension("log.1")).unwrap();
    rig.install.log("INFO [ann] agent.tool_executor: tool terminal completed");
    rig.install.sql("UPDATE sessions SET ended_at = ?, end_reason = 'compression'", [seconds()]);
    let child = "INSERT INTO sessions(id, source, session_key, parent_session_id, started_at)
                 VALUES ('ann2', 'irc', 'chat:ann', 'ann', ?)";
    rig.install.sql(child, [seconds()]);
    rig.install.message("ann2", "user", "a summary");
    let snapshot = rig.read();
    assert_eq!((snapshot.sessions.len(), &run(&snapshot, "chat:ann").id), (1, &id));
    rig.reopen();
    assert_eq!(run(&rig.read(), "chat:ann").id, id);
    rig.install.prompt("ann2", "next");
    assert_ne!(run(&rig.read(), "chat:ann").id, id);
}

#[test]
fn a_review_that_logs_as_the_session_neither_starts_nor_ends_a_turn() {
    let mut rig = Rig::new();
    let ended = "INFO [ann] agent.conversation_loop: Turn ended: reason=text_response(finish_reason=stop)";
    rig.install.chat("ann", "hello");
    rig.install.message("ann", "assistant", "hi");
    rig.install.log(ended);
    rig.install.log("INFO [ann] agent.turn_context: conversation turn: msg='Review the conversation above and...'");
    assert_eq!(session(&rig.read_after(6), "chat:ann").state, SessionState::Cold);
    rig.install.prompt("ann", "next");
    rig.install.log(ended);
    assert_eq!(stuck(&rig.read_after(6)), ["chat:ann"]);
}

#[test]
fn a_hung_turn_is_found_behind_any_number_of_newer_messages() {
    let mut rig = Rig::new();
    rig.install.chat("ann", "hello");
    let flood = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
                 INSERT INTO messages(session_id, role, timestamp) SELECT 'other', 'assistant', ? FROM n";
    rig.install.sql(flood, [seconds()]);
    assert_eq!(stuck(&rig.read_after(6)), ["chat:ann"]);
}

#[test]
fn retries_are_a_loop_and_an_explained_wait_is_not_stuck() {
    let mut rig = Rig::new();
    for name in ["retries", "asks", "remote", "delegates"] {
        rig.install.chat(name, "hello");
    }
    rig.install.log("WARNING [retries] agent.conversation_loop: API call failed (attempt 1/3) summary=HTTP 529");
    rig.install.call("asks", "clarify", json!({"question": "which?"}));
    rig.install.call("remote", "terminal", json!({"command": "make", "timeout": 600}));
    rig.install.call("delegates", "delegate_task", json!({}));
    let child =
        "INSERT INTO sessions(id, source, parent_session_id, started_at) VALUES ('sub', 'subagent', 'delegates', ?)";
    rig.install.sql(child, [seconds()]);
    rig.install.prompt("sub", "a part");
    let snapshot = rig.read_after(9);
    assert_eq!(stuck(&snapshot), ["chat:retries", "sub"]);
    assert_contains(session(&snapshot, "chat:retries").why(), "looping 9m, API retries (HTTP 529)");
    assert!(run(&snapshot, "chat:asks").needs_person);
    assert_eq!(run(&rig.read_after(16), "chat:remote").cause, Some(StuckCause::InTool));
}

#[test]
fn a_silent_turn_in_a_terminal_is_not_called_stuck_since_it_may_have_been_closed() {
    let mut rig = Rig::new();
    rig.install.sql("INSERT INTO sessions(id, source, started_at) VALUES ('s1', 'cli', ?)", [seconds()]);
    rig.install.prompt("s1", "hello");
    assert_eq!(session(&rig.read(), "s1").state, SessionState::Live);
    let snapshot = rig.read_after(6);
    assert_eq!(session(&snapshot, "s1").state, SessionState::Cold);
    assert_contains(&session(&snapshot, "s1").warning, "no end on record");
}

#[test]
fn a_turn_from_before_the_gateway_started_is_lost() {
    let mut rig = Rig::new();
    rig.install.chat("ann", "hello");
    rig.install.sql("UPDATE messages SET timestamp = timestamp - 600", ());
    std::fs::remove_file(rig.install.home.join("logs/agent.log")).unwrap();
    assert_eq!(last_outcome(&rig.read(), "chat:ann"), Some(Outcome::Lost));
}
