//! Reads two files in `storages/`: the list of archived sessions, and the second generation's schedule.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::schedule::Task;
use crate::model::Result;
use crate::sources::support::files::{self, Cache, unreadable};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// The newest known version of both files.
const NEWEST_VERSION: u64 = 2;

/// The ids of the sessions that are archived.
pub(super) type Archive = HashSet<String>;

#[derive(Default)]
pub(super) struct Tasks {
    pub known: Vec<Task>,
    /// The ids of those whose shape is not known.
    pub left_out: Vec<String>,
}

#[derive(Default)]
pub(super) struct Storage {
    archive: Cache<Archive>,
    tasks: Cache<Tasks>,
}

impl Storage {
    pub fn archive(&mut self, home: &Path) -> Result<Arc<Archive>> {
        let archive = self.archive.get(&home.join("storages/workspace.json"), |path| {
            let ids = Option::deserialize(&read_storage_file(path)?["global"]["archivedSessionIds"]);
            ids.map(Option::unwrap_or_default).map_err(|_| unreadable(path, "its archived ids are not a list"))
        });
        Ok(archive?.unwrap_or_default())
    }

    /// `None` for the first generation, which has no such file.
    pub fn tasks(&mut self, home: &Path) -> Result<Option<Arc<Tasks>>> {
        self.tasks.get(&home.join("storages/schedule.json"), |path| {
            let unit = read_storage_file(path)?;
            let mut tasks = Tasks::default();
            let stored = unit["tables"]["tasks"].as_object().into_iter().flatten();
            for (id, task) in stored.filter(|(_, task)| !Task::has_ended(task)) {
                match Task::from_stored(id, task) {
                    Some(task) => tasks.known.push(task),
                    None => tasks.left_out.push(id.clone()),
                }
            }
            Ok(tasks)
        })
    }
}

fn read_storage_file(path: &Path) -> Result<Value> {
    let unit: Value = files::json(path, MAX_FILE_BYTES)?;
    match unit["unit"]["version"].as_u64() {
        Some(..=NEWEST_VERSION) => Ok(unit),
        Some(newer) => {
            Err(unreadable(path, format!("it is version {newer}, and the newest known is {NEWEST_VERSION}")))
        }
        None => Err(unreadable(path, "it names no version")),
    }
}
