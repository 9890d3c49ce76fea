//! Writes the actions that a notice suggests as shell commands.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;

use super::notice::Sender;
use super::rows::{Rows, SourceRows};
use super::subject::{Kind, Subject};
use crate::model::text::sanitize;
use crate::model::{Action, LOCAL, UnlockMode};
use crate::sources::Provider;

const PREVIEW_TIMEOUT: Duration = Duration::from_secs(3);

/// Asks the source about each action. One that it refuses is left out, and one that it would do in another way is
/// replaced. If it does not answer in time, the action stays, since the page must not wait.
pub(super) async fn check(provider: &dyn Provider, source: &str, actions: Vec<Action>) -> Vec<Action> {
    let check = |action: Action| async move {
        match tokio::time::timeout(PREVIEW_TIMEOUT, provider.preview(source, action.clone())).await {
            Ok(preview) => Some(preview.ok()?.choices.into_iter().next()?.action),
            Err(_) => Some(action),
        }
    };
    join_all(actions.into_iter().map(check)).await.into_iter().flatten().collect()
}

/// The commands by their purpose, such as `kill`.
pub(super) fn write(rows: &Rows, sender: &Sender, subject: &Subject, actions: &[Action]) -> BTreeMap<String, String> {
    let has_inbox = subject.kind == Kind::UnwatchedBacklog && subject.source == LOCAL && !actions.is_empty();
    let inbox = has_inbox.then(|| Words {
        purpose: "inbox",
        command: "inbox",
        operands: vec![subject.name.clone()],
        flags: Vec::new(),
    });
    let all = actions.iter().rev().filter_map(|action| Words::of(action, &subject.source)).chain(inbox);
    all.filter_map(|words| Some((words.purpose.to_owned(), words.line(rows, sender, &subject.source)?))).collect()
}

struct Words {
    purpose: &'static str,
    command: &'static str,
    operands: Vec<String>,
    flags: Vec<String>,
}

impl Words {
    fn of(action: &Action, source: &str) -> Option<Self> {
        let pin = |flag: &str, id: &Option<String>| {
            id.iter().flat_map(|id| [flag.to_owned(), id.clone()]).collect::<Vec<_>>()
        };
        let with = |flag: &str, others: Vec<String>| [vec![flag.to_owned()], others].concat();
        let (purpose, command, length, flags) = match action {
            Action::Kill { run, .. } => ("kill", "kill", None, pin("--run", run)),
            Action::KillIfStuck { run, .. } => {
                ("kill", "kill", None, [pin("--run", run), vec!["--if-stuck".into()]].concat())
            }
            Action::Close { run, .. } => ("kill", "kill", None, with("--process", pin("--run", run))),
            Action::Extend { by, .. } => ("extend", "extend", Some(by), Vec::new()),
            Action::Retry { .. } => ("retry", "retry", None, Vec::new()),
            Action::Fire { .. } => ("retry", "remind fire", None, Vec::new()),
            Action::Mute { by, .. } => ("mute", "mute", Some(by), Vec::new()),
            Action::Unlock { lease, mode, .. } => {
                let flags = match mode {
                    UnlockMode::IfDead => pin("--token", lease),
                    UnlockMode::Force => with("--force", pin("--token", lease)),
                    UnlockMode::Revoke => with("--revoke", pin("--token", lease)),
                };
                ("unlock", "unlock", None, flags)
            }
            _ => return None,
        };
        let name = action.target().unwrap_or(source).to_owned();
        Some(Self {
            purpose,
            command,
            operands: [name].into_iter().chain(length.map(ToString::to_string)).collect(),
            flags,
        })
    }

    fn line(self, rows: &Rows, sender: &Sender, source: &str) -> Option<String> {
        let Self { command, operands, mut flags, .. } = self;
        let name = operands.first()?;
        let has_it = |rows: &&SourceRows| {
            rows.sessions.contains_key(name) || rows.reminders.contains_key(name) || rows.locks.contains_key(name)
        };
        if source != LOCAL || rows.sources().filter(has_it).count() > 1 {
            flags.extend(["--on".to_owned(), source.to_owned()]);
        }
        if source != LOCAL {
            flags.extend(sender.source_flags.iter().flat_map(|flag| ["--source".to_owned(), flag.clone()]));
        }
        flags.extend(sender.home.iter().flat_map(|home| ["--home".to_owned(), home.clone()]));
        let rest = if name.starts_with('-') {
            [flags, vec!["--".to_owned()], operands]
        } else {
            [operands, flags, Vec::new()]
        };
        let words = ["unstuck"].into_iter().chain(command.split(' ')).chain(rest.iter().flatten().map(String::as_str));
        // A control character is not safe to paste even inside quotes, so such a name gets no command.
        shlex::try_join(words).ok().filter(|line| sanitize(line) == *line)
    }
}
