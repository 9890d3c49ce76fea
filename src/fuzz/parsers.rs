//! What users write: durations, schedules, configs, crontabs, env files and snapshots.

use chrono_tz::Tz;

use super::mutations_of;
use crate::export::{self, Format};
use crate::home::Home;
use crate::model::{Launch, Schedule, Span, Timestamp, text};
use crate::{agent, alerts, config, crontab, metrics, runner};

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[test]
fn a_duration_that_reads_prints_as_one_that_reads_the_same() {
    mutations_of(&["1h30m", "500ms", "never", "2 days 3s", "1.5h"], |bytes| {
        if let Ok(span) = lossy(bytes).parse::<Span>() {
            assert_eq!(span.to_string().parse(), Ok(span));
        }
    });
}

#[test]
fn a_schedule_that_reads_only_goes_forward() {
    let now: Timestamp = "2026-03-08T06:59:00Z".parse().unwrap();
    mutations_of(
        &["*/15 2,14 1-7 JAN-DEC 1#2", "30 2 L * *", "@weekly", "0 0 9 15W * ?", "2026-12-31 09:00"],
        |bytes| {
            let cron = lossy(bytes).parse().map(|line| Schedule::Cron { line, zone: Tz::America__New_York });
            for schedule in [cron, Schedule::at(&lossy(bytes), Tz::America__New_York)].into_iter().flatten() {
                assert!(schedule.first(now).iter().all(|first| *first > now), "{schedule}");
            }
        },
    );
}

#[test]
fn any_config_loads_or_says_in_inert_words_what_is_wrong() {
    let example = include_str!("../../docs/config.md").split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let rest = "[retention]\nlog_bytes = \"5GiB\"\nevents = 10\n[[source]]\nkind = \"remote\"\nurl = \"ssh://a@b:22/c\"\n\
                [console.keys]\nquit = [\"q\"]\n[listen]\naddress = \"127.0.0.1:1\"\n[alerts]\ndigest = \"09:00\"\n";
    let folder = tempfile::tempdir().unwrap();
    let home = Home::locate(Some(folder.path())).unwrap();
    mutations_of(&[example, rest], |bytes| {
        std::fs::write(folder.path().join("config.toml"), bytes).unwrap();
        let config = config::load(&home);
        assert!(!config.broken || !config.problems.is_empty());
        assert!(config.problems.iter().all(|problem| !problem.chars().any(text::is_active)), "{:?}", config.problems);
    });
}

#[test]
fn any_crontab_gives_only_paused_reminders() {
    let table = "MAILTO=\"ops\"\nCRON_TZ=Asia/Tokyo\n# note\n*/5 1-3 * jan mon root cd /x && ./a.sh \\% 50%line%two\n@daily b\n";
    mutations_of(&[table], |bytes| {
        for system in [false, true] {
            let context =
                crontab::Context { system, env: config::minimal_env(), zone: Tz::UTC, now: Timestamp::default() };
            assert!(crontab::parse(&lossy(bytes), &context).jobs.iter().all(|job| job.spec.paused));
        }
    });
}

#[test]
fn no_env_file_gets_a_value_into_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("keys.env");
    let launch = Launch { command: vec!["/bin/sh".to_owned()], cwd: "/".to_owned(), ..Launch::default() };
    mutations_of(&["# keys\nexport A=hunter2\nB=\"hunter2\\n\nhunter2\"\nC='hunter2' # note\n"], |bytes| {
        std::fs::write(&file, bytes).unwrap();
        if let Err(error) = runner::check(&launch, file.to_str()) {
            assert!(!error.message.contains("hunter2"), "{error}");
        }
    });
}

#[test]
fn a_snapshot_that_opens_can_be_shown_in_every_format() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("snapshot.json");
    mutations_of(&[&export::render(&export::tests::incident(), Format::Json)], |bytes| {
        std::fs::write(&file, bytes).unwrap();
        let Ok(snapshot) = export::open(&file) else { return };
        drop((alerts::findings(&snapshot), metrics::render(&snapshot)));
        for format in [Format::Json, Format::Csv, Format::Md] {
            assert!(!export::render(&snapshot, format).contains('\x1b'));
        }
    });
}

#[test]
fn any_command_can_be_checked_for_silent_flags() {
    mutations_of(
        &["cd 'a b' && FOO=1 claude -p \"x\" --output-format json | tee out; codex exec --json $(cat p)"],
        |bytes| {
            let warning = agent::silence_warning(&["sh".to_owned(), "-c".to_owned(), lossy(bytes)]);
            assert!(warning.is_none_or(|warning| !warning.is_empty()));
        },
    );
}
