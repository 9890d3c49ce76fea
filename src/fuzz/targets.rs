//! The entry points of the targets in `tests/fuzz`.

use super::checks;

/// What a person types: flag values, addresses, keys, filters and commands.
pub fn typed(bytes: &[u8]) {
    let typed = &String::from_utf8_lossy(bytes);
    checks::value_round_trips(typed);
    checks::name_is_sanitized(typed);
    checks::address(typed);
    checks::key(typed);
    checks::filter_applies_and_limits_are_valid(typed);
    checks::schedule_first_fires_in_the_future(typed);
    checks::command_is_searched_for_an_agent(typed);
}

/// The files that a person writes.
pub fn files(bytes: &[u8]) {
    checks::text_has_one_kind_of_line_end(bytes);
    checks::config_loads_or_has_sanitized_errors(bytes);
    checks::crontab_gives_paused_reminders_that_it_knows_again(&String::from_utf8_lossy(bytes));
    checks::env_file_error_has_no_value(bytes);
    checks::theme(bytes);
}

/// What other copies of this program send or save.
pub fn messages(bytes: &[u8]) {
    checks::keeper_message_spoils_no_later_one(bytes);
    checks::rows_of_another_engine_show(bytes);
    checks::snapshot_shows_in_every_format(bytes);
}

/// A run's output, and the transcripts and logs of agent CLIs.
pub fn agents(bytes: &[u8]) {
    let text = &String::from_utf8_lossy(bytes);
    checks::output_gives_short_sanitized_evidence(bytes, 1 + bytes.len() / 3);
    checks::transcript_gives_sanitized_evidence(text);
    text.lines().for_each(checks::line_of_an_agent_is_shown_sanitized);
    text.lines().for_each(checks::line_of_output_is_drawn_with_styles_that_fit);
}

/// Another system's state folder, which `UNSTUCK_FUZZ_SOURCE` names as `KIND=FOLDER`. The input is the name of one of its
/// files, a line break, and what that file holds for one reading.
#[allow(clippy::unwrap_used, reason = "a target fails by panicking")]
pub fn sources(bytes: &[u8]) {
    let given = std::env::var("UNSTUCK_FUZZ_SOURCE").unwrap();
    let (kind, folder) = given.split_once('=').unwrap();
    let Some(end) = memchr::memchr(b'\n', bytes) else { return };
    let file = std::path::Path::new(folder).join(&*String::from_utf8_lossy(&bytes[..end]));
    let is_inside = file.canonicalize().is_ok_and(|file| file.starts_with(folder));
    let Some(original) = is_inside.then(|| std::fs::read(&file).ok()).flatten() else { return };
    std::fs::write(&file, &bytes[end + 1..]).unwrap();

    let data_dir = std::path::Path::new(folder).join("never-made");
    let home = crate::os::Home::locate(Some(&data_dir)).unwrap();
    // Nothing listens on port 0, and without a URL an adapter would try its system's own port.
    let (name, url) = (kind.to_owned(), Some("http://127.0.0.1:0".to_owned()));
    let path = folder.into();
    let spec = crate::sources::SourceSpec { name, path, url, stall: None, data_dir, home, hides_agent_text: false };
    let mut source = (crate::sources::ADAPTERS.iter().find(|adapter| adapter.kind == kind).unwrap().open)(spec);
    let snapshot = source.read(crate::os::wall());
    assert_eq!(snapshot.sources.len(), 1);
    snapshot.sessions.iter().take(5).for_each(|row| drop(source.detail(&row.name)));
    std::fs::write(&file, original).unwrap();
}

/// What Linux says of processes and sockets.
#[cfg(target_os = "linux")]
pub fn procfs(bytes: &[u8]) {
    crate::os::parse_as_each_kernel_format(bytes);
}
