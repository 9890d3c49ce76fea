//! The routes on a TCP port, for other boxes and for Prometheus.

mod auth;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;
mod tokens;

use std::collections::VecDeque;

use axum::Router;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

pub(crate) use tokens::{Access, Tokens};

use super::server::ACCEPT_PAUSE;
use crate::config::Listen;
use crate::model::{Error, Result};
use auth::{Authenticator, HANDSHAKE_TIMEOUT};
use tls::Tls;

/// Beyond this many connections without a token, the oldest is closed, so that they can't use up the descriptors.
const MAX_UNAUTHENTICATED: usize = 128;

pub(crate) struct Port {
    listener: TcpListener,
    tls: Option<Tls>,
    /// Has the port that was actually bound, even if port 0 was asked for.
    pub url: String,
}

impl Port {
    pub async fn open(settings: &Listen) -> Result<Self> {
        Self::bind(settings).await.map_err(Error::context(format!("not listening on {}", settings.address)))
    }

    async fn bind(settings: &Listen) -> Result<Self> {
        settings.check()?;
        let tls = settings.tls_cert.as_ref().zip(settings.tls_key.as_ref());
        let tls = tls.map(|(cert, key)| Tls::load(cert, key)).transpose()?;
        let listener = TcpListener::bind(settings.address).await.map_err(Error::failed)?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        Ok(Self { url: format!("{scheme}://{}", listener.local_addr().map_err(Error::failed)?), listener, tls })
    }

    /// Never returns. Dropping the future closes the port and every connection.
    pub async fn serve(mut self, tokens: Tokens, router: Router) {
        let mut connections = JoinSet::new();
        let mut unauthenticated = VecDeque::<(Authenticator, AbortHandle)>::new();
        loop {
            let stream = match self.listener.accept().await {
                Ok((stream, _)) => stream,
                Err(cause) => {
                    tracing::warn!("can't accept a connection: {cause}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            let _ = stream.set_nodelay(true);
            while connections.try_join_next().is_some() {}
            unauthenticated.retain(|(authenticator, task)| !task.is_finished() && authenticator.token().is_none());
            if let Some((_, oldest)) =
                (unauthenticated.len() >= MAX_UNAUTHENTICATED).then(|| unauthenticated.pop_front()).flatten()
            {
                oldest.abort();
            }
            let authenticator = Authenticator::new(tokens.clone(), router.clone());
            let tracked = authenticator.clone();
            let task = match &mut self.tls {
                None => connections.spawn(async move { authenticator.serve(stream).await }),
                Some(tls) => {
                    let handshake = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream));
                    connections.spawn(async move {
                        if let Ok(Ok(stream)) = handshake.await {
                            authenticator.serve(stream).await;
                        }
                    })
                }
            };
            unauthenticated.push_back((tracked, task));
            // In a burst, this lets each connection authenticate before the next is accepted.
            tokio::task::yield_now().await;
        }
    }
}
