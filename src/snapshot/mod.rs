//! Merges the rows of every source into one snapshot, with or without an engine.

mod diff;
mod hub;
mod polled;
mod provider;
mod roster;
mod saved;

pub(crate) use hub::Hub;
pub(crate) use provider::{Provider, unreadable};
pub(crate) use roster::{REMOTE, SourceFlag, other_sources};
pub(crate) use saved::Saved;
