//! Windows has no umask, niceness or resource limits to pass on.

use crate::model::ProcessAttributes;

pub(crate) fn own_attributes() -> Option<Box<ProcessAttributes>> {
    None
}

pub(crate) fn attributes_out_of_reach(_: &ProcessAttributes) -> Vec<String> {
    Vec::new()
}

pub(crate) fn lift_lifetime_limits() {}

pub(crate) fn reset_attributes() {}
