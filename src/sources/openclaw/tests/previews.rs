//! Tests that a preview pins its target, and that files are parsed again only after a change.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;

use super::{own_process, source_at, write};
use crate::model::{Action, Millis, UnlockMode};
use crate::os;
use crate::sources::Source;
use crate::sources::openclaw::OpenClaw;

const KEY: &str = "agent:main:ops";

/// One running session and its lock, with this process as a gateway whose files name no port.
struct Rig {
    source: OpenClaw,
    sessions: PathBuf,
    _folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("state");
        let (pid, start) = own_process();
        write(&root.join("tmp/openclaw-0/gateway.state.lock"), json!({"pid": pid, "startTime": start}));
        let rig = Self { source: source_at(&root), sessions: root.join("agents/main/sessions"), _folder: folder };
        rig.set_row("running", 1000);
        rig.lock(start, Millis::secs(60));
        rig
    }

    fn set_row(&self, status: &str, started_at: u64) {
        let row = json!({"sessionId": "s", "status": status, "startedAt": started_at, "updatedAt": started_at});
        write(&self.sessions.join("sessions.json"), json!({KEY: row}));
    }

    fn lock(&self, start: u64, age: Millis) {
        let holder = json!({"pid": own_process().0, "starttime": start, "createdAt": os::wall() - age});
        write(&self.sessions.join("s.jsonl.lock"), holder);
    }

    fn confirmed(&mut self, action: Action) -> Action {
        self.source.preview(action).unwrap().choices.remove(0).action
    }
}

fn unlock() -> Action {
    Action::Unlock { lock: "s.jsonl.lock".into(), lease: None, mode: UnlockMode::IfDead }
}

#[test]
fn a_confirmed_action_never_affects_a_later_run() {
    let mut rig = Rig::new();
    let kill = rig.confirmed(Action::Kill { session: KEY.into(), run: None });
    rig.set_row("done", 1000);
    let archive = rig.confirmed(Action::Archive { session: KEY.into(), run: None });
    rig.set_row("running", 20_000);
    assert_eq!(rig.source.act(kill).unwrap_err().message, "run s:1000 was replaced by run s:20000");
    assert!(rig.source.act(archive).unwrap_err().message.contains("has started run s:20000"));
}

#[test]
fn a_confirmed_action_never_affects_a_later_lock() {
    let mut rig = Rig::new();
    rig.lock(1, Millis::secs(60));
    let unlock = rig.confirmed(unlock());
    rig.lock(1, Millis::secs(1));
    assert!(rig.source.act(unlock).unwrap_err().message.contains("changed hands"));

    let read = rig.source.observe().state.locks.remove(0);
    rig.lock(22, Millis::secs(1));
    assert_eq!(read.remove_unchanged(), Ok(false));
    assert!(read.path.exists());
}

#[test]
fn unlocking_a_live_holder_offers_to_stop_it() {
    let choice = Rig::new().source.preview(unlock()).unwrap().choices.remove(0);
    assert_eq!(
        (choice.label.as_str(), choice.effects[0].as_str()),
        ("stop the holder, then release", "Its holder is alive")
    );
    assert!(matches!(choice.action, Action::Unlock { mode: UnlockMode::Force, lease: Some(_), .. }));
}

#[test]
fn no_port_is_contacted_unless_a_file_names_it() {
    let refusal = Rig::new().source.act(Action::Kill { session: KEY.into(), run: None }).unwrap_err();
    assert!(refusal.message.contains("name no port"), "{refusal}");
}

#[test]
fn a_registry_is_parsed_again_only_after_a_change() {
    let mut rig = Rig::new();
    let registry = |rig: &mut Rig| rig.source.observe().state.agents.remove(0).registry.unwrap();
    let first = registry(&mut rig);
    assert!(Arc::ptr_eq(&first, &registry(&mut rig)));
    rig.set_row("done", 1000);
    assert!(!registry(&mut rig).entries[0].is_running());
}
