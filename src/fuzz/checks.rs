//! What must hold for any input to a parser. Each function panics if it does not.
#![allow(clippy::unwrap_used, reason = "a check fails by panicking")]

use std::path::PathBuf;
use std::str::FromStr;

use tempfile::TempDir;

use super::is_sanitized;
use crate::agent;
use crate::client::{Remote, lenient};
use crate::config::{self, SourceEntry, crontab};
use crate::daemon::alerts;
use crate::export::{self, Format, metrics};
use crate::model::{
    Awake, ByteSize, Dollars, Launch, Millis, Name, Now, RunId, Schedule, Span, Timestamp, TokenCount, Zone, text,
};
use crate::os::Home;
use crate::sources::{KINDS, SourceFlag};
use crate::supervisor::keeper::protocol::{self, KeeperMessage, Request, StartRequest};
use crate::supervisor::keeper::{Observer, TurnObserver};
use crate::supervisor::runner;
use crate::ui::console::{self, Styled};

fn scratch_file(name: &str, bytes: &[u8]) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(name);
    std::fs::write(&file, bytes).unwrap();
    (folder, file)
}

fn now() -> Timestamp {
    "2026-03-08T06:59:00Z".parse().unwrap()
}

pub fn value_round_trips(typed: &str) {
    fn check<T: FromStr + ToString + PartialEq>(typed: &str) {
        if let Ok(value) = typed.parse::<T>() {
            assert!(value.to_string().parse().ok() == Some(value), "{typed:?}");
        }
    }
    check::<Span>(typed);
    check::<TokenCount>(typed);
    check::<Dollars>(typed);
    check::<ByteSize>(typed);
    check::<Timestamp>(typed);
    check::<RunId>(typed);
}

pub fn name_is_sanitized(typed: &str) {
    assert!(typed.parse::<Name>().is_err() || is_sanitized(typed));
}

pub fn text_has_one_kind_of_line_end(bytes: &[u8]) {
    assert!(text::decode(bytes).iter().all(|text| !text.contains('\r')));
}

/// Making a remote only reads its address: nothing is sent.
pub fn address(typed: &str) {
    let (url, program) = (Some(typed.to_owned()), Some(typed.to_owned()));
    drop(Remote::new(SourceEntry { url, program, ..SourceEntry::default() }));
    drop((typed.parse::<SourceFlag>(), config::Listen::parse_address(typed)));
}

pub fn key(typed: &str) {
    let keys = [("quit".to_owned(), vec![typed.to_owned()])].into();
    drop(console::check(&console::Options { keys, ..console::Options::default() }));
}

pub fn theme(bytes: &[u8]) {
    let (_folder, file) = scratch_file("theme.toml", bytes);
    drop(console::check(&console::Options { theme: Some(file.display().to_string()), ..console::Options::default() }));
}

pub fn filter_applies_and_limits_are_valid(typed: &str) {
    console::Filter::new(typed).matches(typed);
    assert!(console::parse_limits(typed).iter().all(|limits| limits.check().is_ok()));
}

pub fn schedule_first_fires_in_the_future(typed: &str) {
    let zone: Zone = "America/New_York".parse().unwrap();
    let cron = typed.parse().map(|line| Schedule::Cron { line, zone });
    for schedule in [cron, Schedule::at(typed, zone)].into_iter().flatten() {
        assert!(schedule.first(now()).iter().all(|first| *first > now()), "{schedule}");
    }
}

pub fn config_loads_or_has_sanitized_errors(bytes: &[u8]) {
    let (folder, _) = scratch_file("config.toml", bytes);
    let config = config::load(&Home::locate(Some(folder.path())).unwrap(), &KINDS);
    assert!(!config.broken || !config.problems.is_empty());
    assert!(config.problems.iter().all(|problem| is_sanitized(problem)), "{:?}", config.problems);
}

pub fn crontab_gives_paused_reminders_that_it_knows_again(table: &str) {
    for system in [false, true] {
        let context = crontab::Context { system, env: config::minimal_env(), zone: Zone::UTC, now: now() };
        let jobs = crontab::parse(table, &context).jobs;
        assert!(jobs.iter().all(|job| job.spec.paused && job.identity.matches(job.spec.name.as_str())));
    }
}

