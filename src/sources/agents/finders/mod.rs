//! A finder for each agent CLI.

mod claude;
mod codex;
mod codex_daemon;
mod gemini;
mod opencode;
mod pairing;

pub(super) use claude::Claude;
pub(super) use codex::Codex;
pub(super) use codex_daemon::Daemon;
pub(super) use gemini::Gemini;
pub(super) use opencode::Opencode;
