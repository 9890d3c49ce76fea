//! Each cell of the table of failures in `docs/fleet.md`, directly and behind PgBouncer.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::proxy::{Mode, Proxy};
use super::rig::{
    Fleet, FleetBox, Route, assert_no_run_ended, assert_no_slot_twice_and_no_run_ended, await_alerts, eventually, until,
};

const TAKEOVER: Duration = Duration::from_secs(60);
/// Silence counts from a box's last call, which comes a little before the fault.
const LAST_CALL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
struct Cell {
    route: Route,
    takes_over: bool,
}

impl Cell {
    fn start(self) -> (Fleet, [FleetBox; 2]) {
        let fleet = Fleet::new(self.route);
        let boxes = ["ops-1", "ops-2"].map(|name| fleet.join(name, ""));
        (fleet, boxes)
    }

    fn flags(self) -> &'static str {
        if self.takes_over { "--takeover 1m" } else { "" }
    }
}

macro_rules! cells {
    ($($case:ident),+) => {$(
        mod $case {
            use super::{Cell, Route};

            cells!(@ $case, by_default, Direct, false);
            cells!(@ $case, with_takeover, Direct, true);
            cells!(@ $case, by_default_behind_pgbouncer, Pooled, false);
            cells!(@ $case, with_takeover_behind_pgbouncer, Pooled, true);
        }
    )+};
    (@ $case:ident, $name:ident, $route:ident, $takes_over:literal) => {
        #[test]
        #[ignore = "needs PostgreSQL and PgBouncer"]
        fn $name() {
            super::$case(Cell { route: Route::$route, takes_over: $takes_over });
        }
    };
}

cells!(
    a_box_dies_holding_nothing,
    a_box_dies_during_a_run,
    a_box_is_cut_off,
    an_engine_dies_and_its_keeper_lives,
    a_box_is_suspended,
    the_database_is_down,
    a_fail_over_loses_a_hold,
    a_fail_over_loses_the_hold_of_a_box_that_is_cut_off
);

fn a_box_dies_holding_nothing(cell: Cell) {
    let (fleet, boxes) = cell.start();
    let [dying, other] = &boxes;
    fleet.finish("job");
    fleet.share(&boxes, "job", cell.flags());
    until("a fire", || !fleet.starts("job").is_empty());
    dying.ok("remind pause job");
    other.await_row("reminders", "job", |row| row["paused"] == true);
    fleet.await_row("boxes", dying.name, |row| row["holds"] == Value::Array(Vec::new()));
    dying.die();

    let before = other.fired("job").len();
    other.ok("remind resume job");
    until("the next slots to fire elsewhere", || other.fired("job").len() >= before + 2);
    let alerts = await_alerts(&boxes, "box_silent");
    assert!(
        alerts.len() == 1 && alerts[0]["message"].as_str().unwrap().contains("box ops-1 has been silent"),
        "{alerts:?}"
    );
    for world in [&fleet.laptop, other] {
        let check = world.run("check");
        assert!(check.code == Some(1) && check.stdout.contains("holds nothing"), "{check:?}");
    }
    assert_no_slot_twice_and_no_run_ended(&boxes, "job");
}

/// Waits until the holder's silence has had its effect: skips by default, and else a second run.
fn await_effect_of_silence(cell: Cell, fleet: &Fleet, boxes: &[FleetBox], holder: &FleetBox, since: Instant) {
    assert!(fleet.await_state(holder.name, "silent")["holds"].as_array().unwrap().contains(&"guard:job".into()));
    let guard = fleet.await_row("locks", "guard:job", |row| row["state"] == "unreachable");
    assert!(guard["box"] == holder.name && guard["takeover_in_ms"].is_u64() == cell.takes_over, "{guard}");
    let check = fleet.laptop.run("check");
    assert!(check.code == Some(2) && check.stdout.contains("the guard of job"), "{check:?}");
    assert_eq!(await_alerts(boxes, "box_silent").len(), 1);
    if cell.takes_over {
        until("the take-over", || fleet.starts("job").len() == 2);
        assert!(since.elapsed() > TAKEOVER - LAST_CALL, "it was taken over after {:?}", since.elapsed());
    } else {
        assert_eq!(fleet.await_skips(4)["box"], holder.name);
        assert_eq!(fleet.starts("job").len(), 1);
    }
}

