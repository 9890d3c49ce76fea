//! Feeds mutated input to each parser of ours. None may panic or hang, and some must keep a property too.

mod home;
mod parsers;
mod streams;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const DEFAULT_ROUNDS: usize = 300;
/// What parsers tend to trip over.
const SPLICES: [&[u8]; 24] = [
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

pub(crate) struct Rng(u64);

impl Rng {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound.max(1)
    }

    pub fn mutate(&mut self, seed: &[u8]) -> Vec<u8> {
        let mut bytes = seed.to_vec();
        for _ in 0..=self.below(3) {
            let start = self.below(bytes.len() + 1);
            let end = (start + self.below(24)).min(bytes.len());
            match self.below(7) {
                0 => bytes.truncate(start),
                1 => drop(bytes.drain(start..end)),
                2 => drop(bytes.splice(start..start, bytes[start..end].repeat(self.below(200)))),
                3 => drop(bytes.splice(start..end.min(start + 1), [self.below(256) as u8])),
                4 => self.replace_a_number(&mut bytes, start),
                _ => drop(bytes.splice(start..start, SPLICES[self.below(SPLICES.len())].iter().copied())),
            }
        }
        bytes
    }

    /// This keeps most formats well formed, so it reaches the arithmetic behind the parser.
    fn replace_a_number(&mut self, bytes: &mut Vec<u8>, from: usize) {
        let start = from + bytes[from..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
        let end = start + bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let extremes = ["0", "-1", "4294967296", "9223372036854775807", "-9223372036854775808", "18446744073709551615"];
        bytes.splice(start..end, extremes[self.below(extremes.len())].bytes());
    }
}

/// Calls `round` many times, each with dice of its own. `UNSTUCK_FUZZ_ROUNDS` sets how often.
pub(crate) fn rounds(round: impl FnMut(&mut Rng)) {
    fewer_rounds(1, round);
}

/// For rounds that cost about `cost` times the usual.
pub(crate) fn fewer_rounds(cost: usize, mut round: impl FnMut(&mut Rng)) {
    let rounds = std::env::var("UNSTUCK_FUZZ_ROUNDS").map_or(DEFAULT_ROUNDS, |rounds| rounds.parse().unwrap());
    for number in 0..(rounds / cost) as u64 {
        if let Err(panic) =
            catch_unwind(AssertUnwindSafe(|| round(&mut Rng(number.wrapping_mul(0x9e37_79b9_7f4a_7c15)))))
        {
            eprintln!("fuzzing failed in round {number}");
            resume_unwind(panic);
        }
    }
}

fn mutations_of(seeds: &[&str], mut parse: impl FnMut(&[u8])) {
    rounds(|rng| {
        let seed = seeds[rng.below(seeds.len())];
        parse(&rng.mutate(seed.as_bytes()));
    });
}

/// As `mutations_of`, for a parser of text.
fn texts_like(seeds: &[&str], mut parse: impl FnMut(&str)) {
    mutations_of(seeds, |bytes| parse(&String::from_utf8_lossy(bytes)));
}

fn is_sanitized(line: &str) -> bool {
    !line.contains(crate::model::text::is_active)
}
