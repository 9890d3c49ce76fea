//! Order, selection, filters, ages and alarms.

use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use proptest::prelude::*;

use super::*;
use crate::ui::console::rows::{Filter, View};

fn cold(name: &str) -> Change {
    Change::Session(SessionRow { name: name.into(), ..session("weekly-digest") })
}

#[test]
fn the_cursor_stays_on_top_until_it_is_moved_and_then_follows_its_row() {
    let mut console = Console::new();
    assert_eq!(console.change(cold("feed-sync")).selected(), "triage");
    assert_eq!(console.press("j").selected(), "release-notes");
    assert_eq!(console.load(incident()).selected(), "release-notes");
    assert_eq!(console.press("sS").selected(), "release-notes");
    let renamed = Change::Renamed { source: "local".into(), from: "release-notes".into(), to: "notes".into() };
    assert_eq!(console.press("\n").change(renamed).selected(), "notes");
    assert_eq!(console.press("\x1b").selected(), "notes");
}

#[test]
fn the_stuck_run_that_blocks_something_comes_first() {
    let mut snapshot = incident();
    snapshot.sessions[0].run.as_mut().unwrap().cause = Some(StuckCause::Idle);
    snapshot.sessions[1].reason = Some(StuckReason::Finished);
    let mut console = Console::new();
    assert_eq!(console.load(snapshot).names()[..2], ["feed-sync", "triage"]);
    for (kind, name) in [(RowKind::Reminder, "feed-sync"), (RowKind::Lock, "feed.db")] {
        console.change(Change::Removed { kind, source: "local".into(), name: name.into() });
    }
    assert_eq!(console.names()[..2], ["triage", "feed-sync"]);
}

#[test]
fn filters_narrow_as_they_are_typed() {
    for (filter, names) in [
        ("FEED", &["feed-sync"][..]),
        ("state:st", &["feed-sync", "triage"]),
        ("state:stuck !feed", &["triage"]),
        ("!source:local", &["agent:main:ops"]),
        ("agent:main", &["agent:main:ops"]),
        ("reason:looping", &["triage"]),
        ("state:waiting", &["release-notes"]),
        ("日", &["日报"]),
        ("state:local", &[]),
    ] {
        let mut console = Console::new();
        assert_eq!(console.press_fast("/").press_fast(filter).names(), names, "{filter}");
        assert_eq!(console.press_fast("\n\x1b").names().len(), 7);
    }
}

#[test]
fn every_column_of_every_view_sorts() {
    let mut console = Console::new();
    assert_eq!(console.press(":sort quiet\n").names()[..4], ["feed-sync", "release-notes", "triage", "agent:main:ops"]);
    assert_eq!(console.press(":sort session\nS").shows("SESSION↑").names()[..2], ["日报", "weekly-digest"]);
    for view in console.app.rows.views() {
        console.app.view = view;
        console.app.rows.listing_mut(view).set_sort_order(0, false);
        for column in &view.columns()[1..] {
            let listing = console.press("s").shows(&format!("{}↓", column.title)).app.listing();
            assert_eq!(listing.shown().len(), listing.total());
        }
    }
}

#[test]
fn ages_move_unless_the_snapshot_is_saved_or_the_source_is_stale() {
    Console::new().wait(120).shows("23m/17m").shows("6m past maxHold");
    Console::with(Options { as_of: Some(incident().taken_at), ..options() }).wait(120).shows("21m/17m");
    let mut console = Console::new();
    let read_at = Some(incident().taken_at + Millis::secs(60));
    let stale = SourceRow { ok: false, stale: true, read_at, ..incident().sources[0].clone() };
    console.wait(780).change(Change::Source(stale)).shows("22m/17m").shows("as of 12m ago").shows("local stale");
}

#[test]
fn a_snapshot_replaces_only_the_sources_that_it_names() {
    let mut emptied = Snapshot::new("ops-1".into(), incident().taken_at);
    emptied.sources.push(incident().sources[0].clone());
    assert_eq!(Console::new().load(emptied).shows("0 stuck").hides("overdue").names(), ["agent:main:ops"]);
}

#[test]
fn the_bell_rings_once_for_each_new_problem() {
    let mut console = Console::new();
    assert_eq!(console.app.title(), "2 stuck - 1 waiting - unstuck ops-1");
    assert!(!console.load(incident()).change(cold("triage")).app.outbox.bell);
    assert!(std::mem::take(&mut console.change(Change::Session(session("triage"))).app.outbox.bell));
    assert!(!console.change(Change::Session(session("triage"))).app.outbox.bell);
}

#[test]
fn ids_and_reasons_are_copied() {
    assert_eq!(Console::new().press("c").app.outbox.clipboard.as_deref(), Some("r812"));
    let reason = Console::new().press("C").app.outbox.clipboard.clone().unwrap();
    assert!(reason.starts_with("feed-sync: silent 21m, limit 10m; reminder feed-sync skipped 49"), "{reason}");
}

#[test]
fn clicks_select_open_and_change_view() {
    let mut console = Console::new();
    let mut click = |column, row| {
        let kind = MouseEventKind::Down(MouseButton::Left);
        console.app.on_event(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
        console.buffer();
        (console.selected(), console.app.page.is_some())
    };
    assert_eq!(click(20, 5), ("triage".into(), false));
    assert_eq!(click(20, 5), ("triage".into(), true));
    assert_eq!(click(29, 2), ("feed.db".into(), false));
}

#[test]
fn only_the_latest_events_are_kept() {
    let event =
        |seq| Change::Event(crate::model::Event { seq, message: format!("e{seq}"), ..incident().events[2].clone() });
    let mut console = Console::new();
    console.app.on_update(Update::Changes((10..6010).map(event).collect()));
    console.press("5").shows("e6009").shows("1/5000").press("G").shows("e1010");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn changes_one_by_one_give_the_order_of_a_fresh_sort(
        steps in prop::collection::vec((0..60u8, prop::option::weighted(0.8, 0..5u64)), 1..150),
    ) {
        let arranged = || {
            let mut console = Console::unloaded(options());
            let by_age = View::Sessions.columns().iter().position(|column| column.title == "RUN").unwrap();
            console.app.rows.listing_mut(View::Sessions).set_sort_order(by_age, false);
            console.app.rows.listing_mut(View::Sessions).set_filter(Filter::new("!s1"));
            console
        };
        let mut console = arranged();
        let mut ages = BTreeMap::new();
        let mut row = session("agent:main:ops");
        for (name, age) in steps {
            row.name = format!("s{name}");
            row.run.as_mut().unwrap().age_ms = age.map(Millis);
            ages.insert(row.name.clone(), age);
            let removed = Change::Removed { kind: RowKind::Session, source: row.source.clone(), name: row.name.clone() };
            console.app.on_update(Update::Changes(vec![age.map_or(removed, |_| Change::Session(row.clone()))]));
            if name % 3 > 0 {
                console.app.refresh();
            }
        }
        let mut expected: Vec<_> = ages.into_iter().filter(|(name, age)| age.is_some() && !name.contains("s1")).collect();
        expected.sort_by_key(|(_, age)| std::cmp::Reverse(*age));
        prop_assert_eq!(console.names(), expected.into_iter().map(|(name, _)| name).collect::<Vec<_>>());
    }
}