fn a_box_dies_during_a_run(cell: Cell) {
    let (fleet, boxes) = cell.start();
    fleet.share(&boxes, "job", cell.flags());
    let (holder, others, _) = fleet.await_holder(&boxes);
    fleet.laptop.fails(&format!("fleet forget {}", holder.name), 1, "is up");
    let since = Instant::now();
    holder.die();
    await_effect_of_silence(cell, &fleet, &boxes, holder, since);
    match (cell.takes_over, cell.route) {
        (true, _) => {}
        (false, Route::Direct) => {
            assert!(fleet.laptop.ok(&format!("fleet forget {}", holder.name)).contains("freed the guard of job"));
        }
        (false, Route::Pooled) => {
            fleet.laptop.fails("unlock job --force", 1, "--revoke");
            fleet.laptop.ok("unlock job --revoke");
        }
    }
    until("a run on the other box", || fleet.starts("job") == [holder.name, others[0].name]);
    assert_no_slot_twice_and_no_run_ended(&boxes, "job");
}

fn a_run_outlives_silence(cell: Cell, begin: fn(&FleetBox), end: fn(&FleetBox)) {
    let (fleet, boxes) = cell.start();
    fleet.share(&boxes, "job", &format!("--lock fleet:db {}", cell.flags()));
    let (holder, _, run) = fleet.await_holder(&boxes);
    let token = fleet.await_row("locks", "fleet:db", Value::is_object)["token"].clone();
    let since = Instant::now();
    begin(holder);
    await_effect_of_silence(cell, &fleet, &boxes, holder, since);
    end(holder);

    fleet.await_state(holder.name, "up");
    let lock = fleet.await_row("locks", "fleet:db", |row| row["state"] == "held");
    if cell.takes_over {
        holder.await_row("sessions", "job", |row| row["warning"].as_str().is_some_and(|it| it.contains("is revoked")));
        assert!(lock["box"] != holder.name && lock["token"].as_u64() > token.as_u64(), "{lock}");
    } else {
        assert!(lock["box"] == holder.name && lock["token"] == token, "{lock}");
    }
    assert!(holder.is_running(&run));
    fleet.finish("job");
    assert_eq!(holder.await_end("job", &run)["outcome"], "succeeded");
    until("later slots to fire", || fleet.starts("job").len() > 3);
    assert_no_slot_twice_and_no_run_ended(&boxes, "job");
}

fn a_box_is_cut_off(cell: Cell) {
    a_run_outlives_silence(cell, |holder| holder.link.set(Mode::Stalled), |holder| holder.link.set(Mode::Open));
}

fn an_engine_dies_and_its_keeper_lives(cell: Cell) {
    a_run_outlives_silence(cell, |holder| holder.crash_engine(), |holder| drop(holder.ok("start-engine")));
}

fn a_box_is_suspended(cell: Cell) {
    a_run_outlives_silence(cell, |holder| holder.signal_all("STOP"), |holder| holder.signal_all("CONT"));
}

