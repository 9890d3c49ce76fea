//! Indicators drawn with characters: state badges, lock bars, sparklines and timelines.

use ratatui::style::Style;
use ratatui::text::Span;

use super::text::{plain, span};
use crate::model::{LockRow, Millis, Slot, SlotResult};
use crate::ui::console::theme::Theme;

const LEVELS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
/// A sparkline spans this many of the latest slots.
const SPARK_SLOTS: usize = 48;
/// In a timeline, a longer streak of one result is shown as a count, not as one mark for each slot.
const MAX_DRAWN_STREAK: u64 = 12;

/// The glyph and the style for a state or an outcome, the same in every view.
pub(super) fn glyph_and_style(state: &str, theme: &Theme) -> (&'static str, Style) {
    match state {
        "stuck" | "down" | "wedged" | "skipping" | "orphaned" | "unreadable" | "missing" | "duplicate" | "orphan" => {
            ("▲", theme.bad)
        }
        "silent" | "unreachable" => ("▲", theme.bad),
        "overdue" | "failing" | "stale" | "warning" => ("▲", theme.warn),
        "live" | "held" | "armed" | "ok" | "up" => ("●", theme.good),
        "running" => ("▶", theme.accent),
        "succeeded" => ("✓", theme.good),
        "failed" | "timed_out" | "lost" => ("✗", theme.bad),
        "terminated" => ("✗", theme.warn),
        "skipped" => ("▴", theme.warn),
        "cold" | "idle" | "missed" => ("○", theme.dim),
        "archived" | "paused" | "left" => ("▪", theme.dim),
        _ => ("?", theme.dim),
    }
}

pub(super) fn badge(state: &str, theme: &Theme) -> Span<'static> {
    let (glyph, style) = glyph_and_style(state, theme);
    span(format!("{glyph} {state}"), style)
}

/// A bar `cells` wide, filled to `part / whole`. It is empty only at zero, and full only from `whole` on.
pub(super) fn bar(part: Millis, whole: Millis, cells: usize, style: Style, theme: &Theme) -> Vec<Span<'static>> {
    let share = u128::from(part.0) * cells as u128 / u128::from(whole.0.max(1));
    let filled = (share.min(cells as u128) as usize).max(usize::from(part.0 > 0));
    vec![span("█".repeat(filled), style), span("░".repeat(cells - filled), theme.border)]
}

/// The lock's age against its maxHold, as a bar and in figures.
pub(super) fn lock_bar(lock: &LockRow, cells: usize, theme: &Theme) -> Vec<Span<'static>> {
    let compact = |time: Millis| time.to_string().replace(' ', "");
    let Some(age) = lock.age_ms else { return vec![badge(lock.state.as_str(), theme)] };
    let Some(max) = lock.max_hold_ms else { return vec![plain(compact(age)), span(", no limit", theme.dim)] };
    let style = match () {
        () if age > max || lock.needs_attention() => theme.bad,
        () if age.0 > max.0 / 4 * 3 => theme.warn,
        () => theme.good,
    };
    let figures = span(format!(" {}/{}", compact(age), compact(max)), if age > max { style } else { Style::new() });
    [bar(age, max, cells, style, theme), vec![figures]].concat()
}

/// Plots the skip streak over the latest slots: a ramp while one run blocks them, a sawtooth if blocking recurs.
pub(super) fn sparkline(recent: &[Slot], cells: usize) -> String {
    let streaks_in = |slot: &Slot| {
        let is_skip = slot.result == SlotResult::Skipped;
        (1..=slot.count).rev().map(move |streak| if is_skip { streak } else { 0 })
    };
    let newest_first: Vec<u64> = recent.iter().rev().flat_map(streaks_in).take(SPARK_SLOTS).collect();
    let Some(&highest @ 1..) = newest_first.iter().max() else { return String::new() };
    let level = |streaks: &[u64]| {
        let streak = u128::from(streaks.iter().copied().max().unwrap_or(0));
        LEVELS[(streak * 7).div_ceil(highest.into()) as usize]
    };
    newest_first.chunks(newest_first.len().div_ceil(cells)).rev().map(level).collect()
}

/// One mark for each slot, the newest on the right, in at most `width` columns.
pub(super) fn timeline(recent: &[Slot], width: usize, theme: &Theme) -> Vec<Span<'static>> {
    let mut room = width as u64;
    let mut spans = Vec::new();
    for streak in recent.chunk_by(|a, b| a.result == b.result).rev() {
        let count = streak.iter().fold(0, |sum: u64, slot| sum.saturating_add(slot.count));
        let (glyph, style) = glyph_and_style(streak[0].result.as_str(), theme);
        let counted = format!("{}×{count} ", glyph.repeat(3));
        let marks = match counted.chars().count() as u64 {
            needed if count > MAX_DRAWN_STREAK && needed <= room => counted,
            _ => glyph.repeat(count.min(room) as usize),
        };
        room -= marks.chars().count() as u64;
        spans.push(span(marks, style));
        if room == 0 {
            break;
        }
    }
    spans.reverse();
    spans
}
