//! A fleet of real engines on a real server, each behind a link of its own, and an operator's laptop.

use std::collections::BTreeSet;
use std::ops::Deref;

use std::time::{Duration, Instant};

use serde_json::Value;

use super::proxy::Proxy;
use crate::support::postgres::{PgBouncer, Postgres, url};
use crate::support::{World, is_alive, signal};

pub const CONFIG: &str = ".config/unstuck/config.toml";
pub const SOURCE: &str = "[[source]]\nkind = \"fleet\"\nurl_file = \"~/fleet.url\"\n";
/// Longer than a take-over, on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Direct,
    Pooled,
}

pub struct Fleet {
    pub laptop: World,
    /// The pooler reaches the server through a link, which a fail-over can move.
    pooler: Option<(PgBouncer, Proxy)>,
    pub server: Postgres,
}

pub struct FleetBox {
    pub name: &'static str,
    pub world: World,
    pub link: Proxy,
}

impl Deref for FleetBox {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// Asks seldom, since many of these tests run at once.
#[track_caller]
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep((began.elapsed() / 4).clamp(Duration::from_millis(100), Duration::from_secs(2)));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

pub fn fleet_table(name: &str) -> String {
    format!(
        "discover = false\n[alerts]\ncommand = \"cat >>notices\"\n[fleet]\nurl_file = \"~/fleet.url\"\nbox = \"{name}\"\n"
    )
}

impl Fleet {
    pub fn new(route: Route) -> Self {
        let server = Postgres::start();
        let pooler =
            (route == Route::Pooled).then(|| Proxy::to(server.port)).map(|link| (PgBouncer::start(link.port), link));
        let fleet = Self { laptop: World::new(), pooler, server };
        fleet.laptop.write_private("owner.url", url("postgres", fleet.port()));
        fleet.laptop.write_private("fleet.url", url("operator", fleet.port()));
        fleet.laptop.write(CONFIG, format!("discover = false\n{SOURCE}"));
        // A fifth of the usual times, unless the real ones are asked for.
        let silent_after = std::env::var("UNSTUCK_TEST_SILENT_AFTER").unwrap_or_else(|_| "6s".to_owned());
        fleet.laptop.ok(&format!("fleet init --url-file owner.url --silent-after {silent_after}"));
        std::fs::create_dir(&fleet.laptop.home).unwrap();
        fleet.server.add_logins();
        fleet
    }

    pub fn port(&self) -> u16 {
        self.pooler.as_ref().map_or(self.server.port, |(pooler, _)| pooler.port)
    }

    /// A box whose engine has not started. `settings` go at the end of its `[fleet]`.
    pub fn prepare(&self, name: &'static str, settings: &str) -> FleetBox {
        let new = FleetBox { name, world: World::new(), link: Proxy::to(self.port()) };
        new.write_private("fleet.url", url("box", new.link.port) + "\n");
        new.write(CONFIG, fleet_table(name) + settings);
        new
    }

    pub fn join(&self, name: &'static str, settings: &str) -> FleetBox {
        let new = self.prepare(name, settings);
        new.ok("start-engine");
        self.await_state(name, "up");
        new
    }

    /// Ends the server, and promotes its replica in its place.
    pub fn fail_over_to(&mut self, replica: Postgres, boxes: &[FleetBox]) {
        self.server.crash();
        replica.promote();
        self.server = replica;
        match &self.pooler {
            Some((_, link)) => link.point_at(self.server.port),
            None => boxes.iter().for_each(|each| each.link.point_at(self.server.port)),
        }
        self.laptop.write_private("fleet.url", url("operator", self.port()));
    }

