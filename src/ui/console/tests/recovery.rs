//! A target that turns healthy while the operator is deciding.

use super::*;

fn live(name: &str) -> Change {
    Change::Session(SessionRow { state: SessionState::Live, reason: None, ..session(name) })
}

#[test]
fn a_preview_is_withdrawn_when_its_stuck_run_recovers() {
    for keys in ["x", "r", "u", "a", "2r", "3x", "3u", "\nx", "lx"] {
        for answer in ["y", "v", "yy"] {
            let mut console = Console::new();
            console.press(keys).shows("any other key cancels").change(live("feed-sync"));
            console.shows("feed-sync is live again").hides("any other key cancels");
            assert_eq!(console.wait(1).press(answer).acted(), [], "{keys:?} {answer}");
        }
    }
}

#[test]
fn a_late_y_shows_the_recovery_and_x_still_ends_the_live_run() {
    let mut console = Console::new();
    console.press("jkx").load(incident()).shows("Terminate run r812").change(live("feed-sync"));
    assert_eq!(console.press("y").shows("feed-sync is live again, so terminate is withdrawn").acted(), []);
    assert_eq!(console.wait(1).press("xy").acted(), [kill("feed-sync", "r812")]);
}

#[test]
fn a_y_typed_ahead_of_the_preview_is_dropped_with_it() {
    let mut console = Console::new();
    assert_eq!(console.press_fast("xy").change(live("feed-sync")).acted(), []);
    assert_eq!(console.shows("feed-sync is live again").press("y").acted(), []);
}

#[test]
fn a_recovery_is_seen_in_a_snapshot_and_through_a_rename() {
    let mut recovered = incident();
    recovered.sessions[0].state = SessionState::Live;
    assert_eq!(Console::new().press("x").load(recovered).press("y").acted(), []);

    // The old name still finds the session, since case is ignored.
    let renamed = Change::Renamed { source: "local".into(), from: "feed-sync".into(), to: "Feed-Sync".into() };
    let row = SessionRow { name: "Feed-Sync".into(), state: SessionState::Live, ..session("feed-sync") };
    assert_eq!(Console::new().press("x").change(renamed).change(Change::Session(row)).press("y").acted(), []);
}

#[test]
fn a_marked_row_that_recovers_withdraws_the_preview_and_loses_its_mark() {
    let mut console = Console::new();
    assert_eq!(console.press("  x").change(live("triage")).press("y").acted(), []);
    assert_eq!(console.press("xy").acted(), [kill_if_stuck("feed-sync", "r812")]);
}

#[test]
fn a_lock_or_a_watcher_that_recovers_is_spared_too() {
    let held = Change::Lock(LockRow { state: LockState::Held, ..incident().locks[0].clone() });
    let mut console = Console::new();
    console.change(live("feed-sync")).press("3u").change(held).shows("lock feed.db is held within its maxHold");
    assert_eq!(console.press("y").acted(), []);

    let watcher = |state| {
        let row = WatcherRow { state, ..incident().watchers[1].clone() };
        Change::Watchers { source: row.source.clone(), session: row.session.clone(), rows: vec![row] }
    };
    let mut console = Console::new();
    console.change(watcher(WatcherState::Duplicate)).press("4/release\nx").change(watcher(WatcherState::Armed));
    assert_eq!(console.shows("is armed again").press("y").acted(), []);
}

#[test]
fn the_recovery_of_another_row_leaves_the_preview_open() {
    assert_eq!(
        Console::new().press("x").change(live("triage")).press("y").acted(),
        [kill_if_stuck("feed-sync", "r812")]
    );
}

#[test]
fn fast_keys_spare_a_run_that_has_just_recovered() {
    let mut console = Console::new();
    assert_eq!(console.press("jk").change(live("feed-sync")).press_fast("xy").acted(), []);
    assert_eq!(console.shows("check the target").wait(1).press("y").acted(), [kill("feed-sync", "r812")]);
}

#[test]
fn a_y_does_not_overtake_a_recovery_that_is_still_queued() {
    let mut console = Console::new();
    let (sender, mut updates) = mpsc::channel(1);
    sender.try_send(Update::Changes(vec![live("feed-sync")])).unwrap();
    event_loop::drain_updates(&mut console.press("x").app, &mut updates);
    assert_eq!(console.press("y").acted(), []);
}
