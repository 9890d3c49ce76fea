//! Reads a dotenv file. An error names the line, and never quotes it: it may hold a key.

use std::path::Path;

use crate::model::{Error, Result, text};

const MAX_BYTES: u64 = 1 << 20;

pub(super) fn read(path: &Path) -> Result<Vec<(String, String)>> {
    let parsed = read_bytes(path).and_then(|bytes| parse(&text::decode(&bytes)?));
    parsed.map_err(|cause| Error::invalid(format!("can't read the env file {path:?}: {cause}")))
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    // Opening a pipe could wait for ever.
    if !path.metadata().map_err(Error::invalid)?.is_file() {
        return Err(Error::invalid("it is not a regular file"));
    }
    let read = std::fs::File::open(path).and_then(|file| text::read_at_most(file, MAX_BYTES));
    read.map_err(Error::invalid)?.ok_or_else(|| Error::invalid("it is over 1 MiB"))
}

fn parse(file: &str) -> Result<Vec<(String, String)>> {
    let mut rest = file.trim_start();
    let mut entries = Vec::new();
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = first_line(rest).1;
        } else {
            let line = || file[..file.len() - rest.len()].matches('\n').count() + 1;
            let (key, value, after) = entry(rest).map_err(|why| Error::invalid(format!("line {} {why}", line())))?;
            entries.push((key.to_owned(), value));
            rest = after;
        }
        rest = rest.trim_start();
    }
    Ok(entries)
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The key, the value, and the text after them.
fn entry(text: &str) -> Result<(&str, String, &str), &'static str> {
    let (name, _) = first_line(text).0.split_once('=').ok_or("is not NAME=value")?;
    let key = name.strip_prefix("export").filter(|key| key.starts_with([' ', '\t'])).unwrap_or(name).trim();
    let fits_a_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-');
    if key.is_empty() || key.starts_with(|c: char| c.is_ascii_digit()) || !key.chars().all(fits_a_name) {
        return Err("has no valid name before its =");
    }
    let value = &text[name.len() + 1..];
    let Some(quote) = value.trim_start_matches([' ', '\t']).chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        let (line, after) = first_line(value);
        let comment = [" #", "\t#"].iter().filter_map(|start| line.find(start)).min();
        return Ok((key, line[..comment.unwrap_or(line.len())].trim().to_owned(), after));
    };
    let (value, after) = quoted(&value.trim_start()[1..], quote).ok_or("opens a quote that is never closed")?;
    match first_line(after) {
        (extra, after) if extra.trim().is_empty() || extra.trim().starts_with('#') => Ok((key, value, after)),
        _ => Err("has text after its closing quote"),
    }
}

/// The value up to the closing quote, which may be lines away, and the text after it.
fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let mut chars = text.chars();
    let mut value = String::new();
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, chars.as_str())),
            '\\' if quote == '"' => match chars.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                c @ ('"' | '\\' | '$' | '`') => value.push(c),
                c => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_forms_read() {
        let file = "# keys\n\nA=1\nexport B = two words # why\nC='$x \\n # y'\nD=\"a\\n\\\"b\\\"\nc\" # z\nE=\nF=a#b=c\nexported=1";
        let expected = [
            ("A", "1"),
            ("B", "two words"),
            ("C", "$x \\n # y"),
            ("D", "a\n\"b\"\nc"),
            ("E", ""),
            ("F", "a#b=c"),
            ("exported", "1"),
        ];
        assert_eq!(parse(file).unwrap(), expected.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }

    #[test]
    fn a_mistake_names_its_line_and_shows_none_of_it() {
        for line in ["s3cret", "s3cret key=1", "=s3cret", "K=\"s3cret", "K='a' s3cret"] {
            let message = parse(&format!("A='1\n2'\n{line}\nB=2\n")).unwrap_err().message;
            assert!(message.starts_with("line 3 ") && !message.contains("s3cret"), "{message}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_text_makes_it_panic(file in "([A=\"'\\\\# \t\n日\u{a0}]|export ){0,30}") {
            let _ = parse(&file);
        }
    }
}
