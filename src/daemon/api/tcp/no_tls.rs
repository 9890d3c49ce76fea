//! Stands in for `tls` in a build without that feature, and refuses.

use std::future::Ready;
use std::path::Path;

use tokio::net::TcpStream;

use crate::model::{Error, Result};

pub(super) enum Tls {}

impl Tls {
    pub fn load(_cert: &Path, _key: &Path) -> Result<Self> {
        Err(Error::refused("this build has no TLS"))
    }

    pub fn accept(&mut self, _: TcpStream) -> Ready<std::io::Result<TcpStream>> {
        match *self {}
    }
}
