//! Merges the rows of every source into one snapshot, with or without an engine.

mod diff;
mod frozen;
mod hub;
mod polled;
mod provider;
mod replica;
mod roster;

pub(crate) use frozen::Frozen;
pub(crate) use hub::Hub;
pub(crate) use provider::{Provider, unreadable};
pub(crate) use replica::{Held, Replica, SourceRows};
pub(crate) use roster::{REMOTE, SourceFlag, other_sources};
