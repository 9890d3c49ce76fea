//! One line of a program's output, with its colours kept and every other control sequence dropped.

use std::ops::Range;

use ansi_to_tui::IntoText;
use ratatui::style::{Color, Modifier, Style};

use crate::model::text;

/// Caps the bytes of colour sequences carried between lines, for output that never resets its colours.
const MAX_CARRIED: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Styled {
    /// Sanitized: it has no control characters.
    pub text: String,
    pub styles: Vec<(Range<usize>, Style)>,
}

impl Styled {
    pub fn plain(text: &str, style: Style) -> Self {
        let text = text::sanitize(text).into_owned();
        Self { styles: vec![(0..text.len(), style)], text }
    }

    /// `carried` holds the colour sequences that earlier lines left in force, and is brought up to date.
    pub fn parse(raw: &str, carried: &mut String) -> Self {
        let scrubbed = scrub(raw, carried);
        if !scrubbed.contains('\x1b') {
            return Self::plain(&scrubbed, Style::new());
        }
        let Ok(parsed) = scrubbed.to_text() else { return Self::plain(&scrubbed, Style::new()) };
        let mut line = Self::default();
        for span in parsed.lines.iter().flat_map(|line| &line.spans) {
            let start = line.text.len();
            line.text += &text::sanitize(&span.content);
            line.styles.push((start..line.text.len(), visible_style(span.style)));
        }
        line
    }
}

/// Maps reset colours to the theme's own, and removes the hidden and blink attributes.
fn visible_style(style: Style) -> Style {
    let chosen = |colour: Option<Color>| colour.filter(|&colour| colour != Color::Reset);
    let add_modifier = style.add_modifier - Modifier::HIDDEN - Modifier::SLOW_BLINK - Modifier::RAPID_BLINK;
    Style { fg: chosen(style.fg), bg: chosen(style.bg), add_modifier, ..Style::new() }
}

/// Keeps only text and colour sequences. A carriage return restarts the line, as a progress bar expects.
fn scrub(raw: &str, carried: &mut String) -> String {
    let mut output = carried.clone();
    let mut chars = raw.trim_end_matches('\r').chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\r' => output.clone_from(carried),
            '\t' => output += "    ",
            '\x07' | '\x08' => {}
            '\x1b' => match chars.next() {
                Some('[') => {
                    let parameters: String =
                        std::iter::from_fn(|| chars.next_if(|c| (' '..='?').contains(c))).collect();
                    if chars.next() == Some('m') && parameters.chars().all(|c| c.is_ascii_digit() || c == ';') {
                        let sequence = format!("\x1b[{parameters}m");
                        output += &sequence;
                        if parameters.trim_matches('0').is_empty() {
                            carried.clear();
                        } else if carried.len() > MAX_CARRIED {
                            *carried = sequence;
                        } else {
                            *carried += &sequence;
                        }
                    }
                }
                // A control string, such as a title or clipboard content, ends at BEL or at the string terminator.
                Some(']' | 'P' | 'X' | '^' | '_') => {
                    let end = chars.find(|c| matches!(c, '\x07' | '\x1b'));
                    chars.next_if(|&c| end == Some('\x1b') && c == '\\');
                }
                Some(' '..='/') => drop(chars.next()),
                _ => {}
            },
            _ => output.push(c),
        }
    }
    output
}
