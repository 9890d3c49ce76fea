//! Adapters that turn other agent systems into our rows. Their files are read, never edited.

mod agmsg;
mod dsh;
mod netclaw;
mod openclaw;
mod source;

pub(crate) use source::{Source, SourceSpec};
