//! The engine on a made-up clock: a file for each concept, and a simulation of them all under faults.

pub(crate) mod bench;
mod caps;
mod causes;
mod declare;
mod disk;
mod ending;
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
