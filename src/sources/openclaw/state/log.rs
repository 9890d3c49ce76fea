//! The lines in which the gateway's log reports on a long run.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Settings;
use crate::model::{Millis, Timestamp};
use crate::os;
use crate::sources::openclaw::discover::Install;
use crate::sources::support::files::{self, Stamp};
use crate::sources::support::system::expand;

const READ_BYTES: u64 = 1 << 20;
const MAX_REPORTS: usize = 1000;
/// The start of each kind of line, and whether the gateway calls the run stalled in it.
const LABELS: [(&str, bool); 3] =
    [("long-running session: ", false), ("stalled session: ", true), ("stuck session: ", true)];

/// What the gateway said of one run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Report {
    pub at: Timestamp,
    pub key: String,
    pub session_id: Option<String>,
    pub is_stalled: bool,
    pub progress_at: Option<Timestamp>,
    pub is_model_call: bool,
    pub tool: Option<String>,
    /// The gateway's name for a wait that it knows the reason of, such as `provider_retry_wait`.
    pub known_wait: Option<String>,
}

/// The gateway's log: `logging.file`, or else the newest of the daily logs in its temp folder.
pub(super) fn find(install: &Install, settings: &Settings) -> Option<(PathBuf, Stamp)> {
    let paths = match &settings.log_file {
        Some(file) if !is_daily(Path::new(file)) => vec![expand(file, install.home.as_deref())],
        // The gateway puts today's date in a name of this form.
        Some(file) => daily_logs(expand(file, install.home.as_deref()).parent()?),
        None => default_folders(install).iter().flat_map(|folder| daily_logs(folder)).collect(),
    };
    let stamped = paths.into_iter().filter_map(|path| Some((Stamp::of(&path).ok()??, path)));
    stamped.max_by_key(|(stamp, _)| stamp.modified()).map(|(stamp, path)| (path, stamp))
}

fn default_folders(install: &Install) -> Vec<PathBuf> {
    let owner = os::owner(&install.root).ok();
    let names: Vec<_> = owner.map(|user| format!("openclaw-{user}")).into_iter().chain(["openclaw".into()]).collect();
    let folders = install.temp_folders.iter().flat_map(|temp| names.iter().map(|name| temp.join(name)));
    // Anyone can make a folder of this name.
    folders.filter(|folder| os::owner(folder).ok() == owner).collect()
}

fn daily_logs(folder: &Path) -> Vec<PathBuf> {
    files::list(folder).unwrap_or_default().into_iter().filter(|path| is_daily(path)).collect()
}

fn is_daily(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix("openclaw-")?.strip_suffix(".log"));
    let date = name.and_then(|name| name.get(name.len().checked_sub("YYYY-MM-DD".len())?..));
    date.is_some_and(|date| date == "YYYY-MM-DD" || date.parse::<chrono::NaiveDate>().is_ok())
}

/// The latest report on each session. One stays after it has left the part of the log that is read.
#[derive(Default)]
pub(crate) struct Reports {
    stamp: Option<Stamp>,
    latest: Vec<Report>,
}

impl Reports {
    pub fn update(&mut self, path: &Path, stamp: Stamp) {
        if self.stamp.replace(stamp) == Some(stamp) {
            return;
        }
        for report in files::last_lines(path, READ_BYTES).unwrap_or_default().iter().filter_map(|line| parse(line)) {
            self.latest.retain(|known| known.key != report.key || known.session_id != report.session_id);
            self.latest.push(report);
        }
        self.latest.drain(..self.latest.len().saturating_sub(MAX_REPORTS));
    }

    pub fn latest(&self, is_wanted: impl Fn(&Report) -> bool) -> Option<&Report> {
        self.latest.iter().filter(|report| is_wanted(report)).max_by_key(|report| report.at)
    }
}

fn parse(line: &str) -> Option<Report> {
    if !line.contains(" session: sessionId=") {
        return None;
    }
    let record: Value = serde_json::from_str(line).ok()?;
    // Other parts of the gateway log what users and models write, which may look the same.
    record["0"].as_str().filter(|subsystem| subsystem.contains("\"diagnostic\""))?;
    let at: Timestamp = record["time"].as_str().or(record["_meta"]["date"].as_str())?.parse().ok()?;
    let message = record["1"].as_str().or(record["message"].as_str())?;
    let (fields, is_stalled) = LABELS.iter().find_map(|(label, kind)| Some((message.strip_prefix(label)?, *kind)))?;
    // A key may hold spaces.
    let (session_id, rest) = fields.strip_prefix("sessionId=")?.split_once(" sessionKey=")?;
    let (key, rest) = rest.split_once(" state=")?;
    // The fields that we use come before the first quoted one, which is a job's name or a model's text.
    let plain = rest.split('"').next()?;
    let field = |name: &str| plain.split(' ').find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
    let progress_age = field("lastProgressAge").and_then(|age| age.strip_suffix('s')?.parse().ok());
    let is_known_wait = |reason: &&str| reason.ends_with("_wait") || reason.starts_with("repeated_");
    let work = field("activeWorkKind");
    Some(Report {
        at,
        key: key.to_owned(),
        session_id: (session_id != "unknown").then(|| session_id.to_owned()),
        is_stalled,
        progress_at: progress_age.map(|seconds| at - Millis::secs(seconds)),
        is_model_call: work == Some("model_call"),
        tool: (work == Some("tool_call")).then(|| field("activeTool").unwrap_or("a tool").to_owned()),
        known_wait: field("reason").filter(is_known_wait).map(str::to_owned),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn line(subsystem: &str, fields: &str) -> String {
        let message = format!("stalled session: sessionId=s1 sessionKey=agent:main:cron:a b state=processing {fields}");
        json!({"0": json!({"subsystem": subsystem}).to_string(), "1": message, "time": "2026-01-01T01:10:00+01:00"})
            .to_string()
    }

    #[test]
    fn a_line_dates_the_last_progress_and_names_the_tool() {
        let report =
            parse(&line("diagnostic", "activeWorkKind=tool_call lastProgressAge=120s activeTool=exec")).unwrap();
        assert_eq!((report.key.as_str(), report.tool.as_deref()), ("agent:main:cron:a b", Some("exec")));
        assert_eq!(report.progress_at, "2026-01-01T00:08:00Z".parse().ok());
    }

    #[test]
    fn text_from_a_user_or_a_model_is_no_report() {
        assert_eq!(parse(&line("agent", "lastProgressAge=900s")), None);
        let quoted = parse(&line("diagnostic", "lastAssistant=\"so lastProgressAge=900s then\"")).unwrap();
        assert_eq!(quoted.progress_at, None);
    }
}
