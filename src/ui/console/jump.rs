//! Shows a tmux pane in the operator's terminal.

use super::terminal::Screen;
use crate::model::{Error, Pane, Result};
use crate::sources::tmux;

/// Inside the pane's own tmux server, it switches the client and says how to come back. Anywhere else, it attaches in
/// place of the console, and returns once the operator has detached.
pub(super) async fn to(pane: &Pane, screen: &mut Screen) -> Result<String> {
    let prefix = tmux::command(pane, &["show-options", "-gv", "prefix"]).await?;
    let prefix = prefix.trim();
    match tmux::pane_in(|name| std::env::var(name).ok()).filter(|own| own.socket == pane.socket) {
        Some(own) => switch(&own, pane, prefix).await,
        None => {
            let mut attach = tokio::process::Command::new("tmux");
            attach.args(["-S", &pane.socket, "attach-session", "-t", &pane.id]).env_remove("TMUX").kill_on_drop(true);
            attach.args([";", "display-message", &format!("{prefix} d returns to unstuck")]);
            let status = screen.suspended(async { attach.status().await }).await.and_then(|status| status);
            match status.map_err(Error::context("can't run tmux"))? {
                status if status.success() => Ok(format!("back from tmux pane {}", pane.id)),
                status => Err(Error::failed(format!("tmux could not attach to pane {} ({status})", pane.id))),
            }
        }
    }
}

async fn switch(own: &Pane, pane: &Pane, prefix: &str) -> Result<String> {
    let place = async |pane: &Pane| {
        tmux::command(pane, &["display-message", "-p", "-t", &pane.id, "#{session_id} #{window_id}"]).await
    };
    let (from, to) = (place(own).await?, place(pane).await?);
    // These are tmux's own keys for the last pane, window and session.
    let key = match () {
        () if from == to => ";",
        () if from.split(' ').next() == to.split(' ').next() => "l",
        () => "L",
    };
    let back = format!("{prefix} {key} returns to unstuck");
    tmux::command(pane, &["switch-client", "-t", &pane.id, ";", "display-message", &back]).await?;
    Ok(format!("went to tmux pane {}; {back}", pane.id))
}
