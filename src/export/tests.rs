//! Exports of one made-up incident, which the console's tests show too.

use serde_json::{Value, json};

use super::*;

pub(crate) fn incident() -> Snapshot {
    serde_json::from_str(include_str!("../../tests/fixtures/incident.json")).unwrap()
}

fn named(name: &str) -> Snapshot {
    let mut snapshot = incident();
    snapshot.sessions[0].name = name.to_owned();
    snapshot
}

fn opened(bytes: impl AsRef<[u8]>) -> crate::model::Result<Snapshot> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    open(file.path())
}

#[test]
fn the_chain_runs_from_the_reminder_through_the_run_to_the_lock() {
    let all = incident();
    let reminders: Vec<_> = all.reminders.iter().collect();
    let locks: Vec<_> = all.locks.iter().collect();
    let chain_of = |name| chain(all.sessions.iter().find(|row| row.name == name).unwrap(), &reminders, &locks);
    assert_eq!(
        chain_of("feed-sync").unwrap(),
        "reminder feed-sync skipped 49 in a row ← behind run r812, silent 21m ← holding feed.db, 4m past maxHold, 1 waiting"
    );
    assert_eq!(chain_of("weekly-digest"), None);
}

#[test]
fn the_report_and_the_sheet_hold_every_row() {
    insta::assert_snapshot!("report", render(&incident(), Format::Md));
    insta::assert_snapshot!("sheet", render(&incident(), Format::Csv));
}

#[test]
fn no_cell_becomes_a_formula() {
    for (name, cell) in
        [("=1+1", "'=1+1"), ("\t@A1", "' @A1"), ("-2", "'-2"), ("a;+b", "a;'+b"), ("a,\"b\"", "a,\"b\"")]
    {
        let sheet = render(&named(name), Format::Csv);
        let first = csv::Reader::from_reader(sheet.as_bytes()).records().next().unwrap().unwrap();
        assert_eq!(&first[2], cell);
    }
}

#[test]
fn no_name_becomes_markup() {
    let report = render(&named("<b>|[x](http://h) *a* _b_ c_d `e` www.f\n# g"), Format::Md);
    let escaped = r"&lt;b&gt;\|\[x\](http\://h) \*a\* \_b\_ c_d \`e\` www\.f \# g";
    assert!(report.contains(&format!("| stuck | {escaped} | local |")), "{report}");
}

#[test]
fn no_format_holds_a_control_character_and_json_loses_nothing() {
    let name = "a\x1b[2J\u{9b}\u{7f}\u{202e}\r";
    for format in [Format::Json, Format::Csv, Format::Md] {
        assert!(!render(&named(name), format).chars().any(|c| c != '\n' && text::is_terminal_control(c)), "{format:?}");
    }
    assert!(opened(render(&named(name), Format::Json)).unwrap().sessions.iter().any(|row| row.name == name));
}

#[test]
fn a_saved_snapshot_opens_the_same_and_leaves_no_temp_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.json");
    std::fs::write(&path, "older").unwrap();
    let mut snapshot = incident();
    snapshot.sort_and_count();
    save(&snapshot, Format::Json, &path).unwrap();
    assert_eq!(open(&path).unwrap(), snapshot);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    let nowhere = save(&snapshot, Format::Json, &folder.path().join("gone/out.json")).unwrap_err();
    assert!(nowhere.message.contains("there is no folder"), "{nowhere}");
}

#[test]
fn a_file_from_windows_or_a_later_version_opens() {
    let mut later: Value = serde_json::to_value(incident()).unwrap();
    later["weather"] = json!({"wind": 3});
    later["sessions"][0]["reason"] = json!("haunted");
    later["sessions"][0]["run"]["gpu"] = json!(2);
    let windows = format!("\u{feff}{later:#}\n").replace('\n', "\r\n");
    let bytes: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(opened(bytes).unwrap().sessions.len(), incident().sessions.len());
}

#[test]
fn any_other_file_is_refused_with_its_cause() {
    let whole = render(&incident(), Format::Json);
    for (file, cause) in [
        (" \n", "it is empty"),
        (&render(&incident(), Format::Csv), "a CSV export"),
        (&render(&incident(), Format::Md), "a Markdown report"),
        (&whole[..300], "cut short"),
        (&whole.repeat(2), "trailing characters"),
        ("[1]", "JSON, but not a snapshot"),
        (r#"{"name": "x"}"#, "no \"schema\""),
        (r#"{"schema": 7}"#, "schema 7"),
        (&whole.replace("\"pid\": 4242", "\"pid\": \"x\""), "expected u32 at line"),
        ("hello", "not JSON"),
    ] {
        let message = opened(file).unwrap_err().message;
        assert!(message.contains(cause), "{cause}: {message}");
    }
    let folder = tempfile::tempdir().unwrap();
    let huge = folder.path().join("huge.json");
    std::fs::File::create(&huge).unwrap().set_len(1 << 30).unwrap();
    for (path, cause) in
        [(folder.path(), "a folder"), (&huge, "too large"), (&huge.with_extension("x"), "no such file")]
    {
        assert!(open(path).unwrap_err().message.contains(cause), "{cause}");
    }
}
