//! A snapshot in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::model::{
    LOCAL, LockRow, LockState, Millis, ReminderRow, RunRow, SessionState, Snapshot, SourceRow, StuckCause, StuckReason,
    TotalSpend, WatcherState, text,
};

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A metric with a series per row has at most this many. The rows in the worst state come first.
const MAX_SERIES: usize = 200;

/// The label values that always get a series, even at zero.
fn label_values<T: Copy>(all: &[T], as_str: fn(T) -> &'static str) -> Vec<&'static str> {
    all.iter().copied().map(as_str).filter(|value| *value != "unknown").collect()
}

pub(crate) fn render(snapshot: &Snapshot) -> String {
    let mut page = Page { snapshot, text: String::new(), omitted: 0 };
    page.sources();
    page.sessions();
    page.spend();
    page.runs();
    page.reminders();
    page.locks();
    page.watchers();
    page.family("series_omitted", "Series left out to keep their number bounded.", [(vec![], page.omitted as f64)]);
    page.text
}

type Labels<'a> = Vec<(&'static str, &'a str)>;

struct Page<'s> {
    snapshot: &'s Snapshot,
    text: String,
    omitted: usize,
}

impl<'s> Page<'s> {
    fn sources(&mut self) {
        self.family("build_info", "The engine's version.", [(vec![("version", env!("CARGO_PKG_VERSION"))], 1.0)]);
        let up = self
            .snapshot
            .sources
            .iter()
            .map(|row| (vec![("source", &*row.name), ("kind", &*row.kind)], f64::from(row.ok && !row.stale)));
        self.family("source_up", "Whether the source could be read and its rows are current.", up);
        let gateways = self.snapshot.sources.iter().filter(|row| row.name != LOCAL && row.running.is_some());
        let outages = gateways.map(|row| (vec![("source", &*row.name)], f64::from(row.outage.is_some())));
        self.family("source_outage", "Whether the source's gateway is down or wedged.", outages);
    }

    fn sessions(&mut self) {
        let rows = &self.snapshot.sessions;
        let states = rows.iter().map(|row| (&*row.source, row.state.as_str()));
        self.count_rows(
            "sessions",
            "Sessions by state.",
            "state",
            &label_values(SessionState::ALL, SessionState::as_str),
            states,
        );
        let reasons = rows.iter().filter_map(|row| Some((&*row.source, row.reason?.as_str())));
        self.count_rows(
            "stuck_sessions",
            "Stuck sessions by reason.",
            "reason",
            &label_values(StuckReason::ALL, StuckReason::as_str),
            reasons,
        );
        let stuck = rows.iter().filter_map(|row| {
            Some((vec![("source", &*row.source), ("session", &*row.name), ("reason", row.reason?.as_str())], 1.0))
        });
        self.family("session_stuck", "1 for each session that is stuck.", stuck);
        let causes = rows.iter().filter_map(|row| Some((&*row.source, row.run.as_ref()?.cause?.as_str())));
        let help = "Silent and looping runs by cause.";
        self.count_rows("stuck_runs", help, "cause", &label_values(StuckCause::ALL, StuckCause::as_str), causes);
        let warned = rows.iter().filter(|row| row.last_run.as_ref().is_some_and(|last| last.warning.is_some()));
        let warned = warned.map(|row| (vec![("source", &*row.source), ("session", &*row.name)], 1.0));
        self.family("last_run_warning", "1 for each session whose last run has a warning.", warned);
        let waiting = rows.iter().filter(|row| row.needs_person());
        let waiting = waiting.map(|row| (vec![("source", &*row.source), ("session", &*row.name)], 1.0));
        self.family("session_needs_person", "1 for each session that waits for a person.", waiting);
    }

    fn spend(&mut self) {
        let Snapshot { sources, sessions, .. } = self.snapshot;
        let total =
            |source: &'s SourceRow| (&*source.name, sessions.iter().filter(|row| row.source == source.name).collect());
        let totals: Vec<(&str, TotalSpend)> = sources.iter().map(total).collect();
        let tokens =
            totals.iter().filter_map(|(source, total)| Some((vec![("source", *source)], total.tokens? as f64)));
        self.family("agent_tokens", "The tokens that the agents of the listed sessions have used.", tokens);
        let costs = totals.iter().filter_map(|(source, total)| Some((vec![("source", *source)], total.cost_usd?)));
        self.family("agent_cost_usd", "The cost that the agents of the listed sessions have reported.", costs);
    }

