//! `logs`, and the streaming that `run --wait` shares.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;

use super::args::SessionName;
use super::lookup;
use super::{Context, output};
use crate::model::{LOCAL, LogCursor, Result, RowKind, text};
use crate::sources::Provider;

const MIN_BACKOFF: Duration = Duration::from_millis(2);
const MAX_BACKOFF: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(super) struct LogsArgs {
    #[command(flatten)]
    session: SessionName,
    /// Keep printing until the run ends
    #[arg(short, long)]
    follow: bool,
    /// An earlier run of the session
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

pub(super) async fn logs(context: &Context, args: LogsArgs) -> Result<()> {
    let target = lookup::find(context, RowKind::Session, &args.session.name).await?;
    if target.source == LOCAL {
        context.warn_if_no_engine();
    }
    let follow = if args.follow { Follow::WhileOutputOpen } else { Follow::No };
    stream(context, &target.source, &target.name, args.run.map(|run| LogCursor { run, offset: 0 }), follow).await
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Follow {
    No,
    WhileOutputOpen,
    /// Even after standard output is closed, since the run's exit code is still needed.
    ToTheEnd,
}

/// A pipe gets the output unchanged. A terminal gets its colours and no other control sequence.
pub(super) async fn stream(
    context: &Context,
    source: &str,
    session: &str,
    mut from: Option<LogCursor>,
    follow: Follow,
) -> Result<()> {
    let hub = context.hub()?;
    let on_terminal = std::io::stdout().is_terminal();
    let mut backoff = MIN_BACKOFF;
    loop {
        let chunk = hub.log(source, session, from).await?;
        if chunk.text.is_empty() {
            if chunk.ended || follow == Follow::No {
                return Ok(());
            }
            tokio::time::sleep(backoff).await;
            backoff = (backoff * 2).min(MAX_BACKOFF);
        } else {
            backoff = MIN_BACKOFF;
            if chunk.dropped > 0 {
                output::notice(format!(
                    "{} bytes of output were dropped, since the log reached its limit or the disk was full",
                    chunk.dropped
                ));
            }
            let piece = match (context.flags.json, on_terminal) {
                (true, _) => {
                    output::json_line(&serde_json::json!({ "run": chunk.next.run, "text": chunk.text }))?.into()
                }
                (false, true) => only_colours(&chunk.text).into(),
                (false, false) => chunk.bytes(),
            };
            match follow {
                Follow::ToTheEnd => drop(output::try_write(&piece)),
                _ => output::write_bytes(&piece)?,
            }
        }
        from = Some(chunk.next);
    }
}

fn only_colours(output: &str) -> String {
    let sanitize = |plain: &str| {
        let keep = |c: char| {
            if text::is_terminal_control(c) && c != '\n' && c != '\t' { char::REPLACEMENT_CHARACTER } else { c }
        };
        plain.replace("\r\n", "\n").replace('\r', "\n").chars().map(keep).collect::<String>()
    };
    let mut pieces = output.split("\x1b[");
    let mut shown = sanitize(pieces.next().unwrap_or_default());
    let mut is_coloured = false;
    for piece in pieces {
        let sets_colour = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').starts_with('m');
        shown += if sets_colour { "\x1b[" } else { "\u{fffd}[" };
        shown += &sanitize(piece);
        is_coloured |= sets_colour;
    }
    if is_coloured { shown + "\x1b[0m" } else { shown }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_terminal_gets_colours_and_nothing_else() {
        let shown = super::only_colours("\x1b[1;31mred\x1b[2J\x1b]0;title\x07\r\n");
        assert_eq!(shown, "\x1b[1;31mred\u{fffd}[2J\u{fffd}]0;title\u{fffd}\n\x1b[0m");
    }
}
