//! What the engine holds: its records, their indexes and timers, and what each step hands to the driver.

pub(super) mod fallback;
pub(super) mod fleet_records;
pub(super) mod index;
pub(super) mod journal;
pub(super) mod output;
pub(super) mod records;
pub(super) mod recovery;
mod restore;
pub(super) mod rows;
pub(super) mod table;
pub(super) mod timers;
