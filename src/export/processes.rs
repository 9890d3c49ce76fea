//! A run's process tree as lines of text, for `show` and the console alike.

use std::collections::HashMap;

use unicode_width::UnicodeWidthStr;

use crate::model::{ByteSize, ProcessRow, text};

/// A deeper process is drawn at this depth, so that its command keeps some room.
const MAX_DEPTH: usize = 10;
const MIN_COMMAND_COLUMNS: usize = 16;

/// One line of the tree. Its fields are sanitized, and are printed in order with no separator.
#[derive(Debug, Default)]
pub(crate) struct ProcessLine {
    pub branches: String,
    pub command: String,
    /// What the process waits for. On a line of its own it is not truncated, and may exceed the tree's width.
    pub wait: String,
    /// Pid, state, memory and CPU; or the heading, or the count of processes that are left out.
    pub figures: String,
}

/// A heading, then the first `max` processes in `width` columns, each below its parent.
pub(crate) fn process_lines(processes: &[ProcessRow], width: usize, max: usize) -> Vec<ProcessLine> {
    let nodes = in_tree_order(processes, max);
    let heading = figures("PID", "STATE", "MEMORY", "CPU");
    let widest = nodes.iter().map(Node::width_on_one_line).max().unwrap_or(0);
    let command_width = widest.min(width.saturating_sub(heading.len())).max(MIN_COMMAND_COLUMNS);
    let mut lines =
        vec![ProcessLine { figures: format!("{:command_width$}{heading}", "COMMAND"), ..ProcessLine::default() }];
    lines.extend(nodes.iter().flat_map(|node| node.lines(command_width)));
    if processes.len() > nodes.len() {
        let figures = format!("… and {} more", processes.len() - nodes.len());
        lines.push(ProcessLine { figures, ..ProcessLine::default() });
    }
    lines
}

fn figures(pid: &str, state: &str, memory: &str, cpu: &str) -> String {
    format!(" {pid:>7} {state:8} {memory:>7} {cpu:>4}")
}

struct Node<'a> {
    process: &'a ProcessRow,
    /// For each ancestor below the root and then for this node: whether it has a later sibling.
    has_next: Vec<bool>,
    has_children: bool,
}

/// Orders the processes depth-first. A parent counts only if it is listed before its child, which rules out cycles.
fn in_tree_order(processes: &[ProcessRow], max: usize) -> Vec<Node<'_>> {
    let mut index_of = HashMap::new();
    let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
    for (index, process) in processes.iter().enumerate() {
        children.entry(index_of.get(&process.parent).copied()).or_default().push(index);
        index_of.insert(process.pid, index);
    }
    let roots = children.remove(&None).unwrap_or_default();
    let mut pending: Vec<_> = roots.into_iter().rev().map(|index| (index, Vec::new())).collect();
    let mut nodes = Vec::new();
    while let Some((index, has_next)) = pending.pop().filter(|_| nodes.len() < max) {
        let own = children.remove(&Some(index)).unwrap_or_default();
        let ancestors = &has_next[..has_next.len().min(MAX_DEPTH - 1)];
        let last_first = own.iter().rev().enumerate();
        pending.extend(last_first.map(|(from_end, child)| (*child, [ancestors, &[from_end > 0]].concat())));
        nodes.push(Node { process: &processes[index], has_next, has_children: !own.is_empty() });
    }
    nodes
}

impl Node<'_> {
    fn wait(&self) -> Option<String> {
        let what = text::sanitize(self.process.waits_for.as_deref()?);
        Some(if what.starts_with("stopped") { what.into_owned() } else { format!("waits for {what}") })
    }

    fn width_on_one_line(&self) -> usize {
        let wait = self.wait().map_or(0, |wait| " · ".width() + wait.width());
        self.has_next.len() * 2 + text::sanitize(&self.process.command).width() + wait
    }

    fn lines(&self, command_width: usize) -> Vec<ProcessLine> {
        let process = self.process;
        let indent = |has_next: &bool| if *has_next { "│ " } else { "  " };
        let branches = self.has_next.split_last().map_or_else(String::new, |(has_next, ancestors)| {
            ancestors.iter().map(indent).chain([if *has_next { "├ " } else { "└ " }]).collect()
        });
        let command =
            text::fit(&text::sanitize(&process.command), command_width.saturating_sub(branches.width())).into_owned();
        let fits = self.width_on_one_line() <= command_width;
        let wait = self.wait().filter(|_| fits).map(|wait| format!(" · {wait}")).unwrap_or_default();
        let padding = " ".repeat(command_width.saturating_sub(branches.width() + command.width() + wait.width()));
        let memory = process.memory_bytes.map_or_else(|| "-".to_owned(), |bytes| ByteSize(bytes).rounded());
        let cpu = process.cpu_percent.map_or_else(|| "-".to_owned(), text::percent);
        let figures = padding + &figures(&process.pid.to_string(), process.state.as_str(), &memory, &cpu);
        let below = self.wait().filter(|_| !fits).map(|wait| {
            let branches = self.has_next.iter().chain([&self.has_children]).map(indent).collect();
            ProcessLine { branches, wait, ..ProcessLine::default() }
        });
        [ProcessLine { branches, command, wait, figures }].into_iter().chain(below).collect()
    }
}

impl std::fmt::Display for ProcessLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}{}{}", self.branches, self.command, self.wait, self.figures)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ProcessState;

    fn process(pid: u32, parent: u32, command: &str, waits_for: Option<&str>) -> ProcessRow {
        ProcessRow {
            pid,
            parent,
            command: command.into(),
            state: ProcessState::Sleeping,
            memory_bytes: Some(3 << 20),
            cpu_percent: None,
            waits_for: waits_for.map(String::from),
        }
    }

    fn drawn(processes: &[ProcessRow], width: usize, max: usize) -> Vec<String> {
        process_lines(processes, width, max).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn each_process_is_drawn_below_its_parent_with_what_it_waits_for() {
        let tree = [
            process(10, 1, "sh job", Some("a child")),
            process(11, 10, "flock feed.db sync", Some("lock on feed.db, held by pid 4242")),
            process(12, 10, "tee\x1b[2J", None),
            process(13, 11, "a command that is too long for its column", None),
        ];
        let expected = [
            "COMMAND                            PID STATE     MEMORY  CPU",
            "sh job · waits for a child          10 sleeping  3.0MiB    -",
            "├ flock feed.db sync                11 sleeping  3.0MiB    -",
            "│ │ waits for lock on feed.db, held by pid 4242",
            "│ └ a command that is too lon…      13 sleeping  3.0MiB    -",
            "└ tee\u{fffd}[2J                           12 sleeping  3.0MiB    -",
        ];
        assert_eq!(drawn(&tree, 60, 9), expected);
    }

    #[test]
    fn a_deep_or_circular_tree_is_drawn_within_bounds() {
        let chain: Vec<_> = (0..5000).map(|pid| process(pid, (pid + 4999) % 5000, "sh", None)).collect();
        let lines = drawn(&chain, 80, 50);
        assert!(lines.iter().all(|line| line.width() <= 80));
        assert_eq!((lines.len(), lines[51].as_str()), (52, "… and 4950 more"));
    }
}