    fn runs(&mut self) {
        let rows = &self.snapshot.sessions;
        let mut each = |name, help, value: fn(&RunRow) -> Option<f64>| {
            let mut series: Vec<_> = rows
                .iter()
                .filter_map(|row| {
                    Some((vec![("source", &*row.source), ("session", &*row.name)], value(row.run.as_ref()?)?))
                })
                .collect();
            series.sort_by(|(_, a), (_, b)| b.total_cmp(a));
            self.family(name, help, series);
        };
        each("run_memory_bytes", "The memory that the run's processes hold.", |run| Some(run.memory_bytes? as f64));
        each("run_cpu_cores", "How many cores the run's processes keep busy.", |run| {
            Some((run.cpu_percent? * 10.0).round() / 1000.0)
        });
        each("run_waiting_until_seconds", "When the run's timed wait is over, as a Unix time.", |run| {
            Some(run.waiting_until?.unix_ms() as f64 / 1000.0)
        });
    }

    fn reminders(&mut self) {
        let mut rows: Vec<_> = self.snapshot.reminders.iter().collect();
        rows.sort_by_key(|row| (!row.needs_attention(), row.failure_streak.unwrap_or(0) == 0, &row.name));
        let mut each = |name, help, value: fn(&ReminderRow) -> Option<u64>| {
            let series = rows
                .iter()
                .filter_map(|row| Some((vec![("source", &*row.source), ("reminder", &*row.name)], value(row)? as f64)));
            self.family(name, help, series);
        };
        each("reminder_fired_total", "Fires that started a run or delivered a message.", |row| row.fired);
        // A count that is worked out from the schedule can fall, which a counter must not.
        each("reminder_skipped_total", "Fires that found a run in the way.", |row| {
            row.skipped_duplicates.filter(|_| !row.skips_derived)
        });
        each("reminder_missed_total", "Slots that nothing could fire in time.", |row| row.missed);
        each("reminder_skip_streak", "Skips since the reminder last fired.", |row| row.skip_streak);
        each("reminder_failure_streak", "Runs in a row that did not succeed.", |row| row.failure_streak);
        each("reminder_overdue", "Whether the reminder is past its time.", |row| Some(row.overdue.into()));
        each("reminder_paused", "Whether the reminder is paused.", |row| Some(row.paused.into()));
    }

    fn locks(&mut self) {
        let mut rows: Vec<_> = self.snapshot.locks.iter().collect();
        rows.sort_by_key(|row| (row.state, std::cmp::Reverse(row.age_ms)));
        let states = rows.iter().map(|row| (&*row.source, row.state.as_str()));
        self.count_rows(
            "locks",
            "Locks that are not free, by state.",
            "state",
            &label_values(LockState::ALL, LockState::as_str),
            states,
        );
        let mut each = |name, help, value: fn(&LockRow) -> Option<f64>| {
            let series =
                rows.iter().filter_map(|row| Some((vec![("source", &*row.source), ("lock", &*row.name)], value(row)?)));
            self.family(name, help, series);
        };
        each("lock_age_seconds", "How long the lock has been held.", |row| row.age_ms.map(seconds));
        each("lock_max_hold_seconds", "How long the lock may be held.", |row| row.max_hold_ms.map(seconds));
        each("lock_waiters", "How many wait for the lock.", |row| row.waiters.map(f64::from));
    }

    fn watchers(&mut self) {
        let rows = &self.snapshot.watchers;
        let states = rows.iter().map(|row| (&*row.source, row.state.as_str()));
        self.count_rows(
            "watchers",
            "Watchers by state.",
            "state",
            &label_values(WatcherState::ALL, WatcherState::as_str),
            states,
        );
        let backlogs = rows.iter().filter_map(|row| {
            let labels = vec![("source", &*row.source), ("session", &*row.session), ("watcher", row.state.as_str())];
            Some((labels, row.backlog.filter(|backlog| *backlog > 0)? as f64))
        });
        self.family("inbox_backlog", "Messages that wait, for each session that has any.", backlogs);
    }

