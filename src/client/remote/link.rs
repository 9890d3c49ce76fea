//! The two ways to a box, behind one face.

use super::address;
use super::http::HttpLink;
use super::protocol::{Json, Request};
use super::ssh::{Replies, SshLink};
use crate::client::{Updates, lenient};
use crate::config::SourceEntry;
use crate::model::{Result, Update};

pub(super) enum BoxLink {
    Ssh(SshLink),
    Http(HttpLink),
}

pub(super) enum Feed {
    Ssh(Replies),
    Http(Updates),
}

impl BoxLink {
    /// Nothing is started, read or sent yet.
    pub fn to(entry: &SourceEntry) -> Result<Self> {
        let place = entry.url.as_deref().unwrap_or_default();
        Ok(match address::is_url(place) {
            true => Self::Http(HttpLink::new(address::url(place, entry.insecure)?, entry)),
            false => Self::Ssh(SshLink::new(address::ssh_arguments(place, entry.program.as_deref())?)),
        })
    }

    pub async fn ask(&self, ask: &Request) -> Result<Json> {
        match self {
            Self::Ssh(ssh) => ssh.send(Some(ask))?.next().await,
            Self::Http(http) => ask.put_to(&http.connection()?).await,
        }
    }

    /// The updates of all its sources, with a pulse while nothing changes.
    pub async fn feed(&self) -> Result<Feed> {
        match self {
            Self::Ssh(ssh) => ssh.send(None).map(Feed::Ssh),
            Self::Http(http) => http.connection()?.updates_with_heartbeat().await.map(Feed::Http),
        }
    }

    pub fn disconnect(&self) {
        match self {
            Self::Ssh(ssh) => ssh.disconnect(),
            Self::Http(http) => http.disconnect(),
        }
    }
}

impl Feed {
    /// Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Update> {
        match self {
            Self::Ssh(replies) => lenient::update(replies.next().await?.get().as_bytes()),
            Self::Http(updates) => updates.next().await,
        }
    }

    /// How much of the next update has come.
    pub fn partial(&self) -> usize {
        match self {
            Self::Ssh(replies) => replies.partial(),
            Self::Http(updates) => updates.partial(),
        }
    }
}
