//! The engine's own bad day. `storage` has those of the store.

mod keepers;
mod resources;
mod restarts;
mod waits;
