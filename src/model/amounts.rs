//! Amounts that a limit caps: tokens, money and memory. Each prints as text that parses to the same value.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{Error, Result};

/// More digits than this could overflow once they are multiplied by a unit.
const MAX_DIGITS: usize = 24;
const MILLION: u64 = 1_000_000;

const TOKENS: Notation = Notation {
    noun: "a number of tokens",
    examples: "80000, 500k, 2M",
    units: &[("", 1), ("k", 1000), ("M", MILLION), ("B", 1000 * MILLION)],
    other_units: &[("G", 1000 * MILLION)],
};
const DOLLARS: Notation = Notation {
    noun: "an amount in US dollars",
    examples: "5, 0.25, '$1.50'",
    units: &[("", MILLION)],
    other_units: &[("$", MILLION), ("USD", MILLION)],
};
const BYTES: Notation = Notation {
    noun: "a size",
    examples: "512MB, 1.5GB, 2GiB",
    units: &[
        ("B", 1),
        ("kB", 1000),
        ("KiB", 1 << 10),
        ("MB", MILLION),
        ("MiB", 1 << 20),
        ("GB", 1000 * MILLION),
        ("GiB", 1 << 30),
        ("TB", MILLION * MILLION),
        ("TiB", 1 << 40),
    ],
    other_units: &[
        ("", 1),
        ("k", 1000),
        ("Ki", 1 << 10),
        ("M", MILLION),
        ("Mi", 1 << 20),
        ("G", 1000 * MILLION),
        ("Gi", 1 << 30),
        ("T", MILLION * MILLION),
        ("Ti", 1 << 40),
    ],
};

/// A number of a model's tokens: `80000`, `500k`, `2M` or `never`. A JSON number will do too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(into = "String")]
#[schema(value_type = String, example = "500k")]
pub(crate) struct TokenCount(pub u64);

/// US dollars: `5`, `$1.50` or `never`. A JSON number will do too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(into = "String")]
#[schema(value_type = String, example = "$1.50")]
pub(crate) struct Dollars(
    /// In millionths.
    pub u64,
);

/// A number of bytes: `512MB`, `2GiB` or `never`. A JSON number will do too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(into = "String")]
#[schema(value_type = String, example = "2GiB")]
pub(crate) struct ByteSize(pub u64);

impl TokenCount {
    pub const NEVER: Self = Self(u64::MAX);

    /// For a count that was measured: `840`, `21k`, `1.4M`.
    pub fn rounded(self) -> String {
        match self.0 {
            ..1000 => self.0.to_string(),
            1000..1_000_000 => format!("{}k", self.0 / 1000),
            _ => format!("{:.1}M", self.0 as f64 / 1e6),
        }
    }
}

impl Dollars {
    pub const NEVER: Self = Self(u64::MAX);

    pub fn from_usd(usd: f64) -> Self {
        Self((usd * 1e6).round() as u64)
    }

    /// To the cent: `$1.50`.
    pub fn rounded(self) -> String {
        format!("${:.2}", self.0 as f64 / 1e6)
    }
}

impl ByteSize {
    pub const NEVER: Self = Self(u64::MAX);

    /// For a size that was measured: `840KiB`, `212MiB`, `1.4GiB`.
    pub fn rounded(self) -> String {
        let units = [("TiB", 1_u64 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20)];
        let (unit, size) = units.into_iter().find(|(_, size)| self.0 >= *size).unwrap_or(("KiB", 1 << 10));
        let count = self.0 as f64 / size as f64;
        let decimals = usize::from((1.0..9.95).contains(&count));
        format!("{count:.decimals$}{unit}")
    }
}

impl FromStr for TokenCount {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        TOKENS.parse(text, text.trim()).map(Self)
    }
}

impl FromStr for Dollars {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        let amount = text.trim();
        if amount.starts_with('.') {
            return Err(DOLLARS.error(text, "it starts with a point, as $1.50 does after a shell has expanded $1"));
        }
        DOLLARS.parse(text, amount.strip_prefix('$').unwrap_or(amount).trim_start()).map(Self)
    }
}

impl FromStr for ByteSize {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        BYTES.parse(text, text.trim()).map(Self)
    }
}

impl fmt::Display for TokenCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&TOKENS.shortest(self.0))
    }
}

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::NEVER {
            return f.pad("never");
        }
        let fraction = format!("{:06}", self.0 % MILLION);
        f.pad(&format!("${}.{:0<2}", self.0 / MILLION, fraction.trim_end_matches('0')))
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&BYTES.shortest(self.0))
    }
}

/// Lets serde write an amount as its text, and read it from text or from a number.
macro_rules! stored_as_text_or_number {
    ($($kind:ty),+) => {$(
        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let parsed = match serde_json::Value::deserialize(deserializer)? {
                    serde_json::Value::String(text) => text.parse(),
                    other => other.to_string().parse(),
                };
                parsed.map_err(serde::de::Error::custom)
            }
        }

        impl From<$kind> for String {
            fn from(amount: $kind) -> Self {
                amount.to_string()
            }
        }
    )+};
}
stored_as_text_or_number!(TokenCount, Dollars, ByteSize);

/// How one kind of amount is written. Units are read in any case.
struct Notation {
    noun: &'static str,
    examples: &'static str,
    /// Each unit's suffix and size, smallest first.
    units: &'static [(&'static str, u64)],
    /// Units that are accepted in input but never printed.
    other_units: &'static [(&'static str, u64)],
}

impl Notation {
    fn error(&self, input: &str, cause: &str) -> Error {
        Error::invalid(format!("{input:?} is not {} ({cause}); write {} or never", self.noun, self.examples))
    }

