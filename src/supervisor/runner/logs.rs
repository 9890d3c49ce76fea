//! A run's output, as text for people. These functions block.

use crate::agent::LogRenderer;
use crate::model::{Error, Result, RunId, text};
use crate::os::{self, Home};
use crate::supervisor::keeper::{Chunk, log_end, read_chunks, sanitize_line};

const CHUNK_BYTES: u64 = 256 << 10;
/// How far back `tail` looks, in turn, until it has enough lines.
const TAIL_WINDOWS: [u64; 3] = [32 << 10, 512 << 10, 4 << 20];
const TAIL_COLUMNS: usize = 2000;

/// A stretch of output as it was printed, with a line in place of each part that was not kept.
#[derive(Default)]
pub(crate) struct Output {
    pub bytes: Vec<u8>,
    pub dropped: u64,
    /// The offset to go on from.
    pub next: u64,
}

/// Unless the run has ended, a character whose rest is still to come is left for the next read.
pub(crate) fn read_log(home: &Home, run: RunId, offset: u64, has_ended: bool) -> Result<Output> {
    let read = read(home, run, offset, CHUNK_BYTES, has_ended);
    read.map_err(Error::context(format!("can't read the output of run {run}")))
}

fn read(home: &Home, run: RunId, offset: u64, max_bytes: u64, has_ended: bool) -> std::io::Result<Output> {
    let mut chunks = read_chunks(&home.run(run), offset, max_bytes)?;
    if let Some(Chunk::Bytes(bytes)) = chunks.last_mut() {
        let whole = bytes.len() - unfinished_character(bytes);
        bytes.truncate(if whole == 0 && has_ended { bytes.len() } else { whole });
    }
    let mut output = Output { next: offset, ..Output::default() };
    for chunk in chunks {
        match chunk {
            Chunk::Bytes(mut bytes) => {
                output.next += bytes.len() as u64;
                output.bytes.append(&mut bytes);
            }
            Chunk::Dropped(count) => {
                let line_break = if output.bytes.ends_with(b"\n") { "" } else { "\n" };
                output.bytes.extend(format!("{line_break}[{count} bytes dropped]\n").bytes());
                output.dropped += count;
                output.next += count;
            }
        }
    }
    Ok(output)
}

/// How many bytes at the end begin a character whose rest is still to come.
fn unfinished_character(bytes: &[u8]) -> usize {
    let end = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    if str::from_utf8(end).is_err_and(|cause| cause.error_len().is_none()) { end.len() } else { 0 }
}

/// The last lines of output, oldest first and sanitized. Lines of an agent's stream are rendered as text.
pub(crate) fn tail(home: &Home, run: RunId, lines: usize) -> Vec<String> {
    let end = log_end(&home.run(run)).unwrap_or(0);
    let mut found = Vec::new();
    for window in TAIL_WINDOWS {
        let start = end.saturating_sub(window);
        let output = read(home, run, start, window, false).unwrap_or_default();
        let text = String::from_utf8_lossy(&output.bytes);
        // The window may start mid-line. That partial line is shown only if there is nothing else.
        let whole = text.split_once('\n').filter(|(_, rest)| start > 0 && !rest.is_empty()).map_or(&*text, |it| it.1);
        found = display_lines(whole);
        found.drain(..found.len().saturating_sub(lines));
        if found.len() == lines || start == 0 {
            break;
        }
    }
    found.iter().map(|line| shortened(line)).collect()
}

fn display_lines(output: &str) -> Vec<String> {
    let mut renderer = LogRenderer::new(os::local_zone());
    // A progress bar draws over itself, and only its last state stays on a screen.
    let last_state = |line: &str| line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default().to_owned();
    let render = |line| renderer.stream_line(line).unwrap_or_else(|| vec![last_state(line)]);
    let mut lines: Vec<String> = output.lines().flat_map(render).collect();
    lines.extend(renderer.finish());
    lines
}

fn shortened(line: &str) -> String {
    let bounded = &line[..line.floor_char_boundary(TAIL_COLUMNS * 8)];
    text::fit(&sanitize_line(bounded), TAIL_COLUMNS).into_owned()
}
