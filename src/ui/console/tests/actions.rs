//! Which keys lead to which actions, and which never do.

use super::*;

fn only_healthy() -> Snapshot {
    let mut snapshot = incident();
    snapshot.sessions.retain(|row| row.state == SessionState::Live);
    snapshot
}

#[test]
fn x_previews_and_only_y_confirms() {
    let mut console = Console::new();
    assert_eq!(console.press("x").shows("Terminate run r812 of feed-sync").shows("frees its locks").acted(), []);
    for other in ["n", "\x1b", "\n", "q", "v", "Y"] {
        assert_eq!(console.press(other).shows("cancelled").press("y").acted(), [], "{other}");
        console.press("x");
    }
    assert_eq!(console.press("y").shows("kill_if_stuck done").acted(), [kill_if_stuck("feed-sync", "r812")]);
}

#[test]
fn keys_typed_before_any_row_end_the_worst_stuck_session() {
    let mut console = Console::unloaded(options());
    console.press_fast("xy").load(only_healthy()).answer();
    assert_eq!(console.load(incident()).acted(), [kill_if_stuck("feed-sync", "r812")]);
}

#[test]
fn keys_typed_before_any_row_never_end_a_healthy_run() {
    let mut console = Console::unloaded(options());
    assert_eq!(console.press_fast("xy").load(only_healthy()).wait(2).acted(), []);
    assert_eq!(console.shows("check the target").wait(1).press("y").acted(), [kill("release-notes", "r816")]);
}

#[test]
fn fast_keys_spare_a_healthy_run_that_just_moved_under_the_cursor() {
    let mut console = Console::new();
    assert_eq!(console.load(only_healthy()).press_fast("xy").acted(), []);
    assert_eq!(console.press("n").wait(1).press_fast("xy").acted(), [kill("release-notes", "r816")]);
}

#[test]
fn an_early_y_counts_only_for_the_run_that_was_on_screen_and_only_for_a_while() {
    let mut console = Console::new();
    assert_eq!(console.press_fast("xyjj").acted(), [kill_if_stuck("feed-sync", "r812")]);
    assert_eq!(console.press_fast("gxy").wait(6).acted(), []);
    assert_eq!(console.shows("Terminate run r812").press("n").press_fast("xy\x1b").acted(), []);
    *console.provider.replaced_by.lock().unwrap() = Some("r900".into());
    assert_eq!(console.press_fast("xy").acted(), []);
    assert_eq!(console.shows("Terminate run r900").press("y").acted(), []);
    assert_eq!(console.wait(1).press("y").acted(), [kill_if_stuck("feed-sync", "r900")]);
}

#[test]
fn an_early_y_counts_for_a_session_with_no_run() {
    let archive = Action::Archive { session: "weekly-digest".into(), run: Some(RunId::NONE.to_string()) };
    assert_eq!(Console::new().press("/weekly\n").press_fast("ay").acted(), [archive]);
}

#[test]
fn fast_keys_spare_a_healthy_run_that_is_the_first_row_to_arrive() {
    assert_eq!(Console::unloaded(options()).load(only_healthy()).press_fast("xy").acted(), []);
}

#[test]
fn an_open_preview_keeps_its_target_while_the_rows_change() {
    let mut console = Console::new();
    assert_eq!(console.press("x").load(only_healthy()).press("y").acted(), [kill_if_stuck("feed-sync", "r812")]);
}

#[test]
fn unlock_has_a_second_choice() {
    let unlock = |mode| [Action::Unlock { lock: "feed.db".into(), lease: Some("7".into()), mode }];
    assert_eq!(Console::new().press("uy").acted(), unlock(UnlockMode::Force));
    assert_eq!(Console::new().press("3uv").acted(), unlock(UnlockMode::Revoke));
}

