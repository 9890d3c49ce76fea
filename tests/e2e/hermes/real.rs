//! A night's trouble on a real Hermes gateway, with a mock model and a mock IRC server.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::model;
use super::package::{self, MODEL_PORT, in_home, succeed};
use crate::support::{Spawned, World, is_alive, signal};

const SETTINGS: &str = "IRC_SERVER=127.0.0.1\nIRC_PORT=16667\nIRC_USE_TLS=false\nIRC_NICKNAME=bot\nIRC_CHANNEL='#a'
IRC_ALLOWED_USERS=idle,hung,slow,build,refused
API_SERVER_ENABLED=true\nAPI_SERVER_KEY=a-long-key-for-this-test-0123456789\n";

struct Night {
    world: World,
    hermes: PathBuf,
    irc: TcpListener,
}

impl Night {
    fn new(hermes: &Path) -> Self {
        let world = World::new();
        package::configure(world.dir());
        model::serve(MODEL_PORT);
        world.write(".hermes/.env", SETTINGS);
        world.write(".hermes/scripts/hang.sh", "sleep 3000\n");
        world.write("state/config.toml", "[[source]]\nkind = 'hermes'\nstall = '30s'\n");
        Self { world, hermes: hermes.to_owned(), irc: TcpListener::bind("127.0.0.1:16667").unwrap() }
    }

    /// The gateway, and its connection to IRC.
    fn start(&self) -> (Spawned, TcpStream) {
        let gateway = Spawned::start(in_home(&self.hermes, self.world.dir()).args(["gateway", "run"]));
        let (mut chat, _) = self.irc.accept().unwrap();
        BufReader::new(&chat).lines().map_while(Result::ok).find(|line| line.starts_with("USER")).unwrap();
        write!(chat, ":mock 001 bot :hello\r\n").unwrap();
        let heartbeat = format!("\"pid\": {},", gateway.pid());
        self.until("the gateway to start", |_| self.world.read(".hermes/state/gateway.heartbeat").contains(&heartbeat));
        (gateway, chat)
    }

    fn add_job(&self, name: &str, arguments: &[&str]) {
        succeed(
            in_home(&self.hermes, self.world.dir())
                .args(["cron", "create", "--name", name, "* * * * *"])
                .args(arguments),
        );
    }

    /// Each look is by a new process. Hermes ticks once a minute, so this waits longer than other tests do.
    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let began = Instant::now();
        loop {
            let rows = self.world.snapshot();
            if holds(&rows) {
                return rows;
            }
            assert!(began.elapsed() < Duration::from_secs(240), "gave up waiting for {what}: {rows:#}");
            std::thread::sleep(Duration::from_secs(1));
        }
    }
}

fn titled<'a>(rows: &'a Value, table: &str, title: &str) -> &'a Value {
    rows[table].as_array().unwrap().iter().find(|row| row["title"] == title).unwrap_or(&Value::Null)
}

fn stuck(rows: &Value) -> Vec<&str> {
    let stuck = rows["sessions"].as_array().unwrap().iter().filter(|row| row["state"] == "stuck");
    let mut titles: Vec<_> = stuck.map(|row| row["title"].as_str().unwrap()).collect();
    titles.sort_unstable();
    titles
}

fn source(rows: &Value) -> &Value {
    rows["sources"].as_array().unwrap().iter().find(|row| row["name"] == "hermes").unwrap_or(&Value::Null)
}

