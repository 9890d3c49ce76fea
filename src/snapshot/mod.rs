//! Merges the rows of every source into one snapshot, with or without an engine.

mod provider;

pub(crate) use provider::Provider;
