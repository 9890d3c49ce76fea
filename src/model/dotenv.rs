//! Parses the dotenv format. An error gives the line number but never the text, which may hold a secret.

use super::{Error, Result};

/// Each variable with its value. After an error, parsing continues on the next line.
pub(crate) fn entries(file: &str) -> impl Iterator<Item = Result<(String, String)>> {
    let mut rest = file;
    let mut line = 1;
    let mut counted = 0;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        while rest.starts_with('#') {
            rest = first_line(rest).1.trim_start();
        }
        let start = file.len() - rest.len();
        line += file[std::mem::replace(&mut counted, start)..start].matches('\n').count();
        let (parsed, after) = match entry(rest) {
            _ if rest.is_empty() => return None,
            Ok((_, value, after)) if value.contains('\0') => (Err("has a NUL byte"), after),
            Ok((key, value, after)) => (Ok((key.to_owned(), value)), after),
            Err(why) => (Err(why), first_line(rest).1),
        };
        rest = after;
        Some(parsed.map_err(|why| Error::invalid(format!("line {line} {why}"))))
    })
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The key, the value, and the text after them.
fn entry(text: &str) -> Result<(&str, String, &str), &'static str> {
    let (name, _) = first_line(text).0.split_once('=').ok_or("is not NAME=value")?;
    let key = name.strip_prefix("export").filter(|key| key.starts_with([' ', '\t'])).unwrap_or(name).trim();
    let is_name_char = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-');
    if key.is_empty() || key.starts_with(|c: char| c.is_ascii_digit()) || !key.chars().all(is_name_char) {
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

    fn parse(file: &str) -> Result<Vec<(String, String)>> {
        entries(file).collect()
    }

    #[test]
    fn the_lines_after_a_mistake_still_read() {
        let read: Vec<_> = entries("what\nA=1 # note").flatten().collect();
        assert_eq!(read, [("A".to_owned(), "1".to_owned())]);
    }

    #[test]
    fn the_usual_forms_read() {
        let file = "# keys\n\nA=1\nexport B = two words # why\nC='$x \\n # y'\n\
                    D=\"a\\n\\\"b\\\"\nc\" # z\nE=\nF=a#b=c\nexported=1";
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
        for line in ["s3cret", "s3cret key=1", "=s3cret", "K=\"s3cret", "K='a' s3cret", "K=s3cret\0"] {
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
