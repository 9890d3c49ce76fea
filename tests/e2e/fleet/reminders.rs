//! Reminders that boxes share.

use super::rig::{CONFIG, Fleet, Route, assert_no_slot_twice_and_no_run_ended, fleet_table, until};

#[test]
#[ignore = "needs PostgreSQL"]
fn each_slot_fires_on_one_box_and_the_latest_schedule_wins() {
    let fleet = Fleet::new(Route::Direct);
    let declared = "[[reminder]]\nname = \"job\"\nfleet = true\nevery = \"2s\"\ncommand = \"true\"\n";
    let boxes = [fleet.join("ops-1", declared), fleet.join("ops-2", "")];
    let [first, second] = &boxes;
    let said = second.ok("remind add job --fleet --every 2s --takeover 5m -- true");
    assert!(said.contains("once this box is silent for 5m, another takes over, so two may run"), "{said}");
    until("each box to win a slot", || boxes.iter().all(|each| !each.fired("job").is_empty()));
    for slot in boxes.iter().flat_map(|each| each.fired("job")) {
        assert!(slot.ends_with(".000Z") && slot[17..19].parse::<u8>().unwrap() % 2 == 0, "{slot}");
    }

    second.ok("remind edit job --every 3s");
    first.await_row("reminders", "job", |row| {
        row["warning"].to_string().contains("sits out, since the fleet's schedule is every 3s")
    });
    let row =
        fleet.await_row("reminders", "job", |row| row["schedule"] == "every 3s" && row["fired"].as_u64() > Some(1));
    assert!(row["warning"] == "box ops-1 has another schedule, and sits out", "{row}");
    let before = boxes.each_ref().map(|each| each.fired("job").len());
    until("the new schedule to fire", || second.fired("job").len() >= before[1] + 2);
    assert_eq!(first.fired("job").len(), before[0]);

    second.ok("remind rm job");
    until("the only schedule left to fire", || first.fired("job").len() > before[0]);
    assert_no_slot_twice_and_no_run_ended(&boxes, "job");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_fire_by_hand_needs_the_guard_which_outlasts_the_reminder() {
    let fleet = Fleet::new(Route::Direct);
    let [one, other] = ["ops-1", "ops-2"].map(|name| fleet.join(name, ""));
    for (each, zone) in [(&one, "Asia/Tokyo"), (&other, "Europe/Berlin")] {
        let add =
            each.command("remind add job --fleet --cron '0 3 29 2 *' -- sleep 600").env("TZ", zone).output().unwrap();
        assert!(String::from_utf8_lossy(&add.stdout).contains("0 3 29 2 * UTC"), "{add:?}");
    }
    assert!(one.ok("remind fire job").contains("started run r1"));
    one.ok("remind rm job");
    other.fails("remind fire job", 1, "its guard is held by run r1 of job on box ops-1");
    one.ok("kill job");
    fleet.await_row("reminders", "job", |row| row["box"].is_null());
    assert!(other.ok("remind fire job").contains("started run r1"));

    // A mistake in the table must not take the box out of its fleet.
    other.write(CONFIG, fleet_table("ops-2") + "actoins = true\n");
    until("the mistake to be read", || other.run("check").stdout.contains("last good settings stay in force"));
    other.ok("lock fleet:db -- true");
}
