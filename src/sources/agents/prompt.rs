//! Reads what is typed at an agent's prompt from the text of its terminal.

const MARKERS: [char; 5] = ['❯', '›', '>', '*', '┃'];
const BORDERS: [char; 5] = ['─', '▄', '▀', '╭', '╰'];
/// Hints in an empty prompt that are told from typed text by their colour alone.
const HINTS: [&str; 2] = ["Type your message or @path/to/file", "Ask anything… \""];

/// `rows` are the cursor's row and the one on either side of it, with their colour codes. `None` unless they show a
/// prompt of one line, as they don't in a dialog, in an editor or with several lines typed.
pub(super) fn typed_text(rows: &str) -> Option<String> {
    let mut is_dim = false;
    let rows: Vec<Row> = rows.lines().map(|row| Row::parse(row, &mut is_dim)).collect();
    let [above, row, below] = &rows[..] else { return None };
    let is_border = |row: &Row| row.all.trim() == "┃" || row.all.trim_start().starts_with(BORDERS);
    let text = row.typed.trim_matches(|c: char| c.is_whitespace() || c == '│').strip_prefix(MARKERS)?.trim();
    let is_hint = HINTS.iter().any(|hint| text.starts_with(hint));
    (is_border(above) && is_border(below)).then(|| if is_hint { String::new() } else { text.to_owned() })
}

struct Row {
    all: String,
    /// Without a dim hint.
    typed: String,
}

impl Row {
    fn parse(coded: &str, is_dim: &mut bool) -> Self {
        let mut row = Self { all: String::new(), typed: String::new() };
        let mut is_reversed = false;
        let mut cursor_at = None;
        for (index, piece) in coded.split("\x1b[").enumerate() {
            let (codes, text) = if index == 0 {
                (None, piece)
            } else {
                piece.split_once('m').map_or((None, ""), |(codes, text)| (Some(codes), text))
            };
            // What follows 38, 48 or 58 is a colour's number.
            for code in codes
                .into_iter()
                .flat_map(|codes| codes.split(';'))
                .take_while(|code| !matches!(*code, "38" | "48" | "58"))
            {
                *is_dim = code == "2" || (*is_dim && !matches!(code, "" | "0" | "22"));
                is_reversed = code == "7" || (is_reversed && !matches!(code, "" | "0" | "27"));
            }
            row.all += text;
            if !*is_dim && !text.is_empty() {
                cursor_at = is_reversed.then_some(row.typed.len());
                row.typed += text;
            } else if let Some(at) = cursor_at.take_if(|_| !text.is_empty()) {
                // A drawn cursor covers the first letter of the hint.
                row.typed.truncate(at);
            }
        }
        row
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_is_not_typed_text_and_a_dialog_is_no_prompt() {
        for (rows, typed) in [
            ("\x1b[38;5;2m───\n\x1b[39m❯\u{a0}\x1b[7m \x1b[0m\n── a name ─", Some("")),
            ("───\n❯ \x1b[7mT\x1b[0;2mry this\x1b[0m\n───", Some("")),
            ("───\n\x1b[1m›\x1b[0m \x1b[2mAsk it\x1b[0m\n───", Some("")),
            ("\x1b[2m▄▄▄\n\x1b[0m > \x1b[7m \x1b[0m Type your message or @path/to/file\n▀▀▀", Some("")),
            ("  ┃\n  ┃  \n  ┃", Some("")),
            ("───\n❯ \x1b[7mx\x1b[0m\n───", Some("x")),
            ("───\n❯ \x1b[38;5;2mhalf a thought\n───", Some("half a thought")),
            ("───\n❯ \n  a second line", None),
            (" Proceed?\n ❯ 1. Yes\n   2. No", None),
            ("───\n! \n───", None),
            ("$ \n", None),
        ] {
            assert_eq!(typed_text(rows).as_deref(), typed, "{rows:?}");
        }
    }
}
