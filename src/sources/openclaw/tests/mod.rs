//! Tests of the adapter's internals. User-visible behaviour is tested through the binary, in `tests/e2e`.

mod discovery;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
mod fixture;
mod previews;
mod recorded;
mod watching;

use std::path::Path;

use super::OpenClaw;
use crate::sources::testing;

/// The source for a state folder whose `TMPDIR` is the folder's parent.
fn source_at(root: &Path) -> OpenClaw {
    let spec = testing::spec("openclaw", root, None);
    OpenClaw::new(spec, &|key| (key == "TMPDIR").then(|| root.parent().unwrap().display().to_string()))
}

fn write(path: &Path, text: impl ToString) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text.to_string()).unwrap();
}

/// This process, as OpenClaw records one: its pid and its start time.
fn own_process() -> (u32, u64) {
    let process = crate::os::identify(std::process::id()).unwrap();
    (process.pid, process.start)
}

#[test]
fn both_generations_survive_any_damage() {
    use fixture::{Folder, Generation, MINUTE, Process};
    for generation in [Generation::Json, Generation::Sqlite] {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::new(scratch.path().join("state"), generation);
        folder.set_gateway(Process::alive());
        folder.session("agent:main:ops", "running", 20 * MINUTE);
        folder.job("sync", serde_json::json!({}));
        folder.start_job("sync", "agent:main:cron:sync", 20 * MINUTE);
        crate::sources::testing::assert_survives_damage("openclaw", &folder.root);
    }
}
