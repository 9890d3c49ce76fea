//! The log view's state: the lines so far, how they wrap into screen rows, and the scroll position.

mod styled;

use std::ops::Range;

use ratatui::style::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub(crate) use styled::Styled;

use super::commands::{Command, Motion};
use super::rows::Key;
use crate::agent::LogRenderer;
use crate::model::{LogChunk, LogCursor, Result, RunId, Zone};

const MAX_LINES: usize = 20_000;
/// A longer line is truncated. An agent's JSON line is converted to readable text before that.
const MAX_LINE_BYTES: usize = 16 << 10;
/// Output with no line break is taken as a line once it is this long.
const MAX_UNFINISHED_BYTES: usize = 4 << 20;
const HORIZONTAL_STEP: usize = 8;

#[derive(Default)]
pub(super) struct LogView {
    pub session: Key,
    pub run: Option<String>,
    pub next: Option<LogCursor>,
    pub ended: bool,
    pub failure: Option<String>,
    pub wraps: bool,
    /// Columns scrolled off to the left, where lines are not wrapped.
    pub left: usize,
    /// In lower case.
    pub query: String,
    /// The line of the current search match.
    pub found: Option<usize>,
    pub lines: Vec<Styled>,
    /// The last line so far, if it has no end yet. It is shown too, as the last of `lines`.
    unfinished: String,
    colours: String,
    agent_stream: LogRenderer,
    /// Each screen row, as a line and a part of its text.
    rows: Vec<(usize, Range<usize>)>,
    /// The first row on screen; `None` follows the end.
    top: Option<usize>,
    width: usize,
    height: usize,
}

impl LogView {
    pub fn new(session: Key, zone: Zone) -> Self {
        Self { session, wraps: true, agent_stream: LogRenderer::new(zone), ..Self::default() }
    }

    /// Returns whether anything changed.
    pub fn append_chunk(&mut self, chunk: Result<LogChunk>) -> bool {
        let chunk = match chunk {
            Ok(chunk) => chunk,
            Err(cause) => return self.failure.replace(cause.message) != self.failure,
        };
        let is_other_run = self.run.as_ref() != Some(&chunk.next.run);
        if self.next.is_none() && !is_other_run {
            // The next run has no output yet, so the source sent the start of the run that is already shown.
            return false;
        }
        if is_other_run && self.run.replace(chunk.next.run.clone()).is_some() {
            self.unfinished.clear();
            self.colours.clear();
            self.lines.push(Styled::plain(&format!("── run {} ──", chunk.next.run), Style::new().bold()));
        }
        self.next = Some(chunk.next);
        let had_failure = self.failure.take().is_some();
        let was_ended = std::mem::replace(&mut self.ended, chunk.ended);
        if !chunk.text.is_empty() {
            self.append(&chunk.text);
        }
        is_other_run || !chunk.text.is_empty() || had_failure || was_ended != self.ended
    }

    fn append(&mut self, text: &str) {
        if !self.unfinished.is_empty() {
            self.lines.pop();
            self.rows.truncate(self.first_row_of(self.lines.len()));
        }
        let mut all = std::mem::take(&mut self.unfinished) + text;
        if all.len() - all.rfind('\n').unwrap_or(0) > MAX_UNFINISHED_BYTES {
            all.push('\n');
        }
        let (whole, rest) = all.split_at(all.rfind('\n').map_or(0, |at| at + 1));
        for raw in whole.lines() {
            match self.agent_stream.stream_line(raw) {
                Some(lines) => self.lines.extend(lines.iter().map(|line| Styled::plain(shortened(line), Style::new()))),
                None => self.lines.push(Styled::parse(shortened(raw), &mut self.colours)),
            }
        }
        if !rest.is_empty() {
            self.lines.push(Styled::parse(shortened(rest), &mut self.colours.clone()));
            rest.clone_into(&mut self.unfinished);
        }
        if self.lines.len() > MAX_LINES + MAX_LINES / 10 {
            self.drop_oldest(self.lines.len() - MAX_LINES);
        }
    }

    fn drop_oldest(&mut self, lines: usize) {
        let rows = self.first_row_of(lines);
        self.lines.drain(..lines);
        self.rows.drain(..rows);
        self.rows.iter_mut().for_each(|(line, _)| *line -= lines);
        self.top = self.top.map(|top| top.saturating_sub(rows));
        self.found = self.found.and_then(|line| line.checked_sub(lines));
    }

    fn first_row_of(&self, line: usize) -> usize {
        self.rows.partition_point(|(row_line, _)| *row_line < line)
    }