#[test]
fn keys_act_on_what_the_row_stands_for() {
    let feed = || "feed-sync".to_owned();
    let run = || Some("r812".to_owned());
    let limits = Box::new(LimitsPatch { stall: Some(Span::secs(1200)), retries: Some(2), ..LimitsPatch::default() });
    for (keys, action) in [
        ("2xy", kill_if_stuck("feed-sync", "r812")),
        ("3xy", kill_if_stuck("feed-sync", "r812")),
        ("5xy", kill_if_stuck("feed-sync", "r812")),
        ("\nxy", kill_if_stuck("feed-sync", "r812")),
        ("lxy", kill_if_stuck("feed-sync", "r812")),
        (":kill\ny", kill_if_stuck("feed-sync", "r812")),
        ("ry", Action::Retry { session: feed(), run: run() }),
        ("2ry", Action::Fire { reminder: feed(), run: run() }),
        ("2ay", Action::Archive { session: feed(), run: run() }),
        ("2/inbox\na", Action::Pause { reminder: "inbox-sweep".into() }),
        ("p", Action::Pause { reminder: feed() }),
        ("4jxy", Action::StopWatcher { session: "release-notes".into(), pid: Some(977) }),
        ("+30m\n", Action::Extend { session: feed(), run: run(), by: Span::secs(1800) }),
        ("Lstall 20m retries=2\n", Action::SetLimits { session: feed(), limits }),
        ("/unseen\n\n", Action::MarkSeen { session: "日报".into() }),
        ("Gz", Action::Unarchive { session: "old-import".into() }),
    ] {
        assert_eq!(Console::new().press(keys).acted(), [action], "{keys:?}");
    }
}

#[test]
fn a_key_that_can_do_nothing_says_why() {
    for (keys, why) in [
        ("2/inbox\nx", "netclaw: Netclaw has no terminate; restart its daemon"),
        ("/agent\n+", "OpenClaw sets its own limits"),
        ("/weekly\nx", "weekly-digest has no run"),
        ("ju", "triage has no lock"),
        ("4x", "triage has no watcher to stop"),
        ("/nothing\nx", "no row is selected"),
        ("+soon\n", "is not a duration"),
        ("Lstal 5m\n", "did you mean \"stall\"?"),
    ] {
        assert_eq!(Console::new().wait(5).press(keys).shows(why).press("y").acted(), [], "{keys:?}");
    }
}

#[test]
fn marked_rows_share_one_preview() {
    let mut console = Console::new();
    console
        .press("  G x")
        .shows("r812 of feed-sync")
        .shows("r815 of triage")
        .shows("left alone: old-import has no run");
    assert_eq!(console.press("y").acted(), [kill_if_stuck("feed-sync", "r812"), kill_if_stuck("triage", "r815")]);
    console.shows("2 of 2 done").press("j").hides("marked");
}

#[test]
fn an_archive_can_be_undone_from_any_row() {
    let mut console = Console::new();
    console.press("ay").shows("z undoes it").acted();
    assert_eq!(console.press("jz").acted(), [Action::Unarchive { session: "feed-sync".into() }]);
    assert_eq!(console.press("z").shows("triage is not archived").acted(), []);
}

#[test]
fn a_refusal_is_shown() {
    let mut console = Console::new();
    *console.provider.refusal.lock().unwrap() = Some(Error::refused("run r812 was replaced"));
    console.press("xy").shows("✗ run r812 was replaced").wait(60).shows("was replaced");
}

#[test]
fn read_only_changes_nothing_but_still_exports() {
    for options in [Options { read_only: true, ..options() }, Options { as_of: Some(incident().taken_at), ..options() }]
    {
        let mut console = Console::with(options);
        assert_eq!(console.press("xyuyayrypz:delete\ny/unseen\n\n").shows("read-only").acted(), []);
        console.press("eeE").shows("wrote");
        let mut files: Vec<_> =
            std::fs::read_dir(console.folder.path()).unwrap().map(|file| file.unwrap().file_name()).collect();
        files.sort();
        assert_eq!(
            files,
            ["unstuck-20260302T122511Z-2.json", "unstuck-20260302T122511Z.json", "unstuck-20260302T122511Z.md"]
        );
    }
}

#[test]
fn pasted_text_and_keys_at_a_screen_too_small_to_read_do_nothing() {
    let mut console = Console::new();
    console.app.on_event(Event::Paste("xy".into()));
    console.size = (30, 6);
    assert_eq!(console.shows("too small").press("xy").acted(), []);
    assert_eq!(console.press("q").app.quit(), Some(Quit::KeepEngine));
}

#[test]
fn quitting_waits_a_little_for_an_action_under_way() {
    let mut console = Console::new();
    assert_eq!(console.press_fast("xyq").app.quit(), None);
    assert_eq!((console.acted().len(), console.app.quit()), (1, Some(Quit::KeepEngine)));
    assert_eq!(Console::new().press_fast("xyq").wait(3).app.quit(), Some(Quit::KeepEngine));
    assert_eq!(Console::new().press_fast("Q").app.quit(), Some(Quit::StopEngine));
    assert_eq!(
        Console::with(Options { engine_mode: EngineMode::Attached, ..options() }).press_fast("Q\x1b\x1b").app.quit(),
        None
    );
}