#[test]
#[ignore = "installs Hermes Agent from PyPI, and takes about five minutes"]
fn hangs_are_told_from_work_and_an_outage_from_a_stop() {
    let hermes = package::install();
    if !package::is_in_box(&["--ignored", "--nocapture", "hermes::real::"]) {
        return;
    }
    let night = Night::new(&hermes);
    night.add_job("Sync", &["PLEASE_HANG"]);
    night.add_job("Export", &["PLEASE_FAIL"]);
    night.add_job("Disk", &["--no-agent", "--script", "hang.sh"]);
    let (mut gateway, chat) = night.start();
    see_trouble(&night, &chat);
    act(&night, &chat);

    signal(gateway.pid(), "STOP");
    let rows = night.until("it to be wedged", |rows| source(rows)["outage"]["kind"] == "wedged");
    assert_eq!(stuck(&rows), [""; 0]);
    signal(gateway.pid(), "KILL");
    gateway.wait();
    assert_eq!(source(&night.world.snapshot())["outage"]["kind"], "down");

    for job in ["Sync", "Disk", "Repo"] {
        night.world.ok(&format!("remind pause {}", titled(&rows, "reminders", job)["name"]));
    }
    // Without it Hermes would take up the endless chats again.
    night.world.write(".hermes/.clean_shutdown", "");
    let (gateway, _chat) = night.start();
    assert_eq!(source(&night.world.snapshot())["outage"], Value::Null);
    signal(gateway.pid(), "TERM");
    night.until("it to stop", |_| !is_alive(gateway.pid()));
    assert_eq!(source(&night.world.snapshot())["outage"], Value::Null);
    night.world.ok("check");
}

fn say(mut chat: &TcpStream, nick: &str, text: &str) {
    write!(chat, ":{nick}!u@mock PRIVMSG bot :{text}\r\n").unwrap();
}

fn see_trouble(night: &Night, chat: &TcpStream) {
    let prompts = ["hello", "PLEASE_HANG", "PLEASE_DRIP an essay", "PLEASE_BUILD", "PLEASE_FAIL"];
    ["idle", "hung", "slow", "build", "refused"]
        .into_iter()
        .zip(prompts)
        .for_each(|(nick, text)| say(chat, nick, text));
    let first = night.until("the hangs", |rows| stuck(rows).len() >= 3);
    night.add_job("Repo", &["hello", "--workdir", night.world.dir().to_str().unwrap()]);
    let rows =
        night.until("the queue", |rows| titled(rows, "sessions", "Repo")["run"]["age_ms"].as_u64() > Some(35_000));
    assert_eq!(stuck(&rows), ["Disk", "Sync", "hung"]);
    let session = |title| titled(&rows, "sessions", title);
    assert_eq!(["slow", "build", "idle", "refused"].map(|it| &session(it)["state"]), ["live", "live", "cold", "cold"]);
    for title in ["Sync", "hung", "build"] {
        assert_eq!(session(title)["run"]["id"], titled(&first, "sessions", title)["run"]["id"]);
    }
    assert!(session("build")["run"]["note"].as_str().unwrap().contains("seq 580"));
    assert_eq!(titled(&rows, "reminders", "Repo")["blocked_by"], session("Sync")["run"]["id"]);
    assert!(titled(&rows, "reminders", "Sync")["skip_streak"].as_u64() >= Some(1));
    assert!(titled(&rows, "reminders", "Export")["last_error"].as_str().unwrap().contains("login expired"));
    assert_eq!(source(&rows)["warnings"], serde_json::json!([]));
}

fn act(night: &Night, chat: &TcpStream) {
    let Night { world, .. } = night;
    let rows = world.snapshot();
    let name = |table, title| titled(&rows, table, title)["name"].as_str().unwrap();
    world.fails(&format!("kill {}", name("sessions", "hung")), 1, "/stop");
    say(chat, "hung", "/stop");
    night.until("the turn to end", |rows| titled(rows, "sessions", "hung")["last_run"]["outcome"] == "terminated");

    let disk = name("reminders", "Disk");
    world.ok(&format!("remind pause {disk}"));
    world.ok(&format!("kill {}", name("sessions", "Disk")));
    assert_eq!(world.row("sessions", name("sessions", "Disk"))["last_run"]["outcome"], "terminated");
    assert_eq!(world.row("reminders", disk)["failure_streak"], 0);
    world.ok(&format!("remind resume {disk}"));
    world.ok(&format!("remind fire {disk}"));
}
