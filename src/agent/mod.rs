//! Agent streams.
