//! Limits on how much a config may grow in memory. Its size in bytes does not bound that: the parser needs about 70
//! bytes for each token and 1 KiB for each table, and every entry gets its own copy of the defaults.

use serde::Serialize;
use toml_parser::lexer::TokenKind;

use super::table::ConfigError;
use crate::model::Launch;

const MAX_TOKENS: usize = 2_000_000;
const MAX_TABLES: usize = 100_000;
const MAX_EXPANDED_BYTES: usize = 128 << 20;
/// Below that, a file may grow to this size and `EXPANSION` times its own. The shortest entries grow about 25 times.
const ALWAYS_ALLOWED_BYTES: usize = 16 << 20;
const EXPANSION: usize = 32;
/// What a variable takes in memory besides its text.
const VARIABLE_BYTES: usize = 100;

/// Counts before anything is built.
pub(super) fn check_structure(text: &str) -> Result<(), ConfigError> {
    let mut tables = 0;
    let mut is_line_start = true;
    for (tokens, token) in toml_parser::Source::new(text).lex().enumerate() {
        let kind = token.kind();
        let is_header = is_line_start && kind == TokenKind::LeftSquareBracket;
        tables += usize::from(is_header || matches!(kind, TokenKind::LeftCurlyBracket | TokenKind::Dot));
        is_line_start = kind == TokenKind::Newline || (is_line_start && kind == TokenKind::Whitespace);
        let excess = match (tokens > MAX_TOKENS, tables > MAX_TABLES) {
            (true, _) => format!("{MAX_TOKENS} keys, values, spaces and signs"),
            (_, true) => format!("{MAX_TABLES} tables and entries"),
            _ => continue,
        };
        return Err(ConfigError { at: token.span().start(), message: format!("the file has more than {excess}") });
    }
    Ok(())
}

/// The size of the entries that were read so far, with their defaults filled in.
pub(super) struct ExpandedSize {
    bytes: usize,
    limit: usize,
}

impl ExpandedSize {
    pub fn of(text: &str) -> Self {
        Self { bytes: 0, limit: MAX_EXPANDED_BYTES.min(ALWAYS_ALLOWED_BYTES + text.len() * EXPANSION) }
    }

    pub fn add(&mut self, entry: &impl Serialize, launch: Option<&Launch>) {
        self.bytes += serde_json::to_vec(entry).map_or(0, |json| json.len());
        self.bytes += launch.map_or(0, |launch| launch.env.len() * VARIABLE_BYTES);
    }

    pub fn check(&self) -> Result<(), String> {
        if self.bytes <= self.limit {
            return Ok(());
        }
        let limit = self.limit >> 20;
        Err(format!("with [defaults] copied into each, its entries take more than {limit} MiB; use an env_file"))
    }
}
