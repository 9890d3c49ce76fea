//! The whole task, against servers that are down, slow and failing.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::receiver::{FakeProvider, Port, Reply, TIMEOUT};
use super::{live, source, stuck};
use crate::client::Local;
use crate::config::{self, Config};
use crate::daemon::alerts::{Alerter, delivery_problems, ping_problem};
use crate::model::{Liveness, Millis, SessionRow, Snapshot};
use crate::os;
use crate::os::Home;

struct Rig {
    folder: tempfile::TempDir,
    home: Home,
    provider: Arc<FakeProvider>,
    config: watch::Sender<Config>,
}

impl Rig {
    fn new(alerts: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::locate(Some(folder.path())).unwrap();
        let rig = Self {
            folder,
            home,
            provider: Arc::new(FakeProvider(watch::Sender::default())),
            config: Default::default(),
        };
        rig.configure(alerts);
        rig.show(stuck("job", "r1"));
        rig
    }

    fn configure(&self, alerts: &str) {
        std::fs::write(self.folder.path().join("config.toml"), format!("[alerts]\n{alerts}")).unwrap();
        self.config.send_replace(config::load(&self.home, &[]));
        assert_eq!(self.config.borrow().problems, [""; 0]);
    }

    fn show(&self, row: SessionRow) {
        self.provider.0.send_replace(Snapshot {
            sessions: vec![row],
            sources: vec![source(true)],
            ..Snapshot::default()
        });
    }

    fn start(&self) -> JoinHandle<()> {
        let engine = Arc::new(Local { home: self.home.clone() });
        let alerter =
            Alerter { home: self.home.clone(), rows: self.provider.clone(), engine, source_flags: Vec::new() };
        tokio::spawn(alerter.run(self.config.subscribe(), tokio::sync::mpsc::unbounded_channel().1))
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }
}

async fn until(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, waiting).await.unwrap();
}

#[tokio::test]
async fn a_notice_outlasts_a_restart_and_a_server_that_is_down_slow_and_failing() {
    let port = Port::reserve();
    let rig = Rig::new(&format!("webhook = {:?}\ntimeout = \"2s\"", port.url()));
    let first = rig.start();
    until(|| !delivery_problems(&rig.home).is_empty()).await;
    first.abort();
    assert!(!rig.read("alerts.json").contains("hush"));

    let mut requests = port.serve(&[Reply::Hang, Reply::Status(500)]);
    rig.start();
    let opened = requests.next().await;
    assert_eq!([&opened["event"], &opened["kind"], &opened["run"]], ["opened", "stuck", "r1"]);
    assert_eq!(opened["host"], os::hostname());
    rig.show(live("job", "r1"));
    assert_eq!([requests.next().await, requests.next().await], [opened.clone(), opened]);
    assert_eq!(requests.next().await["event"], "recovered");
    until(|| delivery_problems(&rig.home).is_empty()).await;
}

#[tokio::test]
async fn a_slow_destination_holds_up_no_other() {
    let slow = Port::reserve();
    let slack = Port::reserve();
    let rig = Rig::new(&format!("webhook = {:?}\nslack = {:?}\ntimeout = \"1h\"", slow.url(), slack.url()));
    let mut slow = slow.serve(&[Reply::Hang]);
    let mut slack = slack.serve(&[]);
    rig.start();
    slow.next().await;
    assert!(slack.next().await["text"].as_str().unwrap().contains("unstuck kill job --run r1 --if-stuck --home "));
    rig.show(live("job", "r1"));
    assert!(slack.next().await["text"].as_str().unwrap().starts_with("RECOVERED"));
}

#[tokio::test]
async fn a_command_that_hangs_is_killed_with_its_children_and_tried_again() {
    let rig = Rig::new("");
    let script = "cd \"$D\"; if [ -e child ]; then cat >got; else sleep 600 & echo $! >child; wait; fi";
    rig.configure(&format!("command = '{script}'\nenv.D = {:?}\ntimeout = \"3s\"", rig.folder.path()));
    rig.start();
    until(|| rig.read("got").ends_with('\n')).await;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&rig.read("got")).unwrap()["name"], "job");
    until(|| os::identify(rig.read("child").trim().parse().unwrap()) == Err(Liveness::Dead)).await;
}

#[tokio::test]
async fn rows_are_followed_only_while_there_is_a_destination() {
    let switch = Port::reserve();
    let hook = Port::reserve();
    let rig = Rig::new(&format!("ping = {:?}\nping_every = \"50ms\"", switch.url()));
    let mut pings = switch.serve(&[Reply::Status(503)]);
    rig.start();
    for _ in 0..3 {
        pings.next().await;
    }
    assert_eq!(rig.provider.0.receiver_count(), 0);
    rig.configure(&format!("webhook = {:?}", hook.url()));
    assert_eq!(hook.serve(&[]).next().await["event"], "opened");
    rig.configure("");
    until(|| rig.provider.0.receiver_count() == 0).await;
}

#[tokio::test]
async fn a_ping_that_is_refused_or_unknown_to_its_service_is_a_problem_until_one_arrives() {
    for (reply, cause) in [(Reply::Status(404), "404"), (Reply::Text("OK (not found)"), "does not know this check")] {
        let switch = Port::reserve();
        let rig = Rig::new(&format!("ping = {:?}\nping_every = \"1h\"", switch.url()));
        let _pings = switch.serve(&[reply]);
        rig.start();
        until(|| ping_problem(&rig.home).is_some_and(|problem| problem.contains(cause))).await;
        until(|| ping_problem(&rig.home).is_none()).await;
    }
}

#[tokio::test]
async fn a_digest_missed_in_a_downtime_is_sent_on_start() {
    let port = Port::reserve();
    let rig = Rig::new(&format!("webhook = {:?}\ndigest = \"09:00\"", port.url()));
    let since = os::wall() - Millis::secs(3 * 86_400);
    let state = serde_json::json!({ "version": 1, "incidents": [], "outbox": {}, "tally": { "since": since } });
    std::fs::write(rig.folder.path().join("alerts.json"), state.to_string()).unwrap();
    let mut requests = port.serve(&[]);
    rig.start();
    assert_eq!(requests.next().await["event"], "opened");
    assert_eq!(requests.next().await["digest"]["counts"]["stuck"], 1);
}

#[tokio::test]
async fn a_damaged_state_file_is_kept_aside_and_silences_nothing() {
    let port = Port::reserve();
    let rig = Rig::new(&format!("webhook = {:?}", port.url()));
    std::fs::write(rig.folder.path().join("alerts.json"), "{half").unwrap();
    rig.start();
    assert_eq!(port.serve(&[]).next().await["event"], "opened");
    assert_eq!(rig.read("alerts.json.unusable"), "{half");
}
