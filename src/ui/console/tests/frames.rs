//! Whole frames, at both usual sizes, and what must hold at any size.

use ratatui::style::Color;

use super::*;

const SCREENS: [(&str, &str); 13] = [
    ("sessions", "1"),
    ("reminders", "2"),
    ("locks", "3"),
    ("watchers", "4"),
    ("events", "5"),
    ("sources", "6"),
    ("page", "\n"),
    ("terminate", "x"),
    ("unlock", "u"),
    ("marks", "*x"),
    ("limit", "Lstall"),
    ("palette", ":ex"),
    ("help", "?"),
];

#[test]
fn every_screen() {
    for (name, keys) in SCREENS {
        let mut console = Console::new();
        insta::assert_snapshot!(format!("{name}_80x24"), console.press(keys).screen());
        console.size = (160, 45);
        insta::assert_snapshot!(format!("{name}_160x45"), console.screen());
    }
}

#[test]
fn an_empty_console_says_how_to_get_a_first_row() {
    let mut console =
        Console::unloaded(Options { notices: vec!["config.toml line 3: unknown key".into()], ..options() });
    console.shows("Reading").load(Snapshot::new("ops-1".into(), Timestamp::default()));
    insta::assert_snapshot!("empty_80x24", console.screen());
}

#[test]
fn ascii_mode_has_a_stand_in_for_every_glyph() {
    for (_, keys) in SCREENS {
        let mut console = Console::with(Options { ascii: true, ..options() });
        let screen = console.press(keys).screen();
        console.app.options.ascii = false;
        let unknown = console.screen().matches(['?', '日', '报']).count();
        assert!(screen.is_ascii() && screen.matches('?').count() == unknown, "{screen}");
    }
}

#[test]
fn without_colour_nothing_has_one_not_even_a_runs_output() {
    let mut console = Console::new();
    assert!(console.answer().buffer().content.iter().any(|cell| cell.fg == Color::Red));
    console.app.theme = Theme::colourless();
    assert!(console.buffer().content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
}

#[test]
fn hostile_text_and_huge_numbers_draw_at_any_size() {
    let hostile = "\\u001b[2J\\u202e\\r\\n日👩‍💻é".repeat(9);
    let file = serde_json::to_string(&incident()).unwrap().replace("feed", &hostile).replace("ops-1", &hostile);
    let file = ["1260000", "1020000", ":49"].into_iter().fold(file, |file, number| {
        file.replace(number, &format!("{}{}", number.trim_matches(char::is_numeric), u64::MAX))
    });
    let snapshot: Snapshot = serde_json::from_str(&file).unwrap();
    for (_, keys) in SCREENS {
        let mut console = Console::unloaded(Options { host: snapshot.host.clone(), ..options() });
        console.load(snapshot.clone()).press(keys);
        for size in [(0, 0), (1, 1), (39, 12), (40, 12), (41, 13), (57, 15), (79, 20), (111, 30)] {
            console.size = size;
            assert!(!console.buffer().content.iter().any(|cell| cell.symbol().contains(text::is_terminal_control)));
        }
        assert!(!console.app.title().contains(text::is_terminal_control));
    }
}
