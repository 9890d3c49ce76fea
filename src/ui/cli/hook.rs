//! `hook claude`: Claude Code's `Stop` hook, which delivers messages even if the agent never checks its inbox.

use std::io::{IsTerminal, Read};

use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::{Context, inbox, output};
use crate::model::{Error, Result, slug};

/// Claude Code truncates a hook's output near this size. Further messages go at the end of the next turn.
const MAX_BYTES: usize = 8000;
const MAX_INPUT_BYTES: u64 = 16 << 20;
const DEFAULT_BLOCK_CAP: u32 = 8;

#[derive(Args)]
pub(super) struct HookArgs {
    /// The agent whose hook this is
    agent: Agent,
    /// The session whose messages to hand over [default: $UNSTUCK_SESSION]
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Agent {
    Claude,
}

/// Succeeds silently if there is nothing to deliver or delivery fails, so that it never disrupts the agent.
pub(super) async fn hook(context: &Context, HookArgs { agent: Agent::Claude, session }: HookArgs) -> Result<()> {
    let event = read_event();
    // Other hook events ignore the output, and the messages are not meant for a subagent.
    let is_end_of_turn = event["hook_event_name"].as_str().is_none_or(|name| name == "Stop");
    if let Some(typed) = session.or_else(|| std::env::var("UNSTUCK_SESSION").ok()).filter(|_| is_end_of_turn) {
        let session = inbox::current_name(context, &typed).await;
        let is_repeat = event["stop_hook_active"] == true;
        if count_blocks(context, event["session_id"].as_str().unwrap_or(&session), is_repeat) < block_cap() {
            let _ = deliver(context, &session, is_repeat).await;
        }
    }
    Ok(())
}

/// Claude Code ignores a hook once the turn's end has been blocked this often in a row.
fn block_cap() -> u32 {
    std::env::var("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP").ok().and_then(|cap| cap.parse().ok()).unwrap_or(DEFAULT_BLOCK_CAP)
}

/// How often this turn's end has been blocked so far, by any hook. If that can't be stored, it counts as too often.
fn count_blocks(context: &Context, conversation: &str, is_repeat: bool) -> u32 {
    let folder = context.home.hook_stops();
    let file = folder.join(format!("{:.64}.txt", slug(conversation)));
    if !is_repeat {
        let _ = std::fs::remove_file(file);
        return 0;
    }
    let before: u32 = std::fs::read_to_string(&file).ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    let count = before.saturating_add(1);
    // Not `create_dir_all`: a hook must not create the home.
    let _ = std::fs::create_dir(folder);
    std::fs::write(file, count.to_string()).map_or(u32::MAX, |()| count)
}

fn read_event() -> Value {
    let input = std::io::stdin();
    if input.is_terminal() {
        return Value::Null;
    }
    let mut events = serde_json::Deserializer::from_reader(input.take(MAX_INPUT_BYTES)).into_iter();
    events.next().and_then(Result::ok).unwrap_or_default()
}

/// `is_repeat` means that a `Stop` hook has already made this turn continue.
async fn deliver(context: &Context, session: &str, is_repeat: bool) -> Result<()> {
    let inbox = inbox::waiting(context, session).await?;
    if inbox.watched || inbox.messages.is_empty() {
        return Ok(());
    }
    // With no engine to mark them as delivered, the agent would get them again at every turn.
    let engine = context.engine().await?;
    let mut reason = format!("Messages for {session} came during this turn:");
    let mut last = None;
    for message in &inbox.messages {
        if reason.len() + message.text.len() > MAX_BYTES {
            break;
        }
        reason += &format!("\n\nFrom {}: {}", message.from, message.text);
        last = Some(message.seq);
    }
    match last {
        Some(last) => block_stop(&reason).map(|()| inbox::mark_delivered(&engine, session, last))?.await,
        None if is_repeat => Ok(()),
        None => {
            let name = shlex::try_quote(session).unwrap_or_default();
            block_stop(&format!(
                "A message that is too long to show here waits for you. Read it with: unstuck inbox {name}"
            ))
        }
    }
}

fn block_stop(reason: &str) -> Result<()> {
    let line = output::json_line(&json!({ "decision": "block", "reason": reason }))?;
    output::try_write(line.as_bytes()).map_err(Error::context("can't answer"))
}
