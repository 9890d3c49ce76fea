//! A found session's transcript as a log, and its detail.

use std::ops::ControlFlow::{Break, Continue};

use super::finder::Holder;
use super::judge;
use super::sessions::{Session, Sessions};
use super::transcript::Transcript;
use crate::agent::{self, Json, LogRenderer};
use crate::model::{Detail, LogChunk, LogCursor, Millis, Result, SampleContext};
use crate::os;

const DETAIL_LINES: usize = 40;
const CHUNK_BYTES: usize = 256 << 10;
/// Finding a pane runs tmux, so the answer is kept for this long.
const PANE_MAX_AGE: Millis = Millis::secs(15);

/// The renderer of the log that was read last, and where that read ended.
pub(super) struct OpenLog(LogCursor, LogRenderer);

pub(super) fn chunk(session: &Session, from: Option<LogCursor>, open: &mut Option<OpenLog>) -> Result<LogChunk> {
    let id = &session.found.id;
    let mut renderer = match open.take() {
        Some(OpenLog(end, renderer)) if Some(&end) == from.as_ref() => renderer,
        _ => LogRenderer::new(os::local_zone()),
    };
    let (lines, offset) = match (&session.found.transcript, from) {
        (None, _) => (Vec::new(), 0),
        (Some(transcript), Some(from)) => render(session, transcript, from.offset, CHUNK_BYTES, &mut renderer)?,
        (Some(transcript), None) => {
            let starts = transcript.starts(id)?;
            // For a file, the last 4 MiB; for a database, the last ten turns.
            let start = if matches!(transcript, Transcript::File(_)) { starts.get(1) } else { None };
            render(session, transcript, *start.or(starts.last()).unwrap_or(&0), CHUNK_BYTES, &mut renderer)?
        }
    };
    let next = LogCursor { run: id.clone(), offset };
    *open = Some(OpenLog(next.clone(), renderer));
    let ended = lines.is_empty() && session.found.holder == Holder::Nobody;
    Ok(LogChunk { ended, ..LogChunk::new(lines.into_iter().map(|line| line + "\n").collect(), next) })
}

/// Renders lines until they fill `max_bytes`, and returns them with the position after them.
fn render(
    session: &Session,
    transcript: &Transcript,
    from: u64,
    max_bytes: usize,
    renderer: &mut LogRenderer,
) -> Result<(Vec<String>, u64)> {
    let id = &session.found.id;
    let mut lines = Vec::new();
    let mut bytes = 0;
    let progress = transcript.read(id, from, |text| {
        if let Some(json) = Json::object(text) {
            let rendered = renderer.line(&session.cli.read_transcript(text, &json, id));
            bytes += rendered.iter().map(String::len).sum::<usize>();
            lines.extend(rendered);
        }
        if bytes < max_bytes { Continue(()) } else { Break(()) }
    })?;
    Ok((lines, progress.next))
}

pub(super) fn detail(sessions: &mut Sessions, id: &str) -> Result<Detail> {
    let (session, finder) = sessions.get_with_finder(id)?;
    let now = os::now();
    if session.pane.as_ref().is_none_or(|(_, at)| now.awake.since(*at) > PANE_MAX_AGE) {
        session.pane = Some((finder.pane(&session.found), now.awake));
    }
    let mut output = Vec::new();
    if let Some(transcript) = &session.found.transcript {
        for start in transcript.starts(id)?.into_iter().take(2) {
            output = render(session, transcript, start, usize::MAX, &mut LogRenderer::new(os::local_zone()))?.0;
            if !output.is_empty() {
                break;
            }
        }
    }
    output.drain(..output.len().saturating_sub(DETAIL_LINES));
    let sample = session.is_in_turn().then(|| judge::sample(&session.found, &finder.terminals())).flatten();
    Ok(Detail {
        cwd: session.directory().map(str::to_owned),
        output,
        processes: session.detail_sampler.add(sample, SampleContext::default(), now).processes,
        pane: session.pane.clone().and_then(|(pane, _)| pane),
        resume_command: agent::terminal_command(&session.agent()),
        ..Detail::default()
    })
}
