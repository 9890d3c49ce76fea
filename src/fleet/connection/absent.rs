//! Stands in for the connection in a build without the feature `fleet`.

use std::time::Duration;

use crate::config::DatabaseSettings;
use crate::model::{Error, Result};

pub(super) enum Connection {}

impl Connection {
    pub async fn open(_: &DatabaseSettings) -> Result<Self> {
        Err(Error::refused("this build has no support for a fleet"))
    }

    pub fn location(&self) -> &str {
        match *self {}
    }

    pub fn is_closed(&self) -> bool {
        match *self {}
    }

    pub async fn query(&self, _: &str, _: Duration, _: impl FnMut([Option<&str>; 3])) -> Result<()> {
        match *self {}
    }
}
