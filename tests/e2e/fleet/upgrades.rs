//! What each release stored in a fleet's database, and on a box, must open whole.

use super::rig::{Fleet, Route};
use crate::releases::releases;
use crate::support::Outcome;

#[test]
#[ignore = "needs PostgreSQL"]
fn every_releases_fleet_opens_whole_and_knows_its_box() {
    let fleets: Vec<_> = releases().into_iter().map(|path| path.join("fleet")).filter(|path| path.exists()).collect();
    assert!(!fleets.is_empty());
    for recorded in fleets {
        let fleet = Fleet::new(Route::Direct);
        fleet.server.restore(&std::fs::read_to_string(recorded.join("database.sql")).unwrap());
        fleet.laptop.ok("fleet init --url-file owner.url");
        let held = fleet.await_row("locks", "fleet:db", |_| true);
        assert!(held["box"] == "ops-1" && held["session"] == "import", "{held}");
        let reminder = fleet.await_row("reminders", "report", |_| true);
        assert!(reminder["paused"] == true && reminder["fired"].as_u64() > Some(0), "{reminder}");
        assert_eq!(fleet.laptop.row("sessions", "import")["source"], "fleet/ops-1");

        // Its run is lost, so the lock is free once the box has been let in.
        let one = fleet.prepare("ops-1", "");
        assert_eq!(Outcome::of(one.program("cp").arg("-R").arg(recorded.join("home")).arg(&one.home)).code, Some(0));
        let token = one.ok("lock fleet:db --wait-for 2m -- printenv UNSTUCK_LOCK_TOKEN");
        assert!(token.trim().parse().ok() > held["token"].as_u64());
        one.ok("remind resume report");
        fleet.await_row("reminders", "report", |row| row["fired"].as_u64() > reminder["fired"].as_u64());
    }
}
