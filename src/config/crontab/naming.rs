//! Names for imported jobs, such as `backup-3fa2c1`: the program, and a digest of the line.
//!
//! A name does not depend on the line number, so importing again finds the same reminders.

use std::collections::BTreeMap;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::model::{Name, Result, slug};

const MAX_STEM_CHARS: usize = 32;
/// Commands that only prepare for the one that does the work.
const SETUP_COMMANDS: [&str; 9] = ["cd", "test", "[", "[[", "sleep", "export", ".", "source", "command"];
/// Programs that run the one named after them.
const WRAPPERS: [&str; 17] = [
    "bash", "chronic", "env", "exec", "flock", "ionice", "nice", "node", "nohup", "perl", "php", "python", "ruby",
    "sh", "sudo", "time", "timeout",
];

/// Counts the uses of each name, since a crontab may have the same line twice.
#[derive(Default)]
pub(super) struct Names(BTreeMap<String, u32>);

impl Names {
    pub fn unique_name(&mut self, command: &str, rest_of_line: &str) -> Result<Name> {
        let digest = Sha256::digest(format!("{}\n{}", command.trim_end(), rest_of_line.trim_end()));
        let tag: String = digest.iter().take(3).map(|byte| format!("{byte:02x}")).collect();
        let name = format!("{}-{tag}", program(command).as_deref().unwrap_or("cron"));
        let uses = self.0.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        if *uses == 1 { name } else { format!("{name}-{uses}") }.parse()
    }
}

fn program(command: &str) -> Option<String> {
    let mut steps = command.split([';', '&', '|', '(', '{']).map(str::split_whitespace);
    let mut words = steps.find(|words| words.clone().next().is_some_and(|first| !SETUP_COMMANDS.contains(&first)))?;
    words.find_map(|word| {
        let is_argument =
            word.contains('=') || word.ends_with(".lock") || word.starts_with(|c| matches!(c, '-' | '0'..='9'));
        let stem = slug(&Path::new(word).file_stem()?.to_string_lossy());
        let is_wrapper = WRAPPERS.contains(&stem.trim_end_matches(|c: char| c.is_ascii_digit()));
        (!is_argument && !is_wrapper && !stem.is_empty()).then(|| stem.chars().take(MAX_STEM_CHARS).collect())
    })
}
