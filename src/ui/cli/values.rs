//! The values of enum flags, with their help. They are here so that the lower layers don't depend on clap.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::export::Format;
use crate::model::{Leftovers, Overlap, WhenCold};

macro_rules! value_enum {
    ($name:ident { $($variant:ident => $help:literal,)+ }) => {
        impl ValueEnum for $name {
            fn value_variants<'a>() -> &'a [Self] {
                Self::ALL
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(PossibleValue::new(self.as_str()).help(match self {
                    $(Self::$variant => $help,)+
                }))
            }
        }
    };
}

value_enum!(Leftovers {
    End => "End them, after a moment to finish if the command exited cleanly",
    Keep => "Leave them running",
});

value_enum!(Overlap {
    Skip => "Count a skip and wait for the next slot",
    Queue => "Run once, as soon as the way is free",
    Replace => "End the run in the way, then run",
});

value_enum!(WhenCold {
    Wake => "Start the session, within its daily wake budget",
    Hold => "Show the reminder as overdue until a retry",
});

impl ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Json, Self::Csv, Self::Md]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let value = PossibleValue::new(self.extension());
        Some(match self {
            Self::Json => value.help("Everything; `unstuck open` reads it"),
            Self::Csv => value.help("One line for each row, for a spreadsheet"),
            Self::Md => value.help("An incident report in Markdown").alias("markdown"),
        })
    }
}