/// The value is `hunter2`.
pub fn env_file_error_has_no_value(bytes: &[u8]) {
    let (_folder, file) = scratch_file("keys.env", bytes);
    let launch = Launch { command: vec!["/bin/sh".to_owned()], cwd: "/".to_owned(), ..Launch::default() };
    if let Err(error) = runner::check(&launch, file.to_str()) {
        assert!(!error.message.contains("hunter2"), "{error}");
    }
}

pub fn snapshot_shows_in_every_format(bytes: &[u8]) {
    let (_folder, file) = scratch_file("snapshot.json", bytes);
    let Ok(snapshot) = export::open(&file) else { return };
    drop((alerts::findings(&snapshot), metrics::render(&snapshot)));
    for format in [Format::Json, Format::Csv, Format::Md] {
        assert!(!export::render(&snapshot, format).contains('\x1b'));
    }
}

pub fn rows_of_another_engine_show(bytes: &[u8]) {
    let Ok(snapshot) = lenient::snapshot(bytes) else { return };
    assert!(alerts::findings(&snapshot).iter().all(|finding| is_sanitized(&finding.message)));
}

pub fn keeper_message_spoils_no_later_one(bytes: &[u8]) {
    drop((protocol::decode::<StartRequest>(bytes), protocol::decode::<Request>(bytes)));
    let mut received = [bytes, b"\n", &protocol::encode(&KeeperMessage::Heard)].concat();
    assert_eq!(std::iter::from_fn(|| protocol::take(&mut received)).last(), Some(KeeperMessage::Heard));
}

pub fn command_is_searched_for_an_agent(line: &str) {
    let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
    for command in [vec!["sh".to_owned(), "-c".to_owned(), line.to_owned()], words] {
        assert!(agent::cost_warning(&command).is_none_or(|warning| !warning.is_empty()));
        assert!(agent::conversation_in(&command).is_none_or(|(_, id)| agent::is_session_id(id)));
        agent::CLIS.iter().for_each(|cli| drop(agent::resume_command(*cli, &command, "s1")));
    }
}

pub fn line_of_an_agent_is_shown_sanitized(line: &str) {
    assert!(agent::summarize_line(line).is_none_or(|words| is_sanitized(&words)));
    let _ = (agent::is_passing_error(line), agent::reset_time(line, now(), || Zone::UTC));
    drop(agent::LogRenderer::new(Zone::UTC).stream_line(line));
}

pub fn output_gives_short_sanitized_evidence(output: &[u8], chunk_bytes: usize) {
    let mut observer = Observer::new(&Launch::default(), &[]);
    output.chunks(chunk_bytes).for_each(|piece| observer.output(piece, Awake(1)));
    let line = observer.evidence(Awake(2)).last_line.unwrap_or_default();
    assert!(line.len() <= 2700 && is_sanitized(&line), "{line:?}");
}

pub fn transcript_gives_sanitized_evidence(transcript: &str) {
    for &cli in agent::CLIS.iter() {
        let mut at = Now { awake: Awake(1), wall: now() };
        let (mut turn, mut log) = (TurnObserver::begin(cli, at), agent::LogRenderer::new(Zone::UTC));
        for text in transcript.lines() {
            let _ = (agent::logfmt::written_at(text), cli.read_text(text));
            let Some(json) = agent::Json::object(text) else { continue };
            let line = cli.read_transcript(text, &json, "s1");
            at = Now { awake: at.awake + Millis(1), wall: line.written_at.unwrap_or(at.wall) };
            turn.apply(&line, at);
            drop(log.line(&line));
        }
        drop(log.finish());
        assert!(turn.evidence(at.awake).last_line.is_none_or(|line| is_sanitized(&line)));
    }
}

pub fn line_of_output_is_drawn_with_styles_that_fit(raw: &str) {
    let mut carried = String::new();
    for line in [Styled::parse(raw, &mut carried), Styled::parse("next", &mut carried)] {
        assert!(
            is_sanitized(&line.text) && line.styles.iter().all(|(range, _)| line.text.get(range.clone()).is_some())
        );
    }
}
