//! Which key does what: the defaults of the command table, patched by the user.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::commands::{Command, entries};
use super::unknown_word;
use crate::model::{Error, Result};

const NAMED: [(&str, KeyCode); 16] = [
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("space", KeyCode::Char(' ')),
    ("tab", KeyCode::Tab),
    ("shift-tab", KeyCode::BackTab),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("insert", KeyCode::Insert),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pgup", KeyCode::PageUp),
    ("pgdn", KeyCode::PageDown),
];
const MODIFIERS: [(&str, KeyModifiers); 2] = [("ctrl-", KeyModifiers::CONTROL), ("alt-", KeyModifiers::ALT)];

/// A key with its modifiers. Shift is part of the character.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Chord(KeyCode, KeyModifiers);

impl Chord {
    /// Always quits, whatever the key map says.
    pub const INTERRUPT: Self = Self(KeyCode::Char('c'), KeyModifiers::CONTROL);
}

impl From<KeyEvent> for Chord {
    fn from(key: KeyEvent) -> Self {
        Self(key.code, key.modifiers - KeyModifiers::SHIFT)
    }
}

impl FromStr for Chord {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        let mut rest = text;
        let mut modifiers = KeyModifiers::NONE;
        for (prefix, modifier) in MODIFIERS {
            if rest.get(..prefix.len()).is_some_and(|start| start.replace('+', "-").eq_ignore_ascii_case(prefix)) {
                rest = &rest[prefix.len()..];
                modifiers |= modifier;
            }
        }
        let word = rest.to_lowercase();
        let code = match (rest.parse::<char>(), word.strip_prefix('f').map(str::parse)) {
            (Ok(c), _) if modifiers.contains(KeyModifiers::CONTROL) => Some(KeyCode::Char(c.to_ascii_lowercase())),
            (Ok(c), _) if !c.is_control() => Some(KeyCode::Char(c)),
            (_, Some(Ok(number @ 1..=12))) => Some(KeyCode::F(number)),
            _ => NAMED.iter().find(|(name, _)| *name == word).map(|(_, code)| *code),
        };
        let names = NAMED.iter().map(|(name, _)| *name).chain(["f1", "ctrl-x", "alt-x"]);
        code.map(|code| Self(code, modifiers)).ok_or_else(|| unknown_word("key", text, names))
    }
}

impl fmt::Display for Chord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        MODIFIERS.iter().filter(|(_, held)| self.1.contains(*held)).try_for_each(|(prefix, _)| f.write_str(prefix))?;
        match (NAMED.iter().find(|(_, code)| *code == self.0), self.0) {
            (Some((name, _)), _) => f.write_str(name),
            (None, KeyCode::F(number)) => write!(f, "f{number}"),
            (None, code) => code.fmt(f),
        }
    }
}

pub(super) struct Keymap(Vec<(Chord, Command)>);

impl Keymap {
    /// An action named in `patch` gets only the keys given there. Other actions lose those keys from their defaults.
    pub fn new(patch: &BTreeMap<String, Vec<String>>) -> Result<Self> {
        Self::build(patch).map_err(|cause| Error::invalid(format!("in the key map: {cause}")))
    }

    fn build(patch: &BTreeMap<String, Vec<String>>) -> Result<Self> {
        let mut map = Self(Vec::new());
        let mut patched = Vec::new();
        for (name, keys) in patch {
            let entry = entries().find(|entry| entry.name == name.replace('_', "-"));
            let command = entry.ok_or_else(|| unknown_word("action", name, entries().map(|entry| entry.name)))?.command;
            patched.push(command);
            for key in keys {
                let chord = key.parse()?;
                if chord == Chord::INTERRUPT && command != Command::Quit {
                    return Err(Error::invalid(format!("{chord} always quits, so it can't be the key of {name}")));
                }
                if let Some(other) = map.bind(chord, command).filter(|other| *other != command) {
                    return Err(Error::invalid(format!("{key:?} is the key of both {} and {name}", other.name())));
                }
            }
        }
        for entry in entries().filter(|entry| !patched.contains(&entry.command)) {
            for key in entry.keys.split_whitespace() {
                map.bind(key.parse()?, entry.command);
            }
        }
        match [Command::Choose(0), Command::Quit].into_iter().find(|needed| map.key(*needed).is_none()) {
            Some(needed) => Err(Error::invalid(format!("{} is left with no key", needed.name()))),
            None => Ok(map),
        }
    }

    /// Returns the command that has the key already, if one does.
    fn bind(&mut self, chord: Chord, command: Command) -> Option<Command> {
        let taken = self.command(chord, command.answers_preview());
        if taken.is_none() {
            self.0.push((chord, command));
        }
        taken
    }

    pub fn command(&self, pressed: Chord, in_preview: bool) -> Option<Command> {
        let found = self.0.iter().find(|(chord, command)| *chord == pressed && command.answers_preview() == in_preview);
        found.map(|(_, command)| *command)
    }

    pub fn keys(&self, wanted: Command) -> impl Iterator<Item = String> {
        self.0.iter().filter(move |(_, command)| *command == wanted).map(|(chord, _)| chord.to_string())
    }

    pub fn key(&self, wanted: Command) -> Option<String> {
        self.keys(wanted).next()
    }

    /// What to type for a command: its key, or else its name in the palette.
    pub fn key_hint(&self, command: Command) -> String {
        self.key(command).unwrap_or_else(|| format!(":{}", command.name()))
    }
}