    /// `amount` is the part of `input` that holds the number and the unit. Errors quote the whole of `input`.
    fn parse(&self, input: &str, amount: &str) -> Result<u64> {
        if amount.eq_ignore_ascii_case("never") {
            return Ok(u64::MAX);
        }
        let error = |cause: &str| self.error(input, cause);
        let rest = amount.trim_start_matches(|c: char| c.is_ascii_digit() || ".,_".contains(c));
        let number = amount.strip_suffix(rest).unwrap_or_default();
        if !number.contains(|c: char| c.is_ascii_digit()) {
            return Err(error(if rest.starts_with('-') { "it is negative" } else { "it starts with no number" }));
        }
        let unit = rest.trim_start();
        let known = self.units.iter().chain(self.other_units).find(|(known, _)| known.eq_ignore_ascii_case(unit));
        let (_, size) = known.ok_or_else(|| error(&format!("unknown unit {unit:?}")))?;
        multiply(number, *size).map_err(error)
    }

    fn shortest(&self, amount: u64) -> String {
        if amount == u64::MAX {
            return "never".to_owned();
        }
        let in_unit = |&(unit, size): &(&str, u64)| {
            let thousandths = (u128::from(amount) * 1000).div_ceil(size.into());
            let number = format!("{}.{:03}", thousandths / 1000, thousandths % 1000);
            let number = number.trim_end_matches('0').trim_end_matches('.');
            (multiply(number, size) == Ok(amount)).then(|| format!("{number}{unit}"))
        };
        self.units.iter().filter_map(in_unit).min_by_key(String::len).unwrap_or_default()
    }
}

/// A decimal number times `size`, rounded down. The error says what is wrong with the number.
fn multiply(number: &str, size: u64) -> Result<u64, &'static str> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    // In many countries `1,50` is one and a half, which must not be read as 150.
    let has_decimal_comma = whole.starts_with([',', '0']) || whole.split(',').skip(1).any(|group| group.len() != 3);
    if fraction.contains(',') || (whole.contains(',') && has_decimal_comma) {
        return Err("a comma can only set off thousands");
    }
    let fraction = fraction.replace('_', "");
    let digits = whole.replace([',', '_'], "") + &fraction;
    if digits.len() > MAX_DIGITS {
        return Err("it has too many digits");
    }
    let digits: u128 = digits.parse().map_err(|_| "it has more than one point")?;
    let scale = 10_u128.pow(fraction.len() as u32);
    match u64::try_from(digits * u128::from(size) / scale) {
        Ok(0) if digits > 0 => Err("it is too small"),
        Ok(u64::MAX) | Err(_) => Err("it is too large"),
        Ok(amount) => Ok(amount),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[track_caller]
    fn assert_printed<T: FromStr<Err = Error> + fmt::Display>(cases: &[(&str, &str)]) {
        for (input, printed) in cases {
            assert_eq!(input.parse::<T>().unwrap().to_string(), *printed, "{input}");
        }
    }

    #[test]
    fn amounts_read_as_typed_and_print_short() {
        assert_printed::<TokenCount>(&[
            ("1500", "1500"),
            ("500K", "500k"),
            ("2m", "2M"),
            ("1,500,000", "1.5M"),
            ("80_000", "80k"),
            ("1234567", "1234567"),
            (" Never ", "never"),
        ]);
        assert_printed::<Dollars>(&[
            ("3", "$3.00"),
            ("$1.50", "$1.50"),
            ("1.5 usd", "$1.50"),
            ("0.005", "$0.005"),
            ("$.25", "$0.25"),
            ("$1,200", "$1200.00"),
            ("never", "never"),
        ]);
        assert_printed::<ByteSize>(&[
            ("100MiB", "100MiB"),
            ("512mb", "512MB"),
            ("2 GiB", "2GiB"),
            ("2G", "2GB"),
            ("1536Mi", "1.5GiB"),
            ("0.1GiB", "0.1GiB"),
            ("1048576", "1MiB"),
            ("never", "never"),
        ]);
        assert_eq!("1.5k".parse(), Ok(TokenCount(1500)));
        assert_eq!("1.50".parse(), Ok(Dollars::from_usd(1.5)));
        assert_eq!("512MB".parse(), Ok(ByteSize(512_000_000)));
    }

    #[test]
    fn a_wrong_amount_names_its_cause() {
        for (input, cause) in [
            ("", "no number"),
            ("€5", "no number"),
            ("-5", "negative"),
            ("5x", "unknown unit \"x\""),
            ("1,50", "thousands"),
            ("0,500", "thousands"),
            ("1.2.3", "more than one point"),
            (".50", "expanded $1"),
            ("0.0000001", "too small"),
            ("99999999999999999999", "too large"),
            (&"9".repeat(99), "too many digits"),
        ] {
            let message = input.parse::<Dollars>().unwrap_err().message;
            assert!(message.contains(cause) && message.ends_with("or never"), "{input}: {message}");
        }
    }

    #[test]
    fn json_may_give_a_number_and_any_amount_reads_back() {
        assert_eq!(from_value::<Dollars>(json!(1.5)).unwrap(), Dollars(1_500_000));
        assert!(from_value::<TokenCount>(json!(-1)).is_err());
        for amount in [0, 1, 999, 1 << 20, 123_456_789, u64::MAX - 1, u64::MAX] {
            let all = (TokenCount(amount), Dollars(amount), ByteSize(amount));
            assert_eq!(from_value::<(_, _, _)>(json!(all)).ok(), Some(all));
        }
    }

    #[test]
    fn a_measured_size_prints_rounded() {
        let shown = [0, 860_000, 3 << 19, 212 << 20, 1_500_000_000].map(|bytes| ByteSize(bytes).rounded());
        assert_eq!(shown, ["0KiB", "840KiB", "1.5MiB", "212MiB", "1.4GiB"]);
    }
}
