//! The routes on a TCP port, for other boxes and for Prometheus.

mod gate;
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
use gate::{Authenticator, GREETING_TIMEOUT};
use tls::Tls;

/// Of connections that have shown no token, the oldest makes room, so they can't use up descriptors.
const MAX_UNAUTHENTICATED: usize = 128;

pub(crate) struct Port {
    listener: TcpListener,
    tls: Option<Tls>,
    /// With the port that was bound, where any was asked for.
    pub url: String,
}

impl Port {
    pub async fn open(asked: &Listen) -> Result<Self> {
        Self::bind(asked).await.map_err(Error::doing(format!("not listening on {}", asked.address)))
    }

    async fn bind(asked: &Listen) -> Result<Self> {
        asked.check()?;
        let tls = asked.tls_cert.as_ref().zip(asked.tls_key.as_ref());
        let tls = tls.map(|(cert, key)| Tls::load(cert, key)).transpose()?;
        let listener = TcpListener::bind(asked.address).await.map_err(Error::failed)?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        Ok(Self { url: format!("{scheme}://{}", listener.local_addr().map_err(Error::failed)?), listener, tls })
    }

    /// Never returns. Dropping the future closes the port and every connection.
    pub async fn serve(mut self, tokens: Tokens, router: Router) {
        let mut connections = JoinSet::new();
        let mut strangers = VecDeque::<(Authenticator, AbortHandle)>::new();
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
            strangers.retain(|(gate, task)| !task.is_finished() && gate.token().is_none());
            if let Some((_, oldest)) = (strangers.len() >= MAX_UNAUTHENTICATED).then(|| strangers.pop_front()).flatten()
            {
                oldest.abort();
            }
            let gate = Authenticator::new(tokens.clone(), router.clone());
            let watched = gate.clone();
            let task = match &mut self.tls {
                None => connections.spawn(async move { gate.serve(stream).await }),
                Some(tls) => {
                    let handshake = timeout(GREETING_TIMEOUT, tls.accept(stream));
                    connections.spawn(async move {
                        if let Ok(Ok(stream)) = handshake.await {
                            gate.serve(stream).await;
                        }
                    })
                }
            };
            strangers.push_back((watched, task));
            // In a burst, each connection gets its turn to show a token before the next is taken.
            tokio::task::yield_now().await;
        }
    }
}
