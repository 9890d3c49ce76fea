//! Key maps, themes, and the manual's table of keys.

use ratatui::style::Color;

use super::*;
use crate::ui::console::commands::entries;
use crate::ui::console::keymap::Keymap;

fn keys(patch: &[(&str, &str)]) -> BTreeMap<String, Vec<String>> {
    patch.iter().map(|(name, keys)| (name.to_string(), keys.split_whitespace().map(String::from).collect())).collect()
}

#[test]
fn the_manual_lists_the_keys_of_the_code() {
    let map = Keymap::new(&BTreeMap::new()).unwrap();
    let mut table = "| Key | Action | Does |\n|---|---|---|\n".to_owned();
    for entry in entries() {
        let keys: Vec<_> = map.keys(entry.command).collect();
        assert_eq!(keys.join(" "), entry.keys, "{} shares a key", entry.name);
        let keys: Vec<_> = keys.iter().map(|key| format!("`{key}`")).collect();
        table += &format!("| {} | `{}` | {} |\n", keys.join(" "), entry.name, entry.about);
    }
    assert!(include_str!("../../../../docs/console.md").contains(&format!("{table}\n")), "it should hold:\n{table}");
}

#[test]
fn a_remapped_key_drives_dispatch_and_hints() {
    let mut console =
        Console::with(Options { keys: keys(&[("terminate", "k ctrl-k"), ("confirm", "k")]), ..options() });
    assert_eq!(console.shows("k terminate").press("xy").acted(), []);
    assert_eq!(console.press("kk").acted().len(), 1);
}

#[test]
fn a_mistake_in_the_key_map_is_named() {
    for (patch, cause) in [
        (&[("terminat", "d")][..], "did you mean \"terminate\"?"),
        (&[("open", "entr")], "did you mean \"enter\"?"),
        (&[("open", "o"), ("log", "o")], "both log and open"),
        (&[("open", "q")], "quit is left with no key"),
        (&[("terminate", "Ctrl+C")], "always quits"),
    ] {
        let message = check(&Options { keys: keys(patch), ..options() }).unwrap_err().message;
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn themes_come_by_name_or_from_a_file() {
    let mut console = Console::new();
    console.press("T").shows("theme light").press("T").shows("theme colour-blind").press("T").shows("theme dark");
    assert!(Theme::choose(Some("ligt")).unwrap_err().message.contains("did you mean \"light\"?"));
    let path = console.folder.path().join("mine.toml");
    let from_file = |text: &str| std::fs::write(&path, text).map(|()| Theme::choose(path.to_str())).unwrap();
    let theme = from_file("\u{feff}base = 'light'\r\nbad = 'bold #ff0000 on blue'\r\n").unwrap();
    assert_eq!((theme.bad.fg, theme.bad.bg), (Some(Color::Rgb(255, 0, 0)), Some(Color::Blue)));
    assert_eq!(theme.text, Theme::choose(Some("light")).unwrap().text);
    for (file, cause) in [("god = 'red'", "\"good\"?"), ("bad = 'rouge'", "not a colour"), ("\nbad = 9", "line 2")] {
        assert!(from_file(file).unwrap_err().message.contains(cause), "{file}");
    }
}
