//! Fuzzes the parsers of user input: names, times, addresses, keys, configs, crontabs and snapshots.

use super::{is_sanitized, mutations_of, text_mutations_of};
use crate::client::Remote;
use crate::config::SourceEntry;
use crate::config::crontab;
use crate::daemon::alerts;
use crate::export::metrics;
use crate::export::{self, Format};
use crate::model::{ByteSize, Dollars, Launch, Name, RunId, Schedule, Span, Timestamp, TokenCount, Zone, text};
use crate::os::Home;
use crate::sources::{KINDS, SourceFlag};
use crate::supervisor::runner;
use crate::ui::console;
use crate::{agent, config};

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[test]
fn a_parsed_duration_round_trips() {
    mutations_of(&["1h30m", "500ms", "never", "2 days 3s", "1.5h"], |bytes| {
        if let Ok(span) = lossy(bytes).parse::<Span>() {
            assert_eq!(span.to_string().parse(), Ok(span));
        }
    });
}

#[test]
fn a_parsed_amount_round_trips() {
    fn check<T: std::str::FromStr + ToString + PartialEq>(typed: &str) {
        if let Ok(amount) = typed.parse::<T>() {
            assert!(amount.to_string().parse().ok() == Some(amount), "{typed}");
        }
    }
    text_mutations_of(&["1,500.25k", "$0.000150", "16777215.999TiB", "never"], |typed| {
        check::<TokenCount>(typed);
        check::<Dollars>(typed);
        check::<ByteSize>(typed);
    });
}

#[test]
fn a_parsed_time_or_run_id_round_trips() {
    text_mutations_of(
        &["2026-12-31T09:00:00.123+05:30", "9999-12-31T23:59:59-01:00", "0001-01-01T00:00:00Z", "r812"],
        |typed| {
            if let Ok(time) = typed.parse::<Timestamp>() {
                assert_eq!(time.to_string().parse(), Ok(time), "{typed}");
            }
            if let Ok(run) = typed.parse::<RunId>() {
                assert_eq!(run.to_string().parse(), Ok(run), "{typed}");
            }
        },
    );
}

#[test]
fn a_parsed_name_is_already_sanitized() {
    text_mutations_of(&["Daily Report", "日报/é"], |typed| {
        assert!(typed.parse::<Name>().is_err() || is_sanitized(typed))
    });
}

#[test]
fn a_text_file_that_decodes_has_one_kind_of_line_end() {
    mutations_of(&["\u{feff}a = 1\r\nb = '日'\r", "a\0=\0b\0\r\0\n\0", "\0a\0=\0b\0\n"], |bytes| {
        assert!(text::decode(bytes).iter().all(|text| !text.contains('\r')));
    });
}

/// Making a remote only reads its address: nothing is sent.
#[test]
fn no_address_causes_a_panic() {
    let addresses =
        ["ops@box.invalid", "ssh://a@[::1]:22/~/b%20c", "https://box.invalid:7070/x", "dsh=/srv/a", "localhost:7070"];
    text_mutations_of(&addresses, |typed| {
        let url = Some(typed.to_owned());
        let program = Some(typed.to_owned());
        drop(Remote::new(SourceEntry { url, program, ..SourceEntry::default() }));
        drop((typed.parse::<SourceFlag>(), config::Listen::parse_address(typed)));
    });
}

#[test]
fn no_key_or_theme_causes_a_panic() {
    text_mutations_of(&["ctrl-alt-x", "Alt+F12", "shift-tab", "é"], |key| {
        let keys = [("quit".to_owned(), vec![key.to_owned()])].into();
        drop(console::check(&console::Options { keys, ..console::Options::default() }));
    });
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("theme.toml");
    let options = console::Options { theme: Some(file.display().to_string()), ..console::Options::default() };
    mutations_of(&["base = 'light'\nbad = 'bold #ff0000 on #202020'\ndim = '244 italic'\n"], |bytes| {
        std::fs::write(&file, bytes).unwrap();
        drop(console::check(&options));
    });
}

#[test]
fn any_filter_can_be_applied_and_parsed_limits_are_valid() {
    text_mutations_of(
        &[
            "!state:stuck source: İ日",
            "stall 20m, --auto-kill=never retries 3",
            "max-cost $1.50 max-memory 2GiB tty on",
        ],
        |typed| {
            console::Filter::new(typed).matches(typed);
            assert!(console::parse_limits(typed).iter().all(|limits| limits.check().is_ok()));
        },
    );
}

#[test]
fn a_parsed_schedule_first_fires_in_the_future() {
    let now: Timestamp = "2026-03-08T06:59:00Z".parse().unwrap();
    mutations_of(
        &["*/15 2,14 1-7 JAN-DEC 1#2", "30 2 L * *", "@weekly", "0 0 9 15W * ?", "2026-12-31 09:00"],
        |bytes| {
            let cron =
                lossy(bytes).parse().map(|line| Schedule::Cron { line, zone: "America/New_York".parse().unwrap() });
            for schedule in
                [cron, Schedule::at(&lossy(bytes), "America/New_York".parse().unwrap())].into_iter().flatten()
            {
                assert!(schedule.first(now).iter().all(|first| *first > now), "{schedule}");
            }
        },
    );
}

#[test]
fn any_config_loads_or_gives_sanitized_errors() {
    let example = include_str!("../../docs/config.md").split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let rest = "[retention]\nlog_bytes = \"5GiB\"\nevents = 10\n[[source]]\nkind = \"remote\"\nurl = \"ssh://a@b:22/c\"\n\
                [console.keys]\nquit = [\"q\"]\n[listen]\naddress = \"127.0.0.1:1\"\n[alerts]\ndigest = \"09:00\"\n";
    let folder = tempfile::tempdir().unwrap();
    let home = Home::locate(Some(folder.path())).unwrap();
    mutations_of(&[example, rest], |bytes| {
        std::fs::write(folder.path().join("config.toml"), bytes).unwrap();
        let config = config::load(&home, &KINDS);
        assert!(!config.broken || !config.problems.is_empty());
        assert!(config.problems.iter().all(|problem| is_sanitized(problem)), "{:?}", config.problems);
    });
}

#[test]
fn any_crontab_gives_only_paused_reminders() {
    let table = "MAILTO=\"ops\"\nCRON_TZ=Asia/Tokyo\n# note\n*/5 1-3 * jan mon root cd /x && ./a.sh \\% 50%line%two\n@daily b\n";
    mutations_of(&[table], |bytes| {
        for system in [false, true] {
            let context =
                crontab::Context { system, env: config::minimal_env(), zone: Zone::UTC, now: Timestamp::default() };
            assert!(crontab::parse(&lossy(bytes), &context).jobs.iter().all(|job| job.spec.paused));
        }
    });
}

#[test]
fn an_env_file_error_never_contains_a_value() {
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
fn any_command_can_be_searched_for_an_agent() {
    mutations_of(
        &["cd 'a b' && FOO=1 claude -p \"x\" --output-format json | tee out; codex exec --json $(cat p)"],
        |bytes| {
            let warning = agent::cost_warning(&["sh".to_owned(), "-c".to_owned(), lossy(bytes)]);
            assert!(warning.is_none_or(|warning| !warning.is_empty()));
        },
    );
}
