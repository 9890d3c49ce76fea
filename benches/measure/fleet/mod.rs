//! A fleet of 200 boxes with 50,000 rows, on a PostgreSQL server that syncs its commits.

mod callers;

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::rig::report::{Percent, Times, fact, table, target};
use crate::rig::usage::{self, Meter};
use crate::rig::{Engine, SLEEPER, Samples, open_console, session_name, timed};
use crate::support::postgres::{Postgres, url};
use crate::support::screen::Screen;
use crate::support::{World, wait_until};
use callers::{Caller, Callers};

const CONFIG: &str = ".config/unstuck/config.toml";
const ENGINES: u64 = 20;
const CALLERS: u64 = 180;
const ROWS_PER_BOX: u64 = 250;
const GRANTS: usize = 200;
const CPU_WINDOW: Duration = Duration::from_secs(30);
/// Lets one release finish before the next grant is timed.
const BETWEEN_GRANTS: Duration = Duration::from_millis(20);

pub fn measure() {
    let mut server = Postgres::create();
    server.configure("max_connections = 250");
    server.resume();
    let laptop = World::new();
    laptop.write_private("fleet.url", url("postgres", server.port));
    laptop.write(CONFIG, "discover = false\n[[source]]\nkind = \"fleet\"\nurl_file = \"~/fleet.url\"\n");
    laptop.ok("fleet init");
    server.add_logins();
    let engines: Vec<_> = (0..ENGINES).map(|number| join(&server, number)).collect();
    let _callers = Callers::start(server.port, CALLERS, ROWS_PER_BOX);
    let stored = || server.sql("SELECT count(*) FROM unstuck.rows WHERE key LIKE 'Session %'").parse::<u64>().unwrap();
    wait_until("every row to be stored", || stored() == (ENGINES + CALLERS) * ROWS_PER_BOX);
    // It returns once the new database grants anything.
    engines[0].call("lock fleet:first -- true");

    table("200 boxes, 20 of them real engines, and 50,000 sessions");
    let live = CALLERS * ROWS_PER_BOX;
    let counts = format!("{live} live  ▲ 0 stuck  ○ {} cold", ENGINES * ROWS_PER_BOX);
    let open = || open_console(&laptop, "", &counts);
    target(
        "the console's first frame with every row, median",
        Samples::take(7, |_| open().1).median(),
        Duration::from_secs(1),
    );
    let mut screen = open().0;
    target(
        "a change on a box is on screen, worst of 20",
        changes(&engines, &mut screen, live).worst(),
        Duration::from_secs(5),
    );
    let processes = [usage::children(server.pid()), vec![server.pid()]].concat();
    target("the database, share of a core", busy_share(&processes, &mut screen), Percent(50.0));
    fact("the database's memory (PSS)", usage::pss(&usage::children(server.pid())));
    drop(screen);
    grants(&server, &engines[0]);
}

fn join(server: &Postgres, number: u64) -> Engine {
    let world = World::new();
    world.write_private("fleet.url", url("box", server.port));
    let sessions = (0..ROWS_PER_BOX).map(|row| format!("[[session]]\nname = \"{}\"\n", session_name(row)));
    let fleet = format!("discover = false\n[fleet]\nurl_file = \"~/fleet.url\"\nbox = \"engine-{number}\"\n");
    world.write(CONFIG, fleet + &sessions.collect::<String>());
    Engine::start_in(world)
}

/// From before `unstuck run` until the console counts the run.
fn changes(engines: &[Engine], screen: &mut Screen, live: u64) -> Samples<Duration> {
    let change = |(engine, live): (&Engine, u64)| {
        timed(|| {
            engine.call(&format!("run changed -- {SLEEPER}"));
            screen.shows(&format!("{live} live"));
        })
    };
    engines.iter().zip(live + 1..).map(change).collect()
}

/// The screen is read meanwhile, so that the console keeps polling.
fn busy_share(processes: &[u32], screen: &mut Screen) -> Percent {
    let meter = Meter::start(processes);
    let began = Instant::now();
    screen.until("the time to pass", |_| began.elapsed() > CPU_WINDOW);
    meter.read().share
}

/// The three are interleaved, so that each meets the same load.
fn grants(server: &Postgres, engine: &Engine) {
    server.sql("CREATE TABLE bare AS SELECT 0 AS count; GRANT ALL ON bare TO box");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut caller = runtime.block_on(Caller::connect(server.port, "timed".to_owned()));
    let mut http = engine.connect();
    let mut times = [const { Vec::new() }; 3];
    for ask in 0..GRANTS {
        sleep(BETWEEN_GRANTS);
        times[0].push(timed(|| runtime.block_on(caller.query("UPDATE bare SET count = count + 1"))));

        sleep(BETWEEN_GRANTS);
        let wanted = json!([{"ask": ask, "names": ["fleet:called"], "holder": {}}]);
        let began = Instant::now();
        let reply = runtime.block_on(caller.sync(wanted, Vec::new()));
        times[1].push(began.elapsed());
        assert_eq!(reply["answer"]["holds"][0]["name"], "fleet:called");
        runtime.block_on(caller.sync(json!([]), Vec::new()));

        sleep(BETWEEN_GRANTS);
        let began = Instant::now();
        let grant = http.post("/v1/locks/acquire", &json!({"lock": "fleet:asked", "pid": std::process::id()}));
        times[2].push(began.elapsed());
        http.post("/v1/locks/release", &grant);
    }
    let [bare, called, asked] = times.map(|times| Samples::from_iter(times).median());
    table("A free lock, in that fleet");
    fact("a bare committed UPDATE", bare);
    fact("the database's grant", called);
    fact("from the request to an engine until its answer", asked);
    target("the database's grant, against the UPDATE", Times::of(called, bare), Times(5.0));
    target("through an engine, against the UPDATE", Times::of(asked, bare), Times(5.0));
}
