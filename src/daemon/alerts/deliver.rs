//! One attempt to deliver a notice to a webhook or a command.

use std::time::Duration;

use base64::Engine;
use reqwest::{Client, RequestBuilder, Response, StatusCode, header, redirect};
use sha2::{Digest, Sha256};

use super::notice::Notice;
use crate::config::{Destination, SecretUrl};
use crate::model::{Launch, Millis};
use crate::os;
use crate::os::net;

#[derive(Debug)]
pub(super) struct Failure {
    /// Never contains a secret.
    pub cause: String,
    /// The destination was reached, and rejected this notice.
    pub rejected: bool,
    pub retry_after: Millis,
}

impl Failure {
    pub fn new(cause: String) -> Self {
        Self { cause, rejected: false, retry_after: Millis(0) }
    }
}

/// A hash that identifies a destination on disk without revealing its URL or command.
pub(super) fn key(destination: &Destination) -> String {
    let identity = match destination {
        Destination::Webhook(url) => format!("webhook {}", url.expose()),
        Destination::Slack(url) => format!("slack {}", url.expose()),
        Destination::Command(launch) => format!("command {}", launch.command.join("\0")),
    };
    base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(identity))
}

pub(super) async fn deliver(destination: &Destination, notice: &Notice, timeout: Duration) -> Result<(), Failure> {
    match destination {
        Destination::Webhook(url) => {
            send_request(url, timeout, |client| client.post(url.expose().clone()).json(notice)).await.map(drop)
        }
        Destination::Slack(url) => {
            send_request(url, timeout, |client| client.post(url.expose().clone()).json(&notice.for_slack()))
                .await
                .map(drop)
        }
        Destination::Command(launch) => run_command(launch, notice, timeout).await,
    }
}

pub(super) async fn send_request(
    url: &SecretUrl,
    timeout: Duration,
    request: impl FnOnce(Client) -> RequestBuilder,
) -> Result<Response, Failure> {
    let failed = |cause: String| Failure::new(format!("{url}: {cause}"));
    // A redirect would turn the POST into a GET, which succeeds and delivers nothing.
    let builder = net::client(url.expose().scheme() == "https").redirect(redirect::Policy::none()).timeout(timeout);
    let builder = if url.is_loopback() { builder.no_proxy() } else { builder };
    // Building the client reads the system's certificates, which must not block the engine's runtime.
    let built = os::blocking(|| builder.build()).await.map_err(|cause| failed(cause.to_string()))?;
    let client = built.map_err(|cause| failed(net::cause(cause)))?;
    let reply = request(client).send().await.map_err(|cause| failed(net::cause(cause)))?;
    let status = reply.status();
    if status.is_success() {
        return Ok(reply);
    }
    let retry_after = reply.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Err(Failure {
        rejected: matches!(
            status,
            StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY
        ),
        retry_after: Millis::secs(retry_after.unwrap_or(0)),
        ..failed(format!("it answered {status}"))
    })
}

async fn run_command(launch: &Launch, notice: &Notice, timeout: Duration) -> Result<(), Failure> {
    let failed = |cause: String| Failure::new(format!("the alert command {cause}"));
    let mut line = serde_json::to_vec(notice).map_err(|cause| failed(format!("has no input: {cause}")))?;
    line.push(b'\n');
    let (program, arguments) = launch.command.split_first().ok_or_else(|| failed("is empty".to_owned()))?;
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).current_dir(&launch.cwd).env_clear().envs(&launch.env);
    // A command that fails may still have sent its mail, so it is not tried for ever.
    let rejected = |cause| Err(Failure { rejected: true, ..failed(cause) });
    match tokio::time::timeout(timeout, os::run_bounded(&mut command, &line)).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => rejected(format!("ended with {status}")),
        Ok(Err(cause)) => Err(failed(format!("can't start: {cause}"))),
        Err(_) => rejected("did not end in time, and was killed".to_owned()),
    }
}
