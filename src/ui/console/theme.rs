//! Styles by role, from a built-in theme or a file.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use ratatui::style::{Color, Modifier, Style};

use super::unknown_word;
use crate::model::{Error, Result, text};
use crate::os;

const MAX_BYTES: u64 = 1 << 20;
const BUILT_IN: [(&str, &str); 3] = [
    ("dark", include_str!("../../../assets/themes/dark.toml")),
    ("light", include_str!("../../../assets/themes/light.toml")),
    ("colour-blind", include_str!("../../../assets/themes/colour-blind.toml")),
];
const MODIFIERS: [(&str, Modifier); 5] = [
    ("bold", Modifier::BOLD),
    ("dim", Modifier::DIM),
    ("italic", Modifier::ITALIC),
    ("underline", Modifier::UNDERLINED),
    ("reverse", Modifier::REVERSED),
];

#[derive(Debug, Clone, Default)]
pub(super) struct Theme {
    pub name: String,
    /// If false, the colours in a run's output are dropped too.
    pub coloured: bool,
    pub text: Style,
    pub dim: Style,
    pub border: Style,
    pub accent: Style,
    pub brand: Style,
    pub selected: Style,
    pub good: Style,
    pub warn: Style,
    pub bad: Style,
}

impl Theme {
    /// A theme that the user names outranks `NO_COLOR`, as that convention asks.
    pub fn choose(wanted: Option<&str>) -> Result<Self> {
        match wanted {
            None if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) => Ok(Self::colourless()),
            None => Self::built_in("dark"),
            Some(path) if path.contains(std::path::is_separator) || path.ends_with(".toml") => {
                Self::read(Path::new(path)).map_err(|cause| Error::invalid(format!("in the theme {path}: {cause}")))
            }
            Some(name) => Self::built_in(name),
        }
    }

    pub fn colourless() -> Self {
        let bold = Style::new().bold();
        let dim = Style::new().dim();
        let reversed = Style::new().reversed();
        Self { dim, border: dim, accent: bold, brand: reversed, selected: reversed, bad: bold, ..Self::default() }
    }

    /// The built-in theme after this one.
    pub fn next(&self) -> Result<Self> {
        let after = BUILT_IN.iter().position(|(name, _)| *name == self.name).map_or(0, |at| at + 1);
        Self::built_in(BUILT_IN[after % BUILT_IN.len()].0)
    }

    fn built_in(wanted: &str) -> Result<Self> {
        let spelled = wanted.to_lowercase().replace("color", "colour").replace("colourblind", "colour-blind");
        let found = BUILT_IN.iter().find(|(name, _)| *name == spelled);
        let (name, file) = found.ok_or_else(|| unknown_word("theme", wanted, BUILT_IN.map(|(name, _)| name)))?;
        Self { name: (*name).to_owned(), coloured: true, ..Self::default() }.patched(roles(file)?)
    }

    /// A file changes the roles that it names, over the theme that its `base` names.
    fn read(path: &Path) -> Result<Self> {
        let read = File::open(path).and_then(|file| os::read_at_most(file, MAX_BYTES));
        let bytes = read.map_err(Error::invalid)?.ok_or_else(|| Error::too_large("it is over the limit of 1 MiB"))?;
        let mut roles = roles(&text::decode(&bytes)?)?;
        Self::built_in(roles.remove("base").as_deref().unwrap_or("dark"))?.patched(roles)
    }

    fn patched(mut self, roles: BTreeMap<String, String>) -> Result<Self> {
        let mut styles = [
            ("text", &mut self.text),
            ("dim", &mut self.dim),
            ("border", &mut self.border),
            ("accent", &mut self.accent),
            ("brand", &mut self.brand),
            ("selected", &mut self.selected),
            ("good", &mut self.good),
            ("warn", &mut self.warn),
            ("bad", &mut self.bad),
        ];
        for (role, words) in roles {
            match styles.iter_mut().find(|(name, _)| *name == role) {
                Some((_, style)) => **style = parse_style(&words)?,
                None => return Err(unknown_word("role", &role, styles.iter().map(|(name, _)| *name))),
            }
        }
        Ok(self)
    }
}

fn roles(file: &str) -> Result<BTreeMap<String, String>> {
    toml::from_str(file).map_err(|cause| {
        let line = file.bytes().take(cause.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count();
        Error::invalid(format!("line {}: {}", line + 1, cause.message()))
    })
}

/// Reads `bold red on #202020`.
fn parse_style(text: &str) -> Result<Style> {
    let colour = |word: &str| {
        word.parse::<Color>()
            .map_err(|_| Error::invalid(format!("{word:?} is not a colour; write a name, 0 to 255, or #rrggbb")))
    };
    let mut style = Style::new();
    let mut words = text.split_whitespace();
    while let Some(word) = words.next() {
        style = match MODIFIERS.iter().find(|(name, _)| *name == word) {
            Some((_, modifier)) => style.add_modifier(*modifier),
            None if word == "on" => style.bg(colour(words.next().unwrap_or_default())?),
            None => style.fg(colour(word)?),
        };
    }
    Ok(style)
}
