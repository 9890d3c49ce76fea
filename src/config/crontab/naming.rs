//! Names for imported jobs, such as `backup-3fa2c1`: the program, and a digest of the line. Where jobs share a program,
//! the arguments that tell them apart come between the two, as in `runner-daily-report-3fa2c1`.

use std::collections::{BTreeMap, BTreeSet};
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

/// An option or a variable with one of these in its name may be given a secret.
const SECRET_NAMES: [&str; 6] = ["auth", "key", "pass", "pwd", "secret", "token"];
const SECRET_OPTIONS: [&str; 6] = ["-a", "-p", "-P", "-u", "-w", "--user"];
const MAX_ARGUMENTS: usize = 2;

/// The parts of a name that depend on neither the line's number nor other jobs, by which a later import finds the job.
#[derive(Debug)]
pub(crate) struct Identity {
    program: String,
    digest: String,
    arguments: Vec<String>,
}

impl Identity {
    pub fn matches(&self, name: &str) -> bool {
        let rest = name.strip_prefix(&self.program).and_then(|rest| rest.strip_suffix(&self.digest));
        rest.is_some_and(|rest| rest.starts_with('-') && rest.ends_with('-'))
    }

    pub(super) fn name_with(&self, arguments: &[&str]) -> Result<Name> {
        [&[&*self.program], arguments, &[&*self.digest]].concat().join("-").parse()
    }
}

#[derive(Default)]
pub(super) struct Names {
    /// The uses of each digest, since a crontab may have the same line twice.
    digests: BTreeMap<String, u32>,
    /// For each program, the different lists of arguments that it is given.
    arguments: BTreeMap<String, BTreeSet<Vec<String>>>,
}

impl Names {
    pub fn add(&mut self, command: &str, rest_of_line: &str) -> Identity {
        let digest = Sha256::digest(format!("{}\n{}", command.trim_end(), rest_of_line.trim_end()));
        let digest: String = digest.iter().take(3).map(|byte| format!("{byte:02x}")).collect();
        let (program, arguments) = program(command).unwrap_or_else(|| ("cron".to_owned(), Vec::new()));
        let uses = self.digests.entry(format!("{program}-{digest}")).and_modify(|uses| *uses += 1).or_insert(1);
        let digest = if *uses == 1 { digest } else { format!("{digest}-{uses}") };
        self.arguments.entry(program.clone()).or_default().insert(arguments.clone());
        Identity { program, digest, arguments }
    }

    /// The names of all the jobs that were added, each with those of its arguments that the fewest others share.
    pub fn finish<'a>(&self, jobs: impl Iterator<Item = &'a Identity>) -> Vec<Result<Name>> {
        let mut uses = BTreeMap::<(&str, &str), usize>::new();
        for (program, lists) in &self.arguments {
            lists.iter().flatten().for_each(|argument| *uses.entry((program, argument)).or_default() += 1);
        }
        let name = |job: &Identity| {
            let uses = |argument: &str| uses.get(&(&job.program, argument)).copied().unwrap_or(0);
            let in_all = self.arguments.get(&job.program).map_or(0, BTreeSet::len);
            let mut telling: Vec<_> = job.arguments.iter().map(String::as_str).filter(|it| uses(it) < in_all).collect();
            telling.sort_by_key(|argument| uses(argument));
            telling.truncate(if telling.first().is_some_and(|first| uses(first) == 1) { 1 } else { MAX_ARGUMENTS });
            job.name_with(&telling)
        };
        jobs.map(name).collect()
    }
}

/// The program that does the work, and the plain words in its path and its arguments.
fn program(command: &str) -> Option<(String, Vec<String>)> {
    let mut steps = command.split([';', '&', '|', '(', '{']).map(str::split_whitespace);
    let mut words = steps.find(|words| words.clone().next().is_some_and(|first| !SETUP_COMMANDS.contains(&first)))?;
    let (path, program) = words.find_map(|word| {
        let is_argument =
            word.contains('=') || word.ends_with(".lock") || word.starts_with(|c| matches!(c, '-' | '0'..='9'));
        let stem = shortened(&Path::new(word).file_stem()?.to_string_lossy());
        let is_wrapper = WRAPPERS.contains(&stem.trim_end_matches(|c: char| c.is_ascii_digit()));
        (!is_argument && !is_wrapper && !stem.is_empty()).then_some((word, stem))
    })?;

    let with_previous = std::iter::once("").chain(words.clone()).zip(words);
    let arguments = with_previous.filter(|(previous, word)| !may_be_secret(previous, word)).map(|(_, word)| word);
    let mut seen = BTreeSet::from([program.clone()]);
    let plain = arguments.chain([path]).flat_map(plain_words).filter(|word| seen.insert(word.clone()));
    Some((program, plain.collect()))
}

fn may_be_secret(previous: &str, word: &str) -> bool {
    let is_secret_name = |name: &str| SECRET_NAMES.iter().any(|secret| name.to_lowercase().contains(secret));
    let follows_option = SECRET_OPTIONS.contains(&previous) || (previous.starts_with('-') && is_secret_name(previous));
    let is_short_option = word.starts_with('-') && !word.starts_with("--");
    let is_login = word.contains('@') || word.replace("://", "").contains(':');
    let is_named_secret = (word.contains('=') || word.starts_with('-')) && is_secret_name(word);
    (follows_option && !previous.contains('=')) || is_short_option || is_login || is_named_secret
}

/// The words in a path, an address or an option's value, the last first. Ids and tokens are not words.
fn plain_words(argument: &str) -> impl Iterator<Item = String> {
    const MAX_DIGITS: usize = 3;
    let value = argument.rsplit('=').next().filter(|value| !value.ends_with('>')).unwrap_or_default();
    let is_plain = |word: &String| {
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        !word.is_empty() && word.len() - letters.len() <= MAX_DIGITS && !letters.contains(|c: char| c.is_ascii_digit())
    };
    value.rsplit('/').flat_map(|part| part.split('.')).map(shortened).filter(is_plain)
}

fn shortened(word: &str) -> String {
    slug(word).chars().take(MAX_STEM_CHARS).collect()
}
