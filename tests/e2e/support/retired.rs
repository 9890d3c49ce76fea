//! The one assertion that every way of ending a run must pass.

use super::{World, wait_until};

impl World {
    /// The run has ended with `outcome`: its tree is gone, its locks and guard are free, the store
    /// and the snapshot agree, and its session can be deleted. It is deleted, so call this last.
    #[track_caller]
    pub fn assert_retired(&self, session: &str, run: &str, outcome: &str) {
        let past = self.await_end(session, run);
        assert_eq!(past["outcome"], outcome, "{past:#}");
        assert_eq!(self.processes_of(run), [0; 0], "processes of {run} outlive its end");

        let snapshot = self.snapshot();
        let rows = |table: &str| snapshot[table].as_array().unwrap().clone();
        assert!(rows("sessions").iter().all(|row| row["run"]["id"] != run), "{snapshot:#}");
        assert!(rows("locks").iter().all(|row| row["run"] != run), "{snapshot:#}");
        assert!(rows("reminders").iter().all(|row| row["blocked_by"] != run), "{snapshot:#}");

        let ends: Vec<_> = self.events("run_ended").into_iter().filter(|event| event["run"] == run).collect();
        assert!(ends.len() == 1 && ends[0]["cause"] == outcome, "{ends:#?}");
        let store = self.store();
        let stored =
            "SELECT (SELECT count(*) FROM runs WHERE id = ?1), (SELECT data ->> 'outcome' FROM history WHERE id = ?1)";
        let stored = store.query_row(stored, [run[1..].parse::<i64>().unwrap()], |row| {
            Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?))
        });
        assert_eq!(stored.unwrap(), (0, outcome.to_owned()));

        // A reminder may have started the next run by now, and that one rightly blocks a delete.
        let name = shlex::try_quote(session).unwrap();
        if rows("reminders").iter().any(|row| row["session"] == session) {
            self.ok(&format!("archive {name}"));
        }
        self.ok(&format!("delete {name}"));
        wait_until("the run's folder to go", || !self.home.join("runs").join(run).exists());
    }
}
