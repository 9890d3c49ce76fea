//! An agmsg install that a test writes, with real processes as its agents and watchers.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::json;

/// A mock of agmsg's watcher. Like the real one, it writes a pid file and has a subshell. It exits when its input
/// closes.
const WATCHER: &str = r#"
pid_file="$(dirname "$0")/../run/watch.$1.pid"
echo $$ > "$pid_file"
trap 'kill $!; wait; [ "$(cat "$pid_file")" = $$ ] && rm "$pid_file"; exit 0' TERM
exec 3<&0
(read -r _ <&3) &
echo ready
wait
"#;

const STORE: &str = "
    CREATE TABLE events(seq INTEGER PRIMARY KEY, type, id, team, to_agent, body, msg_id, agent);
    CREATE TABLE read_cursors(team, agent, local_position);
    INSERT INTO events(type, id, team, to_agent, body) VALUES
        ('message_sent', 'm1', 'ops', 'carol', 'confidential'), ('message_sent', 'm2', 'ops', 'carol', 'confidential'),
        ('message_sent', 'm3', 'ops', 'carol', 'confidential'), ('message_sent', 'm4', 'ops', 'robert', 'confidential');
    INSERT INTO events(type, team, msg_id, agent) VALUES ('message_read', 'ops', 'm2', 'carol');
    INSERT INTO read_cursors VALUES ('ops', 'carol', 1)";

pub struct Install {
    pub home: PathBuf,
    children: Vec<Child>,
}

impl Install {
    /// The team `ops` has alice, carol and robert (renamed from bob). Carol and robert each have one unread message.
    pub fn new(home: &Path) -> Self {
        let install = Self { home: home.to_owned(), children: Vec::new() };
        let member =
            |id: &str| json!({"member_id": id, "registrations": [{"type": "claude-code", "project": "/proj"}]});
        let team = json!({
            "name": "ops", "team_id": "t1", "renamed": [{"from": "bob", "to": "robert"}],
            "agents": {"alice": member("m1"), "carol": member("m2"), "robert": member("m3")},
        });
        install.write("teams/ops/config.json", &team.to_string());
        for (name, text) in
            [(".agmsg", ""), ("VERSION", "1.2.1\n"), ("scripts/watch.sh", WATCHER), ("db/messages.db", "")]
        {
            install.write(name, text);
        }
        rusqlite::Connection::open(home.join("db/messages.db")).unwrap().execute_batch(STORE).unwrap();
        install
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Starts an agent that holds the role's lock, and gives its pid.
    pub fn agent(&mut self, role: &str) -> u32 {
        let agent = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let pid = agent.id();
        self.children.push(agent);
        self.write(&format!("run/cc-instance.{pid}"), &format!("session.{pid}\n"));
        self.write(&format!("run/actas.ops__{role}.session"), &format!("session.{pid}\n"));
        pid
    }

    /// Starts a watcher for the agent, and gives its pid.
    pub fn watcher(&mut self, agent: u32, role: &str) -> u32 {
        self.watcher_with(agent, &[role])
    }

    /// `rest` is what follows the kind of agent on its command line.
    pub fn watcher_with(&mut self, agent: u32, rest: &[&str]) -> u32 {
        let mut command = Command::new("bash");
        command.arg(self.home.join("scripts/watch.sh")).arg(format!("session.{agent}"));
        command.args(["/proj", "claude-code"]).args(rest);
        let mut watcher = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(watcher.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "ready");
        self.children.push(watcher);
        self.children.last().unwrap().id()
    }

    fn child(&mut self, pid: u32) -> &mut Child {
        self.children.iter_mut().find(|child| child.id() == pid).unwrap()
    }

    pub fn kill(&mut self, pid: u32) {
        self.child(pid).kill().unwrap();
        self.child(pid).wait().unwrap();
    }

    pub fn is_alive(&mut self, pid: u32) -> bool {
        self.child(pid).try_wait().unwrap().is_none()
    }
}

impl Drop for Install {
    fn drop(&mut self) {
        // `wait` closes each child's stdin, which makes it exit.
        self.children.iter_mut().for_each(|child| drop(child.wait()));
    }
}
