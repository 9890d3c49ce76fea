//! One interface to a box over either transport: ssh or HTTP.

use super::address;
use super::http::HttpLink;
use super::protocol::{Json, Request};
use super::ssh::{Replies, SshLink};
use crate::client::{Updates, lenient};
use crate::config::SourceEntry;
use crate::model::{Result, Update};

pub(super) enum BoxLink {
    Ssh(SshLink),
    Http(Box<HttpLink>),
}

pub(super) enum UpdateStream {
    Ssh(Replies),
    Http(Updates),
}

impl BoxLink {
    /// Nothing is started, read or sent yet.
    pub fn new(entry: &SourceEntry) -> Result<Self> {
        let location = entry.url.as_deref().unwrap_or_default();
        Ok(match address::is_url(location) {
            true => Self::Http(Box::new(HttpLink::new(address::url(location, entry.insecure)?, entry))),
            false => Self::Ssh(SshLink::new(address::ssh_arguments(location, entry.program.as_deref())?)),
        })
    }

    pub async fn request(&self, request: &Request) -> Result<Json> {
        match self {
            Self::Ssh(ssh) => ssh.send(Some(request))?.next().await,
            Self::Http(http) => request.send_to(&http.connection()?).await,
        }
    }

    /// The updates of all the box's sources, with heartbeats while nothing changes.
    pub async fn subscribe(&self) -> Result<UpdateStream> {
        match self {
            Self::Ssh(ssh) => ssh.send(None).map(UpdateStream::Ssh),
            Self::Http(http) => http.connection()?.updates_with_heartbeat().await.map(UpdateStream::Http),
        }
    }

    pub fn disconnect(&self) {
        match self {
            Self::Ssh(ssh) => ssh.disconnect(),
            Self::Http(http) => http.disconnect(),
        }
    }
}

impl UpdateStream {
    /// Cancel safe.
    pub async fn next(&mut self) -> Result<Update> {
        match self {
            Self::Ssh(replies) => lenient::update(replies.next().await?.get().as_bytes()),
            Self::Http(updates) => updates.next().await,
        }
    }

    /// How many bytes of the next update have arrived.
    pub fn buffered_bytes(&self) -> usize {
        match self {
            Self::Ssh(replies) => replies.buffered_bytes(),
            Self::Http(updates) => updates.buffered_bytes(),
        }
    }
}
