//! Reads command lines: which run an agent, and on which a healthy one prints nothing until its end.

const SHELLS: [&str; 7] = ["sh", "bash", "zsh", "dash", "ash", "ksh", "fish"];
/// Programs whose arguments are only text.
const PRINTERS: [&str; 2] = ["echo", "printf"];
/// How many shells within shells are looked into.
const DEEPEST_SCRIPT: usize = 4;

/// Whether a process with these arguments is an agent CLI, run directly or by an interpreter.
pub(crate) fn is_agent(argv: &[String]) -> bool {
    argv.iter()
        .take(2)
        .any(|word| matches!(program(word), "claude" | "codex" | "codex.js" | "gemini" | "gemini.js" | "opencode"))
}

/// Says, for `--max-cost`, that the command's agent CLI reports its cost late or never.
pub(crate) fn cost_warning(command: &[String]) -> Option<String> {
    command.iter().flat_map(|word| word.split_whitespace()).find_map(|word| match program(word) {
        "claude" => Some(
            "claude reports its cost only when a turn ends, so --max-cost can't stop a turn; add --max-tokens"
                .to_owned(),
        ),
        name @ ("codex" | "gemini") => {
            Some(format!("{name} reports no cost, so --max-cost does not limit it; use --max-tokens"))
        }
        _ => None,
    })
}

/// Whether an agent with these arguments waits for another message after each result.
pub(crate) fn converses(argv: &[String]) -> bool {
    argv.iter().any(|word| word == "--input-format=stream-json")
        || argv.windows(2).any(|pair| pair == ["--input-format", "stream-json"])
}

/// Says why the command will look silent while it works, and what to write instead.
pub(crate) fn silence_warning(command: &[String]) -> Option<String> {
    let format = silent_format(command, DEEPEST_SCRIPT)?;
    Some(format!(
        "claude -p prints nothing until it ends with {format} output, so a long run looks silent and can be ended; \
         use --output-format stream-json --verbose"
    ))
}

fn silent_format(words: &[String], depth: usize) -> Option<&'static str> {
    if PRINTERS.contains(&program(words.first()?)) {
        return None;
    }
    // It may come after a wrapper, such as `env`, `timeout` or `npx`.
    words.iter().enumerate().find_map(|(at, word)| match program(word) {
        "claude" | "claude-code" => claude_format(&words[at + 1..]),
        shell if SHELLS.contains(&shell) && depth > 0 => {
            let is_script_flag = |flag: &str| flag.starts_with('-') && !flag.starts_with("--") && flag.contains('c');
            let script = &words[at + 1..].windows(2).find(|pair| is_script_flag(&pair[0]))?[1];
            commands_of(script).into_iter().find_map(|command| silent_format(&shlex::split(command)?, depth - 1))
        }
        _ => None,
    })
}

/// Without its folder, or the version of a package.
fn program(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    name.split('@').next().unwrap_or(name)
}

fn claude_format(arguments: &[String]) -> Option<&'static str> {
    let flags: Vec<&str> = arguments.iter().map(String::as_str).take_while(|word| *word != "--").collect();
    flags.iter().find(|flag| matches!(**flag, "-p" | "--print"))?;
    let format = flags.iter().enumerate().rev().find_map(|(at, flag)| match *flag {
        "--output-format" => flags.get(at + 1).copied(),
        _ => flag.strip_prefix("--output-format="),
    });
    match format {
        Some("json") => Some("json"),
        Some("text") => Some("text"),
        Some(_) => None,
        // A variable may well hold the flag.
        None if flags.iter().any(|flag| matches!(*flag, "$@" | "$*")) => None,
        None => Some("text"),
    }
}

/// Cuts a script at the operators that are outside quotes.
fn commands_of(script: &str) -> Vec<&str> {
    let (mut quote, mut escaped) = (None, false);
    let is_operator = |c: char| {
        match (std::mem::take(&mut escaped), quote, c) {
            (true, ..) => {}
            (_, None | Some('"'), '\\') => escaped = true,
            (_, None, '\'' | '"') => quote = Some(c),
            (_, None, ';' | '|' | '&' | '(' | ')' | '`' | '\n') => return true,
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
        false
    };
    script.split(is_operator).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(command: &str) -> Option<String> {
        silence_warning(&shlex::split(command).unwrap())
    }

    #[test]
    fn formats_that_print_only_at_the_end_are_named() {
        for (command, format) in [
            ("claude -p hi", "text"),
            ("/opt/bin/claude --print hi --output-format json", "json"),
            ("timeout 1h npx @anthropic-ai/claude-code@latest -p hi --output-format=json", "json"),
            (r#"sh -c 'cd x&&claude -p "a; b" --output-format json | jq .'"#, "json"),
            (r#"bash -lc 'sh -c "out=\$(claude -p hi)"'"#, "text"),
            ("sh -c 'claude -p a --output-format stream-json --verbose; claude -p b'", "text"),
        ] {
            assert!(warning(command).is_some_and(|it| it.contains(&format!("with {format} output"))), "{command}");
        }
    }

    #[test]
    fn streams_and_other_programs_pass() {
        for command in [
            "",
            "claude -p hi --output-format stream-json --verbose",
            r#"sh -c 'claude -p "a | b" --output-format=stream-json --verbose'"#,
            "sh -c 'claude --version; mkdir -p out'",
            "sh -c 'echo claude -p'",
            r#"sh -c 'claude -p "unclosed'"#,
            "codex exec --json hi",
            "aws s3 ls -p --output-format json",
        ] {
            assert_eq!(warning(command), None, "{command}");
        }
    }
}