    /// Counts rows by source and label value. A readable source gets a series for every value, even at zero.
    fn count_rows(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: &[&'static str],
        rows: impl Iterator<Item = (&'s str, &'static str)>,
    ) {
        let readable = self.snapshot.sources.iter().filter(|source| source.ok);
        let mut counts: BTreeMap<_, _> =
            readable.flat_map(|source| values.iter().map(|value| ((&*source.name, *value), 0.0))).collect();
        rows.for_each(|key| *counts.entry(key).or_default() += 1.0);
        let series =
            counts.into_iter().map(|((source, value), count)| (vec![("source", source), (label, value)], count));
        self.write(name, help, series, usize::MAX);
    }

    fn family(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels<'s>, f64)>) {
        self.write(name, help, series.into_iter(), MAX_SERIES);
    }

    fn write(
        &mut self,
        name: &str,
        help: &str,
        mut series: impl Iterator<Item = (Labels<'s>, f64)>,
        max_series: usize,
    ) {
        // Two rows can have the same labels, and a scrape must not contain a series twice.
        let unique: BTreeMap<_, _> =
            series.by_ref().take(max_series).map(|(labels, value)| (format_labels(&labels), value)).collect();
        self.omitted += series.count();
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.text, "# HELP unstuck_{name} {help}\n# TYPE unstuck_{name} {kind}");
        for (labels, value) in unique {
            let _ = writeln!(self.text, "unstuck_{name}{labels} {value}");
        }
    }
}

fn format_labels(labels: &[(&str, &str)]) -> String {
    let escape = |value| text::sanitize(value).replace('\\', r"\\").replace('"', "\\\"");
    let pairs: Vec<_> = labels.iter().map(|(label, value)| format!("{label}=\"{}\"", escape(value))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}

fn seconds(time: Millis) -> f64 {
    time.0 as f64 / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SessionRow;

    fn snapshot() -> Snapshot {
        let source = SourceRow { name: "local".into(), kind: "local".into(), ok: true, ..SourceRow::default() };
        Snapshot { sources: vec![source], ..Snapshot::default() }
    }

    #[test]
    fn a_name_stays_inside_its_label_and_what_is_unknown_has_no_series() {
        let name = "a\"} 1\n\\".into();
        let age_ms = Some(Millis(1500));
        let locks = vec![LockRow { source: "local".into(), name, age_ms, ..LockRow::default() }];
        let page = render(&Snapshot { locks, ..snapshot() });
        assert!(page.contains(r#"unstuck_lock_age_seconds{source="local",lock="a\"} 1 \\"} 1.5"#), "{page}");
        assert!(page.contains("unstuck_sessions{source=\"local\",state=\"stuck\"} 0\n"));
        assert!(!page.contains("unstuck_lock_waiters{"));
    }

    #[test]
    fn a_run_gives_its_cause_and_what_it_uses() {
        let run = RunRow {
            cause: Some(StuckCause::Busy),
            memory_bytes: Some(4096),
            cpu_percent: Some(150.0),
            ..RunRow::default()
        };
        let row =
            SessionRow { source: "local".into(), name: "job".into(), run: Some(run.into()), ..SessionRow::default() };
        let page = render(&Snapshot { sessions: vec![row], ..snapshot() });
        for series in [
            r#"unstuck_stuck_runs{source="local",cause="busy"} 1"#,
            r#"unstuck_stuck_runs{source="local",cause="idle"} 0"#,
            r#"unstuck_run_memory_bytes{source="local",session="job"} 4096"#,
            r#"unstuck_run_cpu_cores{source="local",session="job"} 1.5"#,
        ] {
            assert!(page.lines().any(|line| line == series), "{series}");
        }
    }

    #[test]
    fn many_rows_make_a_bounded_page_that_keeps_the_worst() {
        let reminder =
            |n: u64| ReminderRow { name: format!("job {n}"), skip_streak: Some(n / 999), ..Default::default() };
        let page = render(&Snapshot { reminders: (0..1000).map(reminder).collect(), ..snapshot() });
        assert_eq!(page.matches("unstuck_reminder_skip_streak{").count(), MAX_SERIES);
        assert!(page.contains("unstuck_reminder_skip_streak{source=\"\",reminder=\"job 999\"} 1\n"));
        assert!(page.ends_with("unstuck_series_omitted 2400\n"));
    }

    #[test]
    fn the_sample_rules_use_only_metrics_that_exist() {
        let page = render(&snapshot());
        let rules = include_str!("../../assets/prometheus/unstuck.rules.yml");
        let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let used: Vec<_> = words.filter(|word| word.starts_with("unstuck_")).collect();
        assert!(used.len() > 5);
        for name in used {
            assert!(page.contains(&format!("# TYPE {name} ")), "{name}");
        }
    }
}
