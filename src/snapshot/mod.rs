//! Merges the rows of every source into one snapshot, with or without an engine.

mod diff;
mod frozen;
mod hub;
mod polled;
mod provider;
mod roster;

pub(crate) use frozen::Frozen;
pub(crate) use hub::Hub;
pub(crate) use provider::{Provider, unreadable};
pub(crate) use roster::{REMOTE, SourceFlag, other_sources};
