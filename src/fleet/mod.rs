//! Boxes that share one PostgreSQL database, which decides who gets a slot or a lock, and carries rows and actions.
//!
//! The rules are in `sql/`. `member` is an engine's side, and `source` a console's.

mod admin;
#[cfg(feature = "fleet")]
mod connection;
#[cfg(not(feature = "fleet"))]
#[path = "connection/absent.rs"]
mod connection;
mod database;
mod member;
mod relayed;
mod source;
#[cfg(test)]
#[cfg(all(feature = "fleet", target_os = "linux"))]
mod tests;

pub(crate) use admin::{Examination, check_silent_after};
pub(crate) use database::Database;
pub(crate) use member::{Member, MemberEngine};
pub(crate) use source::FleetSource;
