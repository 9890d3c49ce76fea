//! Prints each result as it comes: the value, the most that it should be, and their ratio.

use std::time::Duration;

pub trait Figure: Copy {
    fn amount(self) -> f64;
    fn text(self) -> String;
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kib(pub u64);

/// Of one core.
#[derive(Clone, Copy)]
pub struct Percent(pub f64);

/// One figure divided by another.
#[derive(Clone, Copy)]
pub struct Times(pub f64);

impl Times {
    pub fn of<F: Figure>(value: F, base: F) -> Self {
        Self(value.amount() / base.amount())
    }
}

impl Figure for Duration {
    fn amount(self) -> f64 {
        self.as_secs_f64() * 1000.0
    }

    fn text(self) -> String {
        format!("{:.1$} ms", self.amount(), usize::from(self.amount() < 100.0))
    }
}

impl Figure for Kib {
    fn amount(self) -> f64 {
        self.0 as f64
    }

    fn text(self) -> String {
        if self.0 < 1024 { format!("{} KiB", self.0) } else { format!("{:.1} MiB", self.amount() / 1024.0) }
    }
}

impl Figure for Percent {
    fn amount(self) -> f64 {
        self.0
    }

    fn text(self) -> String {
        format!("{:.2}%", self.0)
    }
}

impl Figure for Times {
    fn amount(self) -> f64 {
        self.0
    }

    fn text(self) -> String {
        format!("{:.2}x", self.0)
    }
}

impl Figure for u64 {
    fn amount(self) -> f64 {
        self as f64
    }

    fn text(self) -> String {
        self.to_string()
    }
}

pub fn heading(name: &str) {
    let load = std::fs::read_to_string("/proc/loadavg").unwrap();
    let cores = std::thread::available_parallelism().unwrap();
    println!("\n== {name}: {cores} cores, load average {}", load.split(' ').next().unwrap());
}

/// Starts a table of `fact` and `target` rows.
pub fn table(title: &str) {
    println!();
    row(title, ["value", "at most", "ratio", ""]);
}

pub fn fact(what: &str, value: impl Figure) {
    row(&format!("  {what}"), [value.text()]);
}

pub fn target<F: Figure>(what: &str, value: F, most: F) {
    let ratio = if most.amount() > 0.0 { format!("{:.2}", Times::of(value, most).0) } else { String::new() };
    let verdict = if value.amount() <= most.amount() { "met" } else { "MISSED" };
    row(&format!("  {what}"), [value.text(), most.text(), ratio, verdict.to_owned()]);
}

pub fn row(label: &str, cells: impl IntoIterator<Item = impl AsRef<str>>) {
    let cells: String = cells.into_iter().map(|cell| format!("{:>13}", cell.as_ref())).collect();
    println!("{}", format!("{label:<58}{cells}").trim_end());
}