    /// Wraps new lines for a screen of this size, and all of them again if its width has changed.
    pub fn lay_out(&mut self, width: usize, height: usize) {
        let width = if self.wraps { width } else { usize::MAX };
        let top_line = self.top.and_then(|top| self.rows.get(top)).map(|(line, _)| *line);
        let rewrap = std::mem::replace(&mut self.width, width) != width;
        if rewrap {
            self.rows.clear();
        }
        let wrapped_lines = self.rows.last().map_or(0, |(line, _)| line + 1);
        for (at, line) in self.lines.iter().enumerate().skip(wrapped_lines) {
            self.rows.extend(wrap_ranges(&line.text, width).into_iter().map(|part| (at, part)));
        }
        if rewrap {
            self.top = top_line.map(|line| self.first_row_of(line));
        }
        self.height = height;
    }

    fn max_top(&self) -> usize {
        self.rows.len().saturating_sub(self.height)
    }

    /// Whether this is a one-off tail of the output, as other systems give. It names no run and can't be followed.
    pub fn is_tail(&self) -> bool {
        self.run.as_ref().is_some_and(String::is_empty)
    }

    /// Whether this is a found session's transcript, which is named by the session and not by a run.
    pub fn is_transcript(&self) -> bool {
        self.run.as_ref().is_some_and(|run| *run == self.session.name && run.parse::<RunId>().is_err())
    }

    pub fn is_following(&self) -> bool {
        self.top.is_none()
    }

    pub fn on_screen(&self) -> impl Iterator<Item = &(usize, Range<usize>)> {
        self.rows.iter().skip(self.top.unwrap_or(usize::MAX).min(self.max_top())).take(self.height)
    }

    pub fn move_cursor_by(&mut self, motion: Motion) {
        let last = self.max_top();
        self.top = Some(motion.apply(self.top.unwrap_or(last).min(last), self.height, last)).filter(|&top| top < last);
    }

    pub fn run_command(&mut self, command: Command) {
        match command {
            Command::Wrap => {
                self.wraps = !self.wraps;
                self.left = 0;
            }
            Command::Left => self.left = self.left.saturating_sub(HORIZONTAL_STEP),
            Command::Right if !self.wraps => self.left = (self.left + HORIZONTAL_STEP).min(MAX_LINE_BYTES),
            Command::NextMatch => self.find(self.found.map_or(0, |line| line + 1), false),
            Command::PreviousMatch => self.find(self.found.unwrap_or(0), true),
            _ => {}
        }
    }

    /// Jumps to the last match, since recent output matters most.
    pub fn search(&mut self, query: &str) {
        self.query = query.to_ascii_lowercase();
        self.find(0, true);
    }

    /// Searches every line, wrapping around. It starts at `from`, or just before it when going backwards.
    fn find(&mut self, from: usize, backwards: bool) {
        let from = from.min(self.lines.len());
        let mut candidates = (from..self.lines.len()).chain(0..from);
        let has_match = |line: &usize| !self.matches(*line).is_empty();
        self.found = if backwards { candidates.rfind(has_match) } else { candidates.find(has_match) };
        if let Some(line) = self.found {
            let at = self.matches(line).first().map_or(0, |found| found.start);
            let row = self.rows.partition_point(|(row_line, part)| (*row_line, part.end) <= (line, at));
            self.top = Some(row.saturating_sub(self.height / 2).min(self.max_top()));
        }
    }

    pub fn matches(&self, line: usize) -> Vec<Range<usize>> {
        let Some(line) = self.lines.get(line).filter(|_| !self.query.is_empty()) else { return Vec::new() };
        line.text.to_ascii_lowercase().match_indices(&self.query).map(|(at, found)| at..at + found.len()).collect()
    }
}

fn shortened(line: &str) -> &str {
    &line[..line.floor_char_boundary(MAX_LINE_BYTES)]
}

/// Splits text into ranges of at most `width` columns, after a space if possible. Empty text gives one range.
pub(super) fn wrap_ranges(text: &str, width: usize) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut used = 0;
    let mut after_space = 0;
    if text.len() > width {
        for (at, grapheme) in text.grapheme_indices(true) {
            while used + grapheme.width() > width && at > start {
                let end = if after_space > start { after_space } else { at };
                parts.push(start..end);
                start = end;
                used = text[end..at].width();
            }
            used += grapheme.width();
            if grapheme == " " {
                after_space = at + 1;
            }
        }
    }
    parts.push(start..text.len());
    parts
}
