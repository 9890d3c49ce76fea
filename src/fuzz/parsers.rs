//! Fuzzes the parsers of user input: names, times, addresses, keys, configs, crontabs and snapshots.

use super::{checks, mutations_of, text_mutations_of};
use crate::export::{self, Format};

#[test]
fn a_parsed_value_round_trips() {
    let durations = ["1h30m", "500ms", "never", "2 days 3s", "1.5h"];
    let amounts = ["1,500.25k", "$0.000150", "16777215.999TiB"];
    let times = ["2026-12-31T09:00:00.123+05:30", "9999-12-31T23:59:59-01:00", "0001-01-01T00:00:00Z", "r812"];
    for examples in [&durations[..], &amounts, &times] {
        text_mutations_of(examples, checks::value_round_trips);
    }
}

#[test]
fn a_parsed_name_is_already_sanitized() {
    text_mutations_of(&["Daily Report", "日报/é"], checks::name_is_sanitized);
}

#[test]
fn a_text_file_that_decodes_has_one_kind_of_line_end() {
    let files = ["\u{feff}a = 1\r\nb = '日'\r", "a\0=\0b\0\r\0\n\0", "\0a\0=\0b\0\n"];
    mutations_of(&files, checks::text_has_one_kind_of_line_end);
}

#[test]
fn no_address_causes_a_panic() {
    let addresses =
        ["ops@box.invalid", "ssh://a@[::1]:22/~/b%20c", "https://box.invalid:7070/x", "dsh=/srv/a", "localhost:7070"];
    text_mutations_of(&addresses, checks::address);
}

#[test]
fn no_key_or_theme_causes_a_panic() {
    text_mutations_of(&["ctrl-alt-x", "Alt+F12", "shift-tab", "é"], checks::key);
    mutations_of(&["base = 'light'\nbad = 'bold #ff0000 on #202020'\ndim = '244 italic'\n"], checks::theme);
}

#[test]
fn any_filter_can_be_applied_and_parsed_limits_are_valid() {
    let typed =
        ["!state:stuck source: İ日", "stall 20m, --auto-kill=never retries 3", "max-cost $1.50 max-memory 2GiB tty on"];
    text_mutations_of(&typed, checks::filter_applies_and_limits_are_valid);
}

#[test]
fn a_parsed_schedule_first_fires_in_the_future() {
    let typed = ["*/15 2,14 1-7 JAN-DEC 1#2", "30 2 L * *", "@weekly", "0 0 9 15W * ?", "2026-12-31 09:00"];
    text_mutations_of(&typed, checks::schedule_first_fires_in_the_future);
}

#[test]
fn any_config_loads_or_gives_sanitized_errors() {
    let example = include_str!("../../docs/config.md").split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let rest = "[retention]\nlog_bytes = \"5GiB\"\nevents = 10\n[[source]]\nkind = \"remote\"\nurl = \"ssh://a@b:22/c\"\n\
                [console.keys]\nquit = [\"q\"]\n[listen]\naddress = \"127.0.0.1:1\"\n[alerts]\ndigest = \"09:00\"\n";
    mutations_of(&[example, rest], checks::config_loads_or_has_sanitized_errors);
}

#[test]
fn any_crontab_gives_only_paused_reminders() {
    let table = "MAILTO=\"ops\"\nCRON_TZ=Asia/Tokyo\n# note\n*/5 1-3 * jan mon root cd /x && ./a.sh \\% 50%line%two\n\
                 @daily b one\n5~20/4 ~ * * 6-0 b two\n";
    text_mutations_of(&[table], checks::crontab_gives_paused_reminders_that_it_knows_again);
}

#[test]
fn an_env_file_error_never_contains_a_value() {
    let file = "# keys\nexport A=hunter2\nB=\"hunter2\\n\nhunter2\"\nC='hunter2' # note\n";
    mutations_of(&[file], checks::env_file_error_has_no_value);
}

#[test]
fn a_snapshot_that_opens_can_be_shown_in_every_format() {
    mutations_of(&[&export::render(&export::tests::incident(), Format::Json)], checks::snapshot_shows_in_every_format);
}

#[test]
fn any_command_can_be_searched_for_an_agent() {
    let command = "cd 'a b' && FOO=1 claude -p \"x\" --output-format json | tee out; codex exec --json $(cat p)";
    text_mutations_of(&[command], checks::command_is_searched_for_an_agent);
}
