//! Jobs that hang, loop, wait and lose their locks.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::client::Client;
use crate::client::{Connection, wire};
use crate::model::{Launch, Millis, Registration, Result, Span};
use crate::os;
use crate::os::Home;

/// Each script lives only as long as the demo's process, however that ends.
const PRELUDE: &str = r#"alive() { kill -0 "$DEMO" 2>/dev/null; }; hang() { while alive; do sleep 1; done; }; "#;
const BEAT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Scenarios {
    pub engine: Connection,
    pub gateway: Client,
    pub home: Home,
}

impl Scenarios {
    pub async fn run_all(&self) -> Result<Infallible> {
        self.retention().await?;
        self.silent_run().await?;
        self.cold_and_archived().await?;
        self.watchers().await?;
        self.ordinary_runs().await?;
        self.aborting_gateway().await
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value> {
        self.engine.post(path, &body).await
    }

    fn script(&self, script: &str) -> Launch {
        let env = [
            ("PATH", std::env::var("PATH").unwrap_or_else(|_| "/usr/bin:/bin".to_owned())),
            ("DEMO", std::process::id().to_string()),
            ("UNSTUCK", os::own_executable().display().to_string()),
        ];
        Launch {
            attributes: None,
            command: vec!["/bin/sh".to_owned(), "-c".to_owned(), format!("{PRELUDE}{script}")],
            cwd: self.home.path().display().to_string(),
            env: env.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
        }
    }

    async fn run(&self, name: &str, limits: Value, script: &str) -> Result<Value> {
        self.post(wire::RUNS, json!({ "name": name, "launch": self.script(script), "limits": limits })).await
    }

    /// Runs a script to its end, which leaves a cold session.
    async fn run_to_end(&self, name: &str, script: &str) -> Result<()> {
        let run = self.run(name, json!({}), script).await?["run"].as_str().unwrap_or_default().parse()?;
        self.engine.get::<Value>(&wire::run(run, ""), &[("until", "ended")]).await.map(drop)
    }

    async fn silent_run(&self) -> Result<()> {
        let script = r#"if [ -e denied ]; then echo "synced 42 items"; exit; fi; : > denied
            echo "This run hit an error and went quiet. Every later fire is skipped behind it."
            echo "Press x, then y: its tree ends, its lock is freed and the next fire runs."
            echo "Error: access denied: /srv/workspaces/dedup.json"; hang"#;
        let limits =
            json!({ "stall": "3s", "auto_kill": "never", "timeout": "never", "locks": ["feed.db"], "max_hold": "5s" });
        let reminder = json!({ "name": "feed-sync", "schedule": { "every": "2s" }, "launch": self.script(script), "limits": limits });
        self.post(wire::REMINDERS, reminder).await?;
        self.post(wire::ACTIONS, json!({ "action": "fire", "reminder": "feed-sync" })).await.map(drop)
    }

    async fn cold_and_archived(&self) -> Result<()> {
        let scenarios = [
            (
                "old-report",
                "send-report",
                "wake",
                "Its reminder is due every 3s, and never fires while it is archived.",
            ),
            (
                "weekly-digest",
                "send-digest",
                "hold",
                "Its reminder may not wake it, so it shows as overdue. Press r to run it.",
            ),
            ("stand-up", "post-notes", "wake", "A reminder woke it, and it stays unseen until you press Enter."),
        ];
        for (session, reminder, when_cold, explanation) in scenarios {
            self.run_to_end(session, &format!("echo '{explanation}'")).await?;
            let schedule = if session == "stand-up" {
                json!({ "at": os::wall() + Millis::secs(2) })
            } else {
                json!({ "every": "3s" })
            };
            self.post(
                wire::REMINDERS,
                json!({ "name": reminder, "session": session, "schedule": schedule, "when_cold": when_cold }),
            )
            .await?;
        }
        self.post(wire::ACTIONS, json!({ "action": "archive", "session": scenarios[0].0 })).await.map(drop)
    }

    /// This process is the gateway. Its runs abort while they hold a lock, and it lives on.
    async fn aborting_gateway(&self) -> Result<Infallible> {
        let mut registration = Registration::new("gateway-chat");
        registration.limits.locks = Some(vec!["chat.jsonl".to_owned()]);
        registration.limits.max_hold = Some(Span::secs(15));
        registration.limits.term_grace = Some(Span::millis(500));
        loop {
            // This fails if an operator has archived the session, or started another run in it.
            if let Ok(run) = self.gateway.register(&registration).await {
                for left in (1..=6).rev() {
                    let note = format!("aborts in {left}s; its lock is then freed");
                    if run.beat(Some(&note)).await != Ok(false)
                        || tokio::time::timeout(BEAT_INTERVAL, run.stop_requested()).await.is_ok()
                    {
                        break;
                    }
                }
            }
            sleep(BEAT_INTERVAL * 2).await;
        }
    }

    async fn watchers(&self) -> Result<()> {
        let script = r#"echo "A second watcher starts. The first exits, and no message is lost."
            "$UNSTUCK" watch "$UNSTUCK_SESSION" & sleep 2; "$UNSTUCK" watch "$UNSTUCK_SESSION" &
            "$UNSTUCK" beat "one watcher; the duplicate was retired"
            n=0; while alive; do n=$((n+1)); "$UNSTUCK" send "$UNSTUCK_SESSION" "message $n" >/dev/null; sleep 3; done"#;
        self.run("team-lead", json!({}), script).await?;
        self.run_to_end("reviewer", "echo 'Messages wait here with no watcher. The Watchers view shows it.'").await?;
        self.post(wire::MESSAGES, json!({ "session": "reviewer", "text": "please review the feed change" }))
            .await
            .map(drop)
    }

    /// Must run first, since it prunes every idle session.
    async fn retention(&self) -> Result<()> {
        let script = r#"echo "A prune took the idle look-alike 'daily-report', and nothing of this running job."
            while alive; do "$UNSTUCK" beat "kept through a prune"; sleep 2; done"#;
        self.run_to_end("daily-report", "true").await?;
        self.run_to_end("Daily Report", "echo 'an earlier run'").await?;
        self.run("Daily Report", json!({}), script).await?;
        self.post(wire::PRUNE, json!({ "older_than": "0s", "apply": true })).await.map(drop)
    }

    async fn ordinary_runs(&self) -> Result<()> {
        let looping = r#"n=0; while alive; do n=$((n+1)); echo "Error: 429 rate limited, attempt $n"; sleep 1; done"#;
        self.run("crawler", json!({ "stall": "4s", "auto_kill": "never" }), looping).await?;
        self.run(
            "deploy",
            json!({ "stall": "3s" }),
            r#"echo "plan: 3 to change"; "$UNSTUCK" waiting "approve the plan"; hang"#,
        )
        .await
        .map(drop)
    }
}