fn the_database_is_down(cell: Cell) {
    let (mut fleet, boxes) = cell.start();
    fleet.finish("tick");
    fleet.share(&boxes, "tick", cell.flags());
    fleet.share(&boxes, "job", cell.flags());
    let (holder, others, run) = fleet.await_holder(&boxes);
    fleet.server.crash();
    let since = Instant::now();
    let down_at = holder.snapshot()["taken_at"].as_str().unwrap().to_owned();

    holder.ok("run local --lock repo --wait -- true");
    others[0].fails("lock fleet:db --wait-for 0s -- true", 1, "the fleet's database can't be used");
    let mut waiter = others[0].spawn("lock fleet:db -- true");
    await_alerts(&boxes, "fleet_unreachable");
    // The length of the outage is the input here.
    until("the time of a take-over to pass", || !cell.takes_over || since.elapsed() > TAKEOVER + LAST_CALL);
    assert_eq!(await_alerts(&boxes, "fleet_unreachable").len(), 1);
    let up_at = holder.snapshot()["taken_at"].as_str().unwrap().to_owned();
    let ticks = fleet.starts("tick").len();
    fleet.server.resume();

    assert_eq!(waiter.wait(), Some(0));
    until("slots to fire again", || fleet.starts("tick").len() >= ticks + 2);
    let caught_up = boxes.iter().flat_map(|each| each.fired("tick")).filter(|slot| (&down_at..&up_at).contains(&slot));
    assert!(caught_up.count() <= 1);
    assert!(fleet.await_skips(1)["blocked_by"] == *run && holder.is_running(&run) && fleet.starts("job").len() == 1);
    // The server's recovery emptied the boxes' rows.
    fleet.await_row("sessions", "local", |row| row["source"] == format!("fleet/{}", holder.name));
    assert_no_slot_twice_and_no_run_ended(&boxes, "tick");
}

/// Starts a run of `job` that the replica never hears of, and then fails over. Returns the holder's name and its run.
fn fail_over(cell: Cell, fleet: &mut Fleet, boxes: &[FleetBox], holders_link: Mode) -> (&'static str, String) {
    let replication = Proxy::to(fleet.server.port);
    let replica = fleet.server.replica(replication.port);
    replication.set(Mode::Cut);
    fleet.share(boxes, "job", cell.flags());
    let (holder, _, run) = fleet.await_holder(boxes);
    holder.link.set(holders_link);
    assert_eq!(replica.sql("SELECT count(*) FROM unstuck.holds"), "0");
    fleet.fail_over_to(replica, boxes);
    (holder.name, run)
}

fn a_fail_over_loses_a_hold(cell: Cell) {
    let (mut fleet, boxes) = cell.start();
    let (holder, run) = fail_over(cell, &mut fleet, &boxes, Mode::Open);
    let row = fleet.await_skips(2);
    assert!(row["box"] == holder && row["blocked_by"] == *run && fleet.starts("job").len() == 1, "{row}");
    assert_no_slot_twice_and_no_run_ended(&boxes, "job");
}

fn a_fail_over_loses_the_hold_of_a_box_that_is_cut_off(cell: Cell) {
    let (mut fleet, boxes) = cell.start();
    let (holder, run) = fail_over(cell, &mut fleet, &boxes, Mode::Cut);
    let holder = boxes.iter().find(|each| each.name == holder).unwrap();
    let second = eventually("a second run", || fleet.starts("job").into_iter().nth(1));
    holder.link.set(Mode::Open);

    let alerts = await_alerts(&boxes, "fleet_conflict");
    assert!(alerts[0]["message"].as_str().unwrap().contains("the guard of job was given twice"), "{alerts:?}");
    holder.await_row("sessions", "job", |row| row["warning"].as_str().is_some_and(|it| it.contains("token is higher")));
    assert!(fleet.await_skips(1)["box"] == *second && holder.is_running(&run));
    assert_eq!(fleet.laptop.run("check").code, Some(2));
    assert_no_run_ended(&boxes);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restore_loses_a_hold_and_its_box_repeats_it() {
    let (fleet, boxes) = Cell { route: Route::Direct, takes_over: false }.start();
    let dump = fleet.server.dump();
    fleet.share(&boxes, "job", "");
    let (holder, _, run) = fleet.await_holder(&boxes);
    fleet.await_skips(2);
    boxes.iter().for_each(|each| each.link.set(Mode::Cut));
    fleet.server.restore(&dump);
    boxes.iter().for_each(|each| each.link.set(Mode::Open));
    assert!(fleet.await_skips(2)["box"] == holder.name && fleet.starts("job").len() == 1);

    until("the rows to be sent again", || {
        fleet.laptop.snapshot()["sessions"].to_string().contains(&format!("\"{run}\""))
    });
    assert_no_slot_twice_and_no_run_ended(&boxes, "job");
}
