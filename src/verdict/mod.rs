//! Tells work from a hang or a loop. Nothing here does I/O or reads a clock.

mod loops;
mod repeats;

pub(crate) use loops::{LoopDetector, ToolCall};
pub(crate) use repeats::{MOST_TEXT_BYTES, Repeats};
