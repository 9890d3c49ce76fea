//! Random edits that damage a valid input.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// Byte sequences that often break parsers.
const SPLICES: &[&[u8]] = &[
    b"\0",
    b"\r",
    b"\n",
    b"\\",
    b"\"",
    b"'",
    b"%",
    b"=",
    b"{",
    b"[[[[[[[[",
    b"null",
    b"-1",
    b"1e999",
    b"0",
    b"*/0",
    b"18446744073709551615",
    b"9223372036854775807",
    b"\x1b[",
    b"\x1b]0;",
    b"\xff\xfe",
    b"\xef\xbb\xbf",
    b"\xe6\x97",
    "日报\u{202e}\u{301}".as_bytes(),
    b"\\ud800",
];

const EXTREME_NUMBERS: &[&str] =
    &["0", "-1", "4294967296", "9223372036854775807", "-9223372036854775808", "18446744073709551615"];

/// A few edits, each with the place where it is made.
#[derive(Debug, Clone)]
pub(crate) struct Damage(Vec<(Index, Edit)>);

#[derive(Debug, Clone)]
enum Edit {
    Truncate,
    Remove {
        length: usize,
    },
    Repeat {
        length: usize,
        times: usize,
    },
    Overwrite(u8),
    Insert(&'static [u8]),
    /// This keeps most formats well formed, so it reaches the arithmetic behind the parser.
    ReplaceNextNumber(&'static str),
}

pub(crate) fn damage() -> impl Strategy<Value = Damage> {
    let edit = prop_oneof![
        1 => Just(Edit::Truncate),
        1 => (1..24_usize).prop_map(|length| Edit::Remove { length }),
        1 => (1..24_usize, 1..200_usize).prop_map(|(length, times)| Edit::Repeat { length, times }),
        1 => any::<u8>().prop_map(Edit::Overwrite),
        2 => select(SPLICES).prop_map(Edit::Insert),
        1 => select(EXTREME_NUMBERS).prop_map(Edit::ReplaceNextNumber),
    ];
    vec((any::<Index>(), edit), 1..=3).prop_map(Damage)
}

impl Damage {
    pub fn apply(&self, valid: &[u8]) -> Vec<u8> {
        self.0.iter().fold(valid.to_vec(), |bytes, (position, edit)| {
            let (before, rest) = bytes.split_at(position.index(bytes.len() + 1));
            let split = |length: usize| rest.split_at(length.min(rest.len()));
            match *edit {
                Edit::Truncate => before.to_vec(),
                Edit::Remove { length } => [before, split(length).1].concat(),
                Edit::Repeat { length, times } => [before, &split(length).0.repeat(times), rest].concat(),
                Edit::Overwrite(byte) => [before, &[byte], split(1).1].concat(),
                Edit::Insert(splice) => [before, splice, rest].concat(),
                Edit::ReplaceNextNumber(number) => {
                    let (text, from_number) = split(rest.iter().take_while(|byte| !byte.is_ascii_digit()).count());
                    let digits = from_number.iter().take_while(|byte| byte.is_ascii_digit()).count();
                    [before, text, number.as_bytes(), &from_number[digits..]].concat()
                }
            }
        })
    }
}
