//! Tests of the engine on a fake clock: a file for each concept, and a simulation of them all under faults.

mod caps;
mod causes;
mod declare;
mod disk;
mod ending;
pub(crate) mod fleet;
pub(crate) mod harness;
mod inbox;
mod locks;
mod planted;
mod recovery;
mod registered;
mod reminders;
mod sessions;
mod simulation;
mod stuck;
mod subscriber;
mod time;
