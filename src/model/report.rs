//! Reports to the engine about the runs and processes that it watches.

use super::{Awake, Evidence, Exit, FleetReport, ProcessId, ResourceUsage, RunId, TreeEvidence};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Report {
    /// The run's command is running. Sent again when a new engine adopts the run.
    Started { run: RunId, process: ProcessId, at: Awake },
    /// Sent when something changes, and in answer to every probe.
    Evidence { run: RunId, evidence: Evidence },
    /// Answers a request for a sample of the run's processes.
    Tree { run: RunId, tree: TreeEvidence },
    /// The memory and CPU use of runs, for display.
    Usage(Vec<(RunId, ResourceUsage)>),
    /// A probe got no answer, so nothing new is known of the run.
    NoAnswer { run: RunId },
    /// These processes survived KILL. `Gone` follows if they ever exit.
    Unkillable { run: RunId, pids: Vec<u32> },
    /// Every process of the run has exited.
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
    /// What came of a call to the fleet's database.
    Fleet(FleetReport),
}
