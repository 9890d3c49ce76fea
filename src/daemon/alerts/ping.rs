//! The dead-man's switch: a service elsewhere raises the alarm when these pings stop.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::deliver::send_request;
use crate::config::{Config, SecretUrl};
use crate::model::Span;

/// One lost ping must not look like a dead engine, so it is tried again before the next is due.
const FIRST_RETRY: Duration = Duration::from_secs(5);

pub(super) async fn run(mut config: watch::Receiver<Config>) {
    let settings = |config: &Config| {
        let alerts = &config.alerts;
        alerts.ping.clone().map(|url| (url, alerts.ping_every, alerts.timeout))
    };
    loop {
        let current = settings(&config.borrow_and_update());
        let replaced = async {
            while settings(&config.borrow_and_update()) == current {
                super::changed(&mut config).await;
            }
        };
        match &current {
            Some((url, every, timeout)) => tokio::select! {
                () = replaced => {}
                () = keep_pinging(url, *every, *timeout) => {}
            },
            None => replaced.await,
        }
    }
}

async fn keep_pinging(url: &SecretUrl, every: Span, timeout: Span) {
    let every = Duration::from(every);
    let mut retry = None;
    loop {
        let started = Instant::now();
        let result = send_request(url, timeout.into(), |client| client.get(url.expose().clone())).await;
        if let (Err(failure), None) = (&result, retry) {
            tracing::warn!("can't ping the dead-man's switch: {}", failure.cause);
        }
        retry = result.err().map(|_| retry.map_or(FIRST_RETRY, |wait| wait * 2).min(every));
        sleep_until(started + retry.unwrap_or(every)).await;
    }
}
