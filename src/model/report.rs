//! What the world tells the engine about the processes that it follows.

use super::{Awake, Evidence, Exit, ProcessId, ResourceUsage, RunId, TreeEvidence};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Report {
    /// The run's command is running. Repeated on adoption.
    Started { run: RunId, process: ProcessId, at: Awake },
    /// Sent when something changes, and in answer to every probe.
    Evidence { run: RunId, evidence: Evidence },
    /// Answers a request for a sample of the run's processes.
    Tree { run: RunId, tree: TreeEvidence },
    /// What runs use, for their rows.
    Usage(Vec<(RunId, ResourceUsage)>),
    /// A probe got no answer, so nothing new is known of the run.
    NoAnswer { run: RunId },
    /// These were sent KILL and are still there. `Gone` follows if they ever go.
    Unkillable { run: RunId, pids: Vec<u32> },
    /// The run's whole tree is gone.
    Gone {
        run: RunId,
        exit: Exit,
        /// The command was still running when the engine's stop reached it.
        stopped: bool,
        /// When the command exited, if that was recorded in this boot.
        at: Option<Awake>,
        evidence: Option<Evidence>,
    },
    /// A process that the engine asked to have watched is dead.
    ProcessDied(ProcessId),
}
