//! Tells work from a hang or a loop, for our runs and for other systems'. Nothing here does I/O or reads a clock.

mod activity;
mod causes;
mod deadlines;
mod limit;
mod loops;
mod repeats;
mod spend;

pub(crate) use activity::{Change, Role, Sample};
pub(crate) use causes::LifeSigns;
pub(crate) use deadlines::{Facts, HeldLock, stall_limit};
pub(crate) use limit::{Limit, Rule, flagged};
pub(crate) use loops::{LoopDetector, ToolCall};
pub(crate) use repeats::{MAX_TEXT_BYTES, Repeats};
pub(crate) use spend::{ExceededCap, Spend};
