//! Closed sessions, which are known by their files alone.

use serde_json::{Value, json};

use crate::support::World;
use crate::support::claude::{PROJECT, answer};

const THREAD: &str = "01900000-0000-7000-8000-00000000c0de";

fn lines(lines: impl IntoIterator<Item = Value>) -> String {
    let dated = |mut line: Value| {
        line["timestamp"] = chrono::Utc::now().to_rfc3339().into();
        format!("{line}\n")
    };
    lines.into_iter().map(dated).collect()
}

fn claude_transcript() -> String {
    let mut answer = answer("All green");
    answer["type"] = "assistant".into();
    lines([json!({"type": "user", "cwd": "/srv/billing", "message": {"content": "run the tests"}}), answer])
}

fn write_codex(world: &World) {
    let event = |payload| json!({"type": "event_msg", "payload": payload});
    let rollout = lines([
        json!({"type": "session_meta", "payload": {"id": THREAD, "cwd": "/srv/search"}}),
        event(json!({"type": "task_started"})),
        event(json!({"type": "user_message", "message": "rebuild the index"})),
        event(json!({"type": "turn_aborted"})),
    ]);
    world.write(&format!(".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-{THREAD}.jsonl"), rollout);
}

fn write_gemini(world: &World) {
    let chat = lines([
        json!({"sessionId": "g-1", "startTime": chrono::Utc::now().to_rfc3339(), "kind": "main"}),
        json!({"id": "1", "type": "user", "content": [{"text": "write the notes"}]}),
        json!({"id": "2", "type": "gemini", "content": "Written"}),
    ]);
    world.write(".gemini/tmp/docs/chats/session-2026-01-02T03-04-g-1.jsonl", chat);
    world.write(".gemini/tmp/docs/.project_root", "/srv/docs");
}

fn write_opencode(world: &World) {
    world.write(".local/share/opencode/opencode.db", "");
    let now = chrono::Utc::now().timestamp_millis() - 5000;
    let sql = format!(
        r#"CREATE TABLE session (id, parent_id, directory, title, time_updated, cost, tokens_input, tokens_cache_read,
            tokens_cache_write, tokens_output, tokens_reasoning);
        CREATE TABLE message (id, session_id, time_created, time_updated, data);
        CREATE TABLE part (id, message_id, session_id, time_created, time_updated, data);
        INSERT INTO session VALUES ('ses_1', NULL, '/srv/shop', 'Update prices', {now}, 0.25, 300, 0, 0, 40, 0);
        INSERT INTO message VALUES ('m1', 'ses_1', {now}, {now}, '{{"role":"user"}}');
        INSERT INTO part VALUES ('p1', 'm1', 'ses_1', {now}, {now}, '{{"type":"text","text":"update the prices"}}');"#
    );
    let database = rusqlite::Connection::open(world.dir().join(".local/share/opencode/opencode.db")).unwrap();
    database.execute_batch(&sql).unwrap();
}

#[test]
fn each_cli_shows_its_closed_sessions_and_how_they_ended() {
    let world = World::new();
    world.write(&format!("{PROJECT}/s-1.jsonl"), claude_transcript());
    write_codex(&world);
    write_gemini(&world);
    write_opencode(&world);
    let listing = || world.program("find").args([".", "-printf", "%p %s %T@\n"]).output().unwrap().stdout;
    let before = listing();
    for (id, source, title, outcome) in [
        ("s-1", "claude", "billing: run the tests", "succeeded"),
        (THREAD, "codex", "search: rebuild the index", "terminated"),
        ("g-1", "gemini", "docs: write the notes", "succeeded"),
        ("ses_1", "opencode", "shop: Update prices", "lost"),
    ] {
        let row = world.row("sessions", id);
        let shown = [&row["source"], &row["title"], &row["state"], &row["presence"], &row["last_run"]["outcome"]];
        assert_eq!(shown, [source, title, "cold", "closed", outcome], "{row:#}");
    }
    assert_eq!(world.row("sessions", "s-1")["last_agent"]["output_tokens"], 40);
    assert_eq!(world.row("sessions", "ses_1")["last_agent"]["cost_usd"], 0.25);
    assert_eq!(String::from_utf8(listing()), String::from_utf8(before));
}

#[test]
fn a_session_that_closed_over_a_day_ago_has_no_row() {
    let world = World::new();
    let file = format!("{PROJECT}/s-1.jsonl");
    world.write(&file, claude_transcript());
    assert!(world.program("touch").args(["-d", "25 hours ago", &file]).status().unwrap().success());
    assert_eq!(world.row("sessions", "s-1"), Value::Null);
}

#[test]
fn a_damaged_file_shows_its_cause_and_hides_no_other_session() {
    let world = World::new();
    let whole = claude_transcript();
    let cases = [
        ("torn", whole[..whole.len() - 20].to_owned(), "is cut short"),
        ("noise", format!("{whole}\0\0\0\n"), "is not JSON"),
        ("unknown", "{\"version\":9}\n".to_owned(), "format that is not known"),
        ("undated", whole.replace("\"timestamp\"", "\"time\""), "format that is not known"),
        ("huge", format!("{whole}{}\n", "x".repeat(40 << 20)), "too long to read"),
    ];
    cases.iter().for_each(|(id, text, _)| world.write(&format!("{PROJECT}/{id}.jsonl"), text));
    world.write(&format!("{PROJECT}/whole.jsonl"), &whole);
    world.write(".local/share/opencode/opencode.db", "no database".repeat(100));
    assert!(world.program("mkfifo").arg(format!("{PROJECT}/pipe.jsonl")).status().unwrap().success());
    for (id, _, cause) in cases {
        let row = world.row("sessions", id);
        assert!(row["warning"].to_string().contains(cause), "{id}: {row:#}");
    }
    let row = world.row("sessions", "whole");
    assert!(row["state"] == "cold" && row["warning"].is_null(), "{row:#}");
    let source = world.row("sources", "opencode");
    assert!(source.to_string().contains("not a SQLite database"), "{source:#}");
}
