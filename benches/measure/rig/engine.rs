//! An `unstuck serve` in a scratch home, and ways to fill it.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::{Http, SLEEPER, output, session_name, usage};
use crate::support::{World, wait_for};

pub struct Engine {
    pub world: World,
    process: Child,
}

impl Engine {
    pub fn start() -> Self {
        Self::start_in(World::new())
    }

    pub fn start_in(world: World) -> Self {
        Self { process: serve(&world), world }
    }

    pub fn with_sleepers(count: usize) -> Self {
        let engine = Self::start();
        engine.start_sleepers(count);
        engine
    }

    pub fn start_sleepers(&self, count: usize) {
        (0..count).for_each(|number| drop(self.call(&format!("run job-{number} -- {SLEEPER}"))));
    }

    /// Cold sessions, each with ten past runs. They are copies of one real session's records, since making a
    /// million runs one by one would take most of an hour.
    pub fn with_history(sessions: u64) -> Self {
        let mut engine = Self::start();
        engine.call(&format!("run {} --wait -- true", session_name(0)));
        engine.stop();
        let mut store = rusqlite::Connection::open(engine.world.home.join("unstuck.db")).unwrap();
        let copy = store.transaction().unwrap();
        let sql = "INSERT INTO sessions SELECT id + ?1, launch, json_set(data, '$.name', ?2) FROM sessions LIMIT 1";
        for number in 1..sessions {
            copy.prepare_cached(sql).unwrap().execute((number as i64, session_name(number))).unwrap();
        }
        copy.execute_batch(&format!(
            "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < {sessions} * 10)
             INSERT INTO history SELECT id + n, session + n % {sessions}, at, json_set(data, '$.id', 'r' || (id + n))
             FROM copies, (SELECT * FROM history LIMIT 1);
             UPDATE counters SET data = json_set(data,
                 '$.run', (SELECT max(id) FROM history), '$.other', (data ->> 'other') + {sessions});"
        ))
        .unwrap();
        copy.commit().unwrap();
        drop(store);
        engine.resume();
        engine
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Those that this engine started.
    pub fn keepers(&self) -> Vec<u32> {
        usage::children(self.pid())
    }

    pub fn await_keepers(&self, count: usize) -> Vec<u32> {
        wait_for("a keeper for each run", || Some(self.keepers()).filter(|keepers| keepers.len() == count))
    }

    pub fn connect(&self) -> Http {
        Http::connect(&self.world.home).unwrap()
    }

    /// Runs an `unstuck` command.
    #[track_caller]
    pub fn call(&self, line: &str) -> String {
        output(self.world.command(line))
    }

    pub fn stop(&mut self) {
        self.call("stop");
        self.process.wait().unwrap();
    }

    /// After a stop or a kill. Returns how long the next engine takes to answer.
    pub fn resume(&mut self) -> Duration {
        self.process.wait().unwrap();
        let began = Instant::now();
        self.process = serve(&self.world);
        began.elapsed()
    }
}

/// Returns once it has answered a question that needs its store.
fn serve(world: &World) -> Child {
    let mut process = world.command("serve").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    loop {
        if let Ok(mut http) = Http::connect(&world.home) {
            http.get("/v1/events?limit=1");
            return process;
        }
        assert!(process.try_wait().unwrap().is_none(), "the engine did not start");
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
