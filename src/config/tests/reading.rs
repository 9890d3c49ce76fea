//! Tests of valid config files.

use super::{Scratch, names, reminder};
use crate::config::{Config, Destination, user_home};
use crate::model::{Overlap, Span};

const FULL: &str = r#"
discover = false

[defaults]
stall = "5m"
tz = "Europe/Berlin"
overlap = "queue"
env = { LANG = "C.UTF-8" }

[[sessions]]
name = "lead"
command = ["./agent", "--resume"]
wake-budget = "4"

[[reminder]]
name = "日报"
cron = "30 9 * * 1-5"
command = "sync && report"
cwd = "~/work"
env = { PORT = 8080 }
auto-kill = "never"
lock = "feed.db"
env_file = "keys.env"
max_stuck = "2h"
max_tokens = 1_500_000
max_cost = 1.5
max_memory = "2GiB"
tty = true
leftovers = "keep"

[[reminder]]
name = "long ago"
at = 2020-01-01 09:00:00
session = "lead"
message = "hello"

[[source]]
name = "edge"
kind = "remote"
url = "ssh://ops@edge"

[retention]
log_bytes = "2 GiB"

[alerts]
webhook = ["https://hooks.slack.com/services/T/B/hush", "http://127.0.0.1:9/hook"]
digest = "09:00"

[console]
keys = { kill = ["K", "ctrl-k"], quit = "Q" }

[listen]
address = "localhost:7070"
"#;

#[test]
fn no_file_is_no_problem() {
    assert_eq!(Scratch::new().load(), Config::default());
}

#[test]
fn jobs_get_the_defaults_and_a_minimal_environment() {
    let scratch = Scratch::new();
    let config = scratch.with(FULL);
    assert_eq!(config.problems, [""; 0]);
    assert_eq!(config.declared.defaults.stall, Some(Span::secs(300)));

    let lead = &config.declared.sessions[0];
    assert_eq!(lead.launch.as_ref().unwrap().command[0], scratch.home.path().join("agent").to_str().unwrap());
    assert_eq!(lead.wake_budget, Some(4));

    let [report, past] = &config.declared.reminders[..] else { panic!("{:?}", names(&config)) };
    let launch = report.launch.as_ref().unwrap();
    assert_eq!(launch.command, ["/bin/sh", "-c", "sync && report"]);
    assert_eq!(launch.cwd, user_home().join("work").to_str().unwrap());
    assert_eq!(launch.env.keys().collect::<Vec<_>>(), ["HOME", "LANG", "LOGNAME", "PATH", "PORT", "SHELL", "USER"]);
    assert_eq!(report.schedule.to_string(), "cron 30 9 * * 1-5 Europe/Berlin");
    assert_eq!((report.overlap, report.limits.auto_kill), (Some(Overlap::Queue), Some(Span::NEVER)));
    assert_eq!(report.limits.locks, Some(vec!["feed.db".into()]));
    assert_eq!(report.limits.env_file.as_deref(), user_home().join("work/keys.env").to_str());
    let limits = serde_json::to_value(&report.limits).unwrap();
    for (key, value) in [
        ("max_stuck", "2h"),
        ("max_tokens", "1.5M"),
        ("max_cost", "$1.50"),
        ("max_memory", "2GiB"),
        ("leftovers", "keep"),
    ] {
        assert_eq!(limits[key], value);
    }
    assert_eq!(report.limits.tty, Some(true));
    assert_eq!(past.schedule.to_string(), "at 2020-01-01T08:00:00Z");
}

#[test]
fn settings_are_read() {
    let config = Scratch::new().with(FULL);
    assert!(!config.discover && config.sources[0].enabled);
    assert_eq!((config.retention.log_bytes, config.retention.events), (2 << 30, 100_000));
    assert!(matches!(config.alerts.destinations[..], [Destination::Slack(_), Destination::Webhook(_)]));
    assert_eq!(config.alerts.digest.unwrap().to_string(), "09:00:00");
    assert_eq!(config.console.keys["quit"], ["Q"]);
    assert!(!format!("{config:?}").contains("hush"));
    assert_eq!(config.listen.unwrap().address.to_string(), "127.0.0.1:7070");
}

#[test]
fn every_encoding_reads_the_same() {
    let scratch = Scratch::new();
    let plain = scratch.with(FULL);
    let windows = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    assert_eq!(scratch.with(&windows), plain);
    assert_eq!(scratch.with(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), plain);
    assert_eq!(scratch.with(windows.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()), plain);
}

#[test]
fn the_config_in_the_home_takes_precedence_over_the_users_config() {
    let scratch = Scratch::new();
    let users = &scratch.candidates()[1];
    std::fs::create_dir_all(users.parent().unwrap()).unwrap();
    std::fs::write(users, reminder("user")).unwrap();
    assert_eq!(names(&scratch.load()), ["user"]);
    assert_eq!(names(&scratch.with(reminder("home"))), ["home"]);
}
