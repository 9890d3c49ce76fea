//! Sessions in tmux panes.

use super::await_state;
use crate::support::claude::{PROJECT, answer, call};
use crate::support::{Screen, World, is_alive, wait_until};

#[test]
#[ignore = "needs tmux"]
fn a_turn_is_interrupted_and_continued_but_never_over_typed_text() {
    let world = World::with_claude();
    let pid = world.open_claude("s-1", "deploy");
    let mut console = Screen::open(&world.command(""), 160, 30);
    console.shows("billing: deploy").press("x").shows("presses Escape in tmux pane").confirms("y", "still open");
    assert!(is_alive(pid));
    await_state(&world, "s-1", "cold", "open");

    world.ok("retry s-1");
    await_state(&world, "s-1", "live", "open");
    let transcript = world.read(&format!("{PROJECT}/s-1.jsonl"));
    assert!(transcript.lines().last().unwrap().contains("\"Continue from where you stopped.\""), "{transcript}");

    world.tmux(&["send-keys", "-t", "s-1", "-l", "half a thought"]);
    wait_until("the text", || world.tmux(&["capture-pane", "-p", "-t", "s-1"]).contains("❯ half a thought"));
    world.fails("kill s-1", 1, "someone has typed text");
    console.shows("1 live").press("x").shows("was not interrupted: someone has typed text");
    assert_eq!(world.read(&format!("{PROJECT}/s-1.jsonl")), transcript);
    world.ok("kill s-1 --process");
    assert!(!is_alive(pid));
}

#[test]
#[ignore = "needs tmux"]
fn no_key_goes_to_a_pane_that_the_session_has_only_inherited() {
    let world = World::with_claude();
    world.open_claude("s-1", "deploy");
    let mut other = world.program("claude");
    other.args(["--session-id", "s-2", "review"]).env("TMUX_PANE", "%0");
    let mut terminal = Screen::open(other.env("TMUX", format!("{}/tmux,1,0", world.dir().display())), 80, 24);
    terminal.shows("❯");
    world.fails("kill s-2", 1, "not in the foreground of tmux pane %0");
    await_state(&world, "s-1", "live", "open");
}

#[test]
#[ignore = "needs tmux"]
fn the_console_follows_a_transcript_and_jumps_to_its_pane_and_back() {
    let world = World::with_claude();
    let pid = world.open_claude("s-1", "deploy");
    let mut console = Screen::open(&world.command(""), 160, 30);
    console.shows("billing: deploy").press("t").shows("❯").press("\x02d").shows("back from tmux pane %0").press("l");
    world.model_sends("s-1", pid, call("make release"), "busy");
    console.shows("make release");
    world.model_sends("s-1", pid, answer("Released.\nNothing failed."), "idle");
    console
        .until("two lines", |text| text.lines().any(|it| it.contains("Nothing failed.") && !it.contains("Released")));

    world.ok("kill s-1 --process");
    console.press("\x1b").shows("closed").press("t").shows("claude --resume s-1");
}

#[test]
#[ignore = "needs tmux"]
fn inside_tmux_the_jump_switches_the_client() {
    let world = World::with_claude();
    world.open_claude("s-1", "deploy");
    // The test types faster than tmux expects of a person.
    world.tmux(&["set-option", "-g", "assume-paste-time", "0"]);
    let mut tmux = world.program("tmux");
    tmux.args(["-u", "-S"]).arg(world.dir().join("tmux")).args(["new-session", "-s", "ops", "unstuck"]);
    let mut terminal = Screen::open(&tmux, 160, 30);
    terminal.shows("billing: deploy").press("t").shows("❯").press("\x02L").shows("went to tmux pane %0");
}
