//! The dead-man's switch: a service elsewhere raises the alarm when these pings stop.

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::Alerter;
use super::deliver::send_request;
use crate::config::{Config, SecretUrl};
use crate::model::Span;
use crate::os::{self, Home};

/// One lost ping must not look like a dead engine, so it is tried again before the next is due.
const FIRST_RETRY: Duration = Duration::from_secs(5);

pub(super) async fn run(alerter: &Alerter, mut config: watch::Receiver<Config>) {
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
                () = keep_pinging(alerter, url, *every, *timeout) => {}
            },
            None => replaced.await,
        }
    }
}

async fn keep_pinging(alerter: &Alerter, url: &SecretUrl, every: Span, timeout: Span) {
    let home = &alerter.home;
    let every = Duration::from(every);
    let mut retry = None;
    loop {
        // A ping says that reminders fire, which they don't while the store fails.
        while !alerter.engine.is_working().await {
            tokio::time::sleep(FIRST_RETRY.min(every)).await;
        }
        let started = Instant::now();
        let result = ping(url, timeout).await;
        match &result {
            Ok(()) => drop(std::fs::remove_file(problem_file(home))),
            Err(_) if retry.is_some() && problem_file(home).exists() => {}
            Err(cause) => {
                let problem = format!("can't ping the dead-man's switch: {cause}");
                tracing::warn!("{problem}");
                let _ = os::replace_file(&problem_file(home), problem.as_bytes());
            }
        }
        retry = result.err().map(|_| retry.map_or(FIRST_RETRY, |wait| wait * 2).min(every));
        sleep_until(started + retry.unwrap_or(every)).await;
    }
}

async fn ping(url: &SecretUrl, timeout: Span) -> Result<(), String> {
    let sent = send_request(url, timeout.into(), |client| client.get(url.expose().clone())).await;
    let start = sent.map_err(|failure| failure.cause)?.chunk().await.ok().flatten().unwrap_or_default();
    // Healthchecks.io answers so, with status 200, for a check that does not exist.
    if start.starts_with(b"OK (not found)") { Err(format!("{url} does not know this check")) } else { Ok(()) }
}

/// Why the engine's latest ping did not arrive. A service that has never had a ping raises no alarm.
pub(crate) fn ping_problem(home: &Home) -> Option<String> {
    std::fs::read_to_string(problem_file(home)).ok()
}

fn problem_file(home: &Home) -> PathBuf {
    home.path().join("ping-problem.txt")
}
