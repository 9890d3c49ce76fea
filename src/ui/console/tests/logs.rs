//! The log view.

use ratatui::style::Color;

use super::*;
use crate::ui::console::log::Styled;

impl Console {
    fn print(&mut self, text: &str) -> &mut Self {
        let mut output = self.provider.output.lock().unwrap();
        output.0 = "r812".into();
        output.1 += text;
        drop(output);
        self.answer()
    }
}

fn numbered(lines: std::ops::Range<u32>) -> String {
    lines.map(|line| format!("line {line}.\n")).collect()
}

#[test]
fn the_log_follows_until_the_reader_scrolls_back() {
    let mut console = Console::new();
    console.print(&numbered(0..100)).press("l").shows("line 99.").shows("following");
    console.print("half").shows("half").print(" done\n").shows("half done").hides("half\n");
    console.press("g").print("later\n").shows("line 0.").hides("later");
    console.press("G").print("latest\n").shows("latest");
}

#[test]
fn a_search_starts_at_the_latest_match_and_wraps_around() {
    let mut console = Console::new();
    console.print(&format!("first Needle\n{}second needle\n{}", numbered(0..60), numbered(0..60)));
    console.press("l/NEEDLE\n").shows("second needle").press("n").shows("first Needle").press("N").shows("second");
    console.press("/thread\n").shows("no match for thread");
}

#[test]
fn long_lines_wrap_or_not() {
    let mut console = Console::new();
    console.print(&format!("{} tail\n", "日".repeat(50))).press("l").shows("tail").press("w").hides("tail");
}

#[test]
fn the_log_continues_with_the_next_run() {
    let mut console = Console::new();
    console.print("old\n").press("l");
    *console.provider.output.lock().unwrap() = ("r900".into(), "new\n".into(), false);
    let mut row = session("feed-sync");
    row.run.as_mut().unwrap().id = "r900".into();
    console.change(Change::Session(row)).answer().shows(" old\n ── run r900 ──\n new\n");
}

#[test]
fn another_systems_tail_is_read_once_and_its_live_run_is_not_called_ended() {
    let mut console = Console::new();
    *console.provider.output.lock().unwrap() = (String::new(), "thinking\n".into(), true);
    console.press("/agent\nl").shows("thinking").shows("agent:main:ops · its last lines").hides("ended");
    assert!(console.app.outbox.calls.is_empty());
}

#[test]
fn the_oldest_lines_are_dropped() {
    Console::new().print(&numbered(0..23_000)).press("lg").shows("line 3000.").hides("line 2999.");
}

#[test]
fn an_agents_json_stream_is_shown_as_text() {
    let line =
        json!({"type": "assistant", "session_id": "s", "message": {"content": [{"type": "text", "text": "On it"}]}});
    Console::new().print(&format!("{line}\n")).press("l").shows("On it").hides("{");
}

#[test]
fn colours_stay_and_other_sequences_go() {
    let mut carried = String::new();
    let line = Styled::parse("10%\r\x1b[2J\x1b]52;c;aGk=\x07a\x1b]0;t\x1b\\\x1b(B\x1b[31mb\u{9b}\r", &mut carried);
    assert_eq!(line.text, "ab\u{fffd}");
    assert_eq!(line.styles.last().unwrap().1.fg, Some(Color::Red));
    let line = Styled::parse("c\x1b[md\x1b[38;999999m\x1b[8me\x1b[", &mut carried);
    let styles: Vec<_> = line.styles.iter().map(|(_, style)| (style.fg, style.add_modifier.is_empty())).collect();
    assert_eq!((line.text.as_str(), &styles[..2]), ("cde", &[(Some(Color::Red), true), (None, true)][..]));
    assert!(styles.iter().all(|(_, is_plain)| *is_plain));
}
