//! Streams as the two CLIs document them.

use super::*;

const INIT: &str = r#"{"type":"system","subtype":"init","session_id":"s1","model":"opus"}"#;
const CALL: &str = r#"{"type":"assistant","session_id":"s1","message":{"id":"m1","content":[{"type":"tool_use","name":"Bash","input":{"command":"cargo\ntest"}}],"usage":{"input_tokens":10,"cache_read_input_tokens":90,"output_tokens":5}}}"#;
const BEAT: &str = r#"{"type":"tool_progress","session_id":"s1","tool_name":"Bash","elapsed_time_seconds":90.2}"#;
const RETURN: &str =
    r#"{"type":"user","session_id":"s1","message":{"content":[{"type":"tool_result","content":"ok"}]}}"#;
const RETRY: &str =
    r#"{"type":"system","subtype":"api_retry","attempt":2,"max_retries":10,"error_status":429,"error":"rate_limit"}"#;
const RESULT: &str = r#"{"type":"result","subtype":"success","is_error":false,"session_id":"s1","result":"All green","total_cost_usd":0.25,"usage":{"input_tokens":300,"output_tokens":40}}"#;

fn read(stream: &mut Stream, line: &str) -> Meaning {
    stream.read(line).unwrap_or_else(|| panic!("not recognised: {line}")).0
}

#[test]
fn a_claude_session_from_start_to_result() {
    let mut stream = Stream::default();
    let meanings = [INIT, CALL, CALL, BEAT].map(|line| read(&mut stream, line));
    assert_eq!(meanings, [Meaning::Start, Meaning::Work, Meaning::Work, Meaning::Alive]);
    let agent = stream.agent().unwrap();
    assert_eq!((agent.tool.as_deref(), agent.activity.as_deref()), (Some("Bash"), Some("in Bash for 1m 30s")));
    assert_eq!((agent.input_tokens, agent.output_tokens, agent.cost_usd), (Some(100), Some(5), None));

    assert_eq!([RETURN, RETRY, RETRY].map(|line| read(&mut stream, line))[1], Meaning::Alive);
    assert_eq!(stream.agent().map(|agent| (agent.tool, agent.retries)), Some((None, 2)));

    assert_eq!(read(&mut stream, RESULT), Meaning::Result { ok: true });
    let agent = stream.agent().unwrap();
    assert_eq!(
        (agent.kind.as_str(), agent.result.as_deref(), agent.is_error),
        ("claude", Some("All green"), Some(false))
    );
    assert_eq!((agent.input_tokens, agent.output_tokens, agent.cost_usd), (Some(300), Some(40), Some(0.25)));
}

#[test]
fn a_codex_thread_from_start_to_result() {
    let mut stream = Stream::default();
    read(&mut stream, r#"{"type":"thread.started","thread_id":"t1"}"#);
    read(&mut stream, r#"{"type":"item.started","item":{"id":"i1","type":"command_execution","command":"ls"}}"#);
    assert_eq!(stream.agent().unwrap().activity.as_deref(), Some("shell: ls"));
    assert_eq!(read(&mut stream, r#"{"type":"error","message":"stream disconnected"}"#), Meaning::Alive);
    read(&mut stream, r#"{"type":"item.completed","item":{"id":"i2","type":"agent_message","text":"Done."}}"#);
    let end = r#"{"type":"turn.completed","usage":{"input_tokens":70,"cached_input_tokens":60,"output_tokens":8}}"#;
    assert_eq!(read(&mut stream, end), Meaning::Result { ok: true });
    let agent = stream.agent().unwrap();
    assert_eq!((agent.kind.as_str(), agent.result.as_deref(), agent.input_tokens), ("codex", Some("Done."), Some(70)));
}

#[test]
fn either_the_flag_or_the_subtype_makes_a_result_an_error() {
    for line in [
        r#"{"type":"result","subtype":"success","is_error":true,"result":"API Error: 401"}"#,
        r#"{"type":"result","subtype":"error_max_turns","is_error":false}"#,
        r#"{"type":"turn.failed","error":{"message":"quota"}}"#,
    ] {
        assert_eq!(read(&mut Stream::default(), line), Meaning::Result { ok: false }, "{line}");
    }
}

#[test]
fn other_programs_json_is_no_stream() {
    for line in [
        r#"{"type":"result","value":42}"#,
        r#"{"type":"result","subtype":"success"}"#,
        r#"{"type":"result","session_id":"abc","rows":3}"#,
        r#"{"type":"result","is_error":false}"#,
        r#"{"type":"user","message":{"content":"hi"}}"#,
        r#"{"type":"system","subtype":"boot"}"#,
        r#"{"type":"turn.completed","player":2}"#,
        r#"{"type":"error","message":"no such file"}"#,
        r#"{"log":{"type":"result","subtype":"success","is_error":false}}"#,
        r#"{"type":"result","subtype":"success","is_error":fal"#,
        "plain",
    ] {
        assert_eq!(in_words(line), None, "{line}");
    }
}

#[test]
fn a_result_is_not_the_end_while_another_agent_works() {
    let task = |subtype: &str, kind: &str| {
        format!(
            r#"{{"type":"system","subtype":"{subtype}","session_id":"s1","task_id":"{kind}","task_type":"{kind}"}}"#
        )
    };
    let mut stream = Stream::default();
    for line in [INIT, &task("task_started", "local_agent"), &task("task_started", "local_bash")] {
        read(&mut stream, line);
    }
    assert_eq!(read(&mut stream, RESULT), Meaning::Progress);
    read(&mut stream, &task("task_notification", "local_agent"));
    read(&mut stream, &INIT.replace("s1", "s2"));
    read(&mut stream, INIT);
    assert_eq!(read(&mut stream, &RESULT.replace("0.25", "0.5")), Meaning::Progress);
    assert_eq!(read(&mut stream, &RESULT.replace("s1", "s2")), Meaning::Result { ok: true });
    assert_eq!(stream.agent().unwrap().cost_usd, Some(0.75), "a session's cost is a running total");
}

#[test]
fn an_agent_that_goes_on_after_its_result_neither_ends_another_nor_is_ended_by_it() {
    let [other_init, other_result] = [INIT, RESULT].map(|line| line.replace("s1", "s2"));
    for (then, last) in [([RESULT, RESULT], &*other_result), ([CALL, &other_result], RESULT)] {
        let mut stream = Stream::default();
        let meanings = [INIT, &other_init, RESULT, then[0], then[1]].map(|line| read(&mut stream, line));
        assert!(!meanings.contains(&Meaning::Result { ok: true }), "{meanings:?}");
        assert_eq!(read(&mut stream, last), Meaning::Result { ok: true });
    }
}

#[test]
fn lines_read_as_words() {
    let failed = RETURN.replace(r#""ok""#, r#""\u001b[2Jno","is_error":true"#);
    let expected = [
        (INIT, "started with opus"),
        (CALL, "Bash: cargo test"),
        (BEAT, ""),
        (RETURN, ""),
        (&failed, "tool failed: \u{fffd}[2Jno"),
        (RETRY, "retrying: 429 rate_limit, attempt 2 of 10"),
        (RESULT, "finished ($0.25): All green"),
    ];
    for (line, words) in expected {
        assert_eq!(in_words(line).as_deref(), Some(words));
    }
}