    /// The row that the laptop sees, once it is as wanted. A missing row is null.
    #[track_caller]
    pub fn await_row(&self, table: &str, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{name} in the fleet's {table}"), || {
            let rows = self.laptop.snapshot();
            rows["sources"].as_array()?.iter().find(|source| source["name"] == "fleet" && source["ok"] == true)?;
            let row = rows[table].as_array().into_iter().flatten().find(|row| row["name"] == name);
            Some(row.cloned().unwrap_or_default()).filter(&wanted)
        })
    }

    #[track_caller]
    pub fn await_state(&self, name: &str, state: &str) -> Value {
        self.await_row("boxes", name, |row| row["state"] == state)
    }

    /// Adds a shared reminder to each box. Its runs note their box in the laptop's file `NAME.starts`, and go on
    /// until `finish` is called.
    pub fn share(&self, boxes: &[FleetBox], name: &str, flags: &str) {
        let folder = self.laptop.dir().display();
        for each in boxes {
            let script = format!(
                "echo {} >>{folder}/{name}.starts; until test -e {folder}/{name}.done; do sleep 1; done",
                each.name
            );
            each.remind(&format!("{name} --fleet --every 2s {flags}"), &script);
        }
    }

    pub fn finish(&self, name: &str) {
        self.laptop.write(&format!("{name}.done"), "");
    }

    pub fn starts(&self, name: &str) -> Vec<String> {
        self.laptop.read(&format!("{name}.starts")).lines().map(str::to_owned).collect()
    }

    /// Waits for the first run of `job`. Returns its box, the others, and its id.
    pub fn await_holder<'a>(&self, boxes: &'a [FleetBox]) -> (&'a FleetBox, Vec<&'a FleetBox>, String) {
        let name = eventually("the first run", || self.starts("job").into_iter().next());
        let row = self.await_row("reminders", "job", |row| row["blocked_by"].is_string());
        assert_eq!(row["box"], *name);
        let (holder, others): (Vec<_>, _) = boxes.iter().partition(|each| each.name == name);
        (holder[0], others, row["blocked_by"].as_str().unwrap().to_owned())
    }

    /// Waits until this many more slots of `job` have been skipped.
    #[track_caller]
    pub fn await_skips(&self, more: u64) -> Value {
        let before = self.await_row("reminders", "job", Value::is_object)["skipped_duplicates"].as_u64().unwrap();
        self.await_row("reminders", "job", |row| row["skipped_duplicates"].as_u64() >= Some(before + more))
    }
}

impl FleetBox {
    /// As at a power cut: nothing gets to tell the fleet.
    pub fn die(&self) {
        self.signal_all("STOP");
        until("the box to die", || {
            self.signal_all("KILL");
            self.processes().is_empty()
        });
    }

    pub fn signal_all(&self, name: &str) {
        self.processes().into_iter().collect::<BTreeSet<_>>().into_iter().for_each(|pid| signal(pid, name));
    }

    pub fn is_running(&self, run: &str) -> bool {
        self.processes_of(run).into_iter().any(is_alive)
    }

    /// The slots that it has fired by their schedule.
    pub fn fired(&self, reminder: &str) -> Vec<String> {
        let events = self.events("reminder_fired").into_iter();
        let scheduled = events.filter(|event| event["reminder"] == reminder && event["cause"] != "operator");
        scheduled.map(|event| event["slot"].as_str().unwrap().to_owned()).collect()
    }
}

#[track_caller]
pub fn assert_no_slot_twice_and_no_run_ended(boxes: &[FleetBox], reminder: &str) {
    let fired: Vec<_> = boxes.iter().flat_map(|each| each.fired(reminder)).collect();
    assert!(!fired.is_empty() && fired.iter().collect::<BTreeSet<_>>().len() == fired.len(), "{fired:?}");
    assert_no_run_ended(boxes);
}

#[track_caller]
pub fn assert_no_run_ended(boxes: &[FleetBox]) {
    for each in boxes {
        assert_eq!(each.events("run_stopping"), [] as [Value; 0], "on {}", each.name);
    }
}

/// Waits for an alert to open on some box. Returns those of all boxes.
#[track_caller]
pub fn await_alerts(boxes: &[FleetBox], kind: &str) -> Vec<Value> {
    eventually(kind, || {
        let notices = boxes.iter().flat_map(|each| crate::alerts::notices(each, kind));
        Some(notices.filter(|notice| notice["event"] == "opened").collect::<Vec<_>>()).filter(|all| !all.is_empty())
    })
}
