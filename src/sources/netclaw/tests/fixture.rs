//! A Netclaw home that a test writes, and a daemon that serves and changes it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use super::server::{Response, Server};

pub struct Install {
    pub home: PathBuf,
    pub now: DateTime<Utc>,
}

impl Install {
    /// This process stands in for the daemon. Its reminder `sync` fires every 15 minutes; the run
    /// of 50 minutes ago hit an error and went quiet, and three fires were skipped since.
    pub fn stuck(home: &Path) -> Self {
        let install = Self { home: home.to_owned(), now: DateTime::from_timestamp(Utc::now().timestamp(), 0).unwrap() };
        install.append("netclaw.pid", &format!("{}\n{}", std::process::id(), install.now.to_rfc3339()));
        let definition = json!({
            "id": "sync", "title": "Sync source=lease", "enabled": true, "delivery": {"kind": "None"},
            "schedule": {"type": "Interval", "fireAtMs": install.ago(50).timestamp_millis(), "intervalTicks": 9_000_000_000_u64},
            "updatedAtMs": install.ago(55).timestamp_millis(),
        });
        install.append("schedules/reminders/sync.json", &definition.to_string());
        let session = install.session();
        let start = install.ago(50).timestamp_millis();
        let catalog = format!(
            "CREATE TABLE sessions(persistence_id, title, status, created_at, last_activity);
             INSERT INTO sessions VALUES ('session-{session}', NULL, 'active', {start}, {start} + 60000)"
        );
        rusqlite::Connection::open(home.join("netclaw.db")).unwrap().execute_batch(&catalog).unwrap();
        install.log(55, "INF", "ReminderManagerActor started (scheduling enabled=True)");
        install.log(
            50,
            "INF",
            "ReminderExecution Dispatched: execution_id=e1 reminder_id=sync title=Sync source=lease",
        );
        let tie = format!("ReminderExecution Initialized: execution_id=e1 reminder_id=sync session_id={session} a=b");
        install.log(50, "INF", &tie);
        install.log(49, "ERR", &format!("Access denied in {session}: /srv/dedup.json\n   at Some.Frame()"));
        for (minutes, count) in [(35, 1), (20, 2), (5, 3)] {
            install.log(minutes, "INF", "Reminder fired: id='sync', title='Sync source=lease', schedule_type=Interval");
            let fields = format!("reminder_id=sync title=Sync source=lease source=active skip_count={count}");
            install.log(minutes, "WRN", &format!("reminder_skipped_duplicate_execution {fields}"));
        }
        install
    }

    pub fn ago(&self, minutes: i64) -> DateTime<Utc> {
        self.now - TimeDelta::minutes(minutes)
    }

    pub fn session(&self) -> String {
        format!("reminder/sync/{}", self.ago(50).timestamp_millis())
    }

    pub fn append(&self, name: &str, line: &str) {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        writeln!(fs::File::options().create(true).append(true).open(path).unwrap(), "{line}").unwrap();
    }

    pub fn log(&self, minutes_ago: i64, level: &str, message: &str) {
        let at = self.ago(minutes_ago);
        let actor = "akka://netclaw/user/manager";
        let fields = format!("[{level}][{}][Thread 0007][{actor}]", at.format("%m/%d/%Y %H:%M:%S%.3fZ"));
        let line = format!("{} [{level}] [{actor}#1]: {fields} {message}", at.format("%H:%M:%S%.3f"));
        self.append(&at.format("logs/daemon-%Y-%m-%d.log").to_string(), &line);
    }

    /// Like the real daemon, the mock rewrites the definition on enable and disable, resets its skip count on disable,
    /// and does not stop the run.
    pub fn serve(&self, token: Option<&'static str>) -> Server {
        let path = self.home.join("schedules/reminders/sync.json");
        let mut skips = 3;
        let next = self.ago(-10).format("soon (%Y-%m-%d %H:%M:%SZ)").to_string();
        Server::start(move |request| {
            if request.header("authorization") != token.map(|token| format!("Bearer {token}")).as_deref() {
                return Response::Json(401, Value::Null);
            }
            let reply = match request.path.as_str() {
                "/api/health/status" => json!({"build": {"version": "0.26.0"}, "process": {"pid": std::process::id()}}),
                "/api/reminders/sync/status" => {
                    json!({"executing": true, "skippedDuplicates": skips, "nextFire": next})
                }
                route @ ("/api/reminders/sync/enable" | "/api/reminders/sync/disable") => {
                    let mut definition: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
                    definition["enabled"] = route.ends_with("/enable").into();
                    skips = 0;
                    definition["updatedAtMs"] = Utc::now().timestamp_millis().into();
                    fs::write(path.with_extension("tmp"), definition.to_string()).unwrap();
                    fs::rename(path.with_extension("tmp"), &path).unwrap();
                    json!({"id": "sync", "enabled": definition["enabled"]})
                }
                _ => return Response::Json(404, json!({"error": "not found"})),
            };
            Response::Json(200, reply)
        })
    }
}
