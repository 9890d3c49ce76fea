//! Real engines that share a real PostgreSQL server. These tests mostly wait, so `.ci/run` runs many at once.

mod actions;
mod bad_input;
mod console;
mod failures;
mod links;
mod locks;
mod proxy;
mod reminders;
mod rig;
mod upgrades;
