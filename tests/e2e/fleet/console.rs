//! One console over a whole fleet.

use super::proxy::Mode;
use super::rig::{Fleet, Route, assert_no_slot_twice_and_no_run_ended, until};
use crate::support::Screen;

#[test]
#[ignore = "needs PostgreSQL"]
fn with_one_box_dead_and_one_cut_off_in_a_run_it_shows_which_is_silent_and_what_it_holds() {
    let fleet = Fleet::new(Route::Direct);
    let boxes = ["ops-1", "ops-2", "ops-3"].map(|name| fleet.join(name, ""));
    fleet.share(&boxes, "job", "--lock fleet:db");
    let (holder, others, run) = fleet.await_holder(&boxes);
    let mut screen = Screen::open(&fleet.laptop.command(""), 150, 40);
    screen.shows("1 live").shows("7 Boxes").shows(&format!("behind run {run} on box {}", holder.name));

    others[0].die();
    holder.link.set(Mode::Stalled);
    screen.shows("2 boxes silent").shows(&format!("box {} has been silent for", holder.name));
    let has_row = |text: &str, words: [&str; 3]| text.lines().any(|line| words.iter().all(|word| line.contains(word)));
    screen.press("7").until("the three boxes", |text| {
        has_row(text, ["▲ silent", holder.name, "lock fleet:db, the guard of job"])
            && has_row(text, ["▲ silent", others[0].name, "nothing"])
            && has_row(text, ["● up", others[1].name, "nothing"])
    });
    screen.press("3").until("the lock", |text| has_row(text, ["unreachable", "fleet:db", holder.name]));
    screen.press("u").shows("two may run").press("n");
    screen.press("2").shows(&format!("behind {run} on {}", holder.name));
    assert!(holder.is_running(&run) && fleet.starts("job").len() == 1);

    holder.link.set(Mode::Open);
    screen.shows("1 box silent");
    fleet.finish("job");
    assert_eq!(holder.await_end("job", &run)["outcome"], "succeeded");
    until("later slots to fire", || fleet.starts("job").len() > 2);
    assert_no_slot_twice_and_no_run_ended(&boxes, "job");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn its_keys_act_where_a_box_allows_them_and_it_outlasts_an_outage() {
    let mut fleet = Fleet::new(Route::Direct);
    let open = fleet.join("ops-1", "actions = true\n");
    let closed = fleet.join("ops-2", "");
    let run = open.start("feed --stall 1s", "sleep 600");
    closed.start("report", "sleep 600");
    let mut screen = Screen::open(&fleet.laptop.command(""), 150, 40);
    screen.shows("1 stuck").shows("1 live").shows("fleet/ops-2");
    screen.resize(80, 24).until("each row's box", |text| {
        text.lines().any(|line| line.contains("live") && line.contains("report") && line.contains("fleet/ops-2"))
            && text.lines().all(|line| line.chars().count() <= 80)
    });
    screen.resize(150, 40).press("jx").shows("set actions = true");
    screen
        .press("kx")
        .shows(&format!("Terminate run {run} of feed on box ops-1"))
        .confirms("y", "box ops-1: ended run");
    open.assert_retired("feed", &run, "terminated");

    fleet.server.crash();
    screen.shows("fleet stale").shows("as of");
    closed.ok("rename report summary");
    fleet.server.resume();
    screen.until("the rows to be current", |text| {
        text.contains("summary") && !text.contains("report") && !text.contains("as of")
    });
}
