//! How the cause of a stuck run and its resource use are shown, and how the cause affects the order.

use super::*;

/// The session that blocks a reminder is only busy, and the one that blocks nothing is dead.
fn busy_and_dead() -> Snapshot {
    let mut snapshot = incident();
    for (name, cause) in [("feed-sync", StuckCause::Busy), ("triage", StuckCause::Idle)] {
        let row = snapshot.sessions.iter_mut().find(|row| row.name == name).unwrap();
        row.reason = Some(StuckReason::Silent);
        let run = row.run.as_mut().unwrap();
        run.cause = Some(cause);
        run.memory_bytes = Some(212 << 20);
    }
    snapshot
}

#[test]
fn a_dead_run_is_above_a_busy_one_that_blocks_more() {
    let mut snapshot = busy_and_dead();
    let mut console = Console::unloaded(options());
    console.load(snapshot.clone()).wait(1);
    assert_eq!(console.names()[..2], ["triage", "feed-sync"]);
    assert!(matches!(&console.press("xy").acted()[..], [Action::KillIfStuck { session, .. }] if session == "triage"));
    snapshot.sort_and_count();
    assert_eq!(snapshot.sessions[0].name, "triage");
}

#[test]
fn a_preview_is_withdrawn_when_a_hang_turns_out_to_be_busy() {
    let mut console = Console::unloaded(options());
    console.load(busy_and_dead()).wait(1).press("x").shows("any other key cancels");
    let mut row = busy_and_dead().sessions.into_iter().find(|row| row.name == "triage").unwrap();
    row.run.as_mut().unwrap().cause = Some(StuckCause::Busy);
    console.change(Change::Session(row)).shows("triage may be working after all");
    assert_eq!(console.wait(1).press("y").acted(), []);
}

#[test]
fn memory_takes_no_room_from_a_narrow_table() {
    let mut console = Console::unloaded(options());
    console.load(busy_and_dead()).hides("MEMORY").shows("212MiB").shows("silent 21m, busy");
    console.size = (160, 45);
    console.shows("MEMORY").hides("CPU");
}

#[test]
fn the_page_draws_the_live_tree_and_the_one_that_was_saved() {
    let tree = |waits_for: &str| {
        json!([
            { "pid": 4242, "parent": 1, "command": "sh job\x1b[2J", "state": "sleeping", "waits_for": "a child" },
            { "pid": 4243, "parent": 4242, "command": "curl feed", "state": "sleeping", "waits_for": waits_for },
        ])
    };
    let detail = json!({
        "processes": tree("10.0.0.7:443, nothing received for 14m"),
        "usual_duration_ms": 240_000,
        "longest_silence_ms": 40_000,
        "runs": [{ "id": "r811", "outcome": "timed_out", "warning": "denied", "processes": tree("the disk") }],
    });
    let mut console = Console::unloaded(options());
    *console.provider.detail.lock().unwrap() = Some(serde_json::from_value(detail).unwrap());
    console.load(incident()).press("\n").shows("usually takes 4m; longest silence 40s");
    console.shows("sh job\u{fffd}[2J · waits for a child").shows("waits for 10.0.0.7:443, nothing received for 14m");
    console.size = (80, 60);
    console.shows("warning: denied").shows("Processes of r811 when it was ended");
    console.shows("└ curl feed · waits for the disk");
    console.app.options.ascii = true;
    console.shows("+ curl feed");
}

#[test]
fn the_prompt_sets_every_resource_limit() {
    let mut console = Console::new();
    let acted =
        console.press("Lmax-stuck 1h max-tokens 2M max_cost=$1.50 max-memory 2GiB tty on leftovers keep\n").acted();
    let [Action::SetLimits { limits, .. }] = &acted[..] else { panic!("{acted:?}") };
    let expected = json!({
        "max_stuck": "1h", "max_tokens": "2M", "max_cost": "$1.50", "max_memory": "2GiB", "tty": true, "leftovers": "keep",
    });
    assert_eq!(json!(limits), expected);
    console.press("Lmax-memory 512\n").shows("would end every run");
}
