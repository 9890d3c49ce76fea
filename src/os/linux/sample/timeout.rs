//! A time limit on reads that the kernel can hold up for ever.
//!
//! A process's arguments and memory map are read under its memory lock, which it may hold while it waits for a
//! network mount that has hung. No flag makes such a read fail instead, so it is left behind on its own thread.

use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::usage::Stat;
use crate::model::ProcessId;

/// The limit for reading one process. It is long so that a machine under load is not mistaken for a hung mount.
const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_TIMEOUTS_PER_CALL: usize = 2;

type HungReads = Vec<(ProcessId, JoinHandle<()>)>;

/// The processes whose read has not returned. They are skipped, so that each holds up at most one thread.
fn hung_reads() -> MutexGuard<'static, HungReads> {
    static HUNG: Mutex<HungReads> = Mutex::new(Vec::new());
    let mut hung = HUNG.lock().unwrap_or_else(PoisonError::into_inner);
    hung.retain(|(_, thread)| !thread.is_finished());
    hung
}

/// One result for each process, in order. It is `None` for those that could not be read in time.
pub(super) fn read_each<T: Send + 'static>(
    processes: &[Stat],
    read: impl Fn(&Stat) -> T + Clone + Send + 'static,
) -> Vec<Option<T>> {
    let mut results = Vec::with_capacity(processes.len());
    for _ in 0..MAX_TIMEOUTS_PER_CALL {
        let rest = processes[results.len()..].to_vec();
        let read = read.clone();
        let (sender, receiver) = mpsc::channel();
        let reader = thread::Builder::new().name("sample".into()).spawn(move || {
            let is_hung = |stat: &Stat| hung_reads().iter().any(|(id, _)| *id == stat.usage.id);
            // A send fails once the caller has stopped waiting.
            let _ = rest.iter().try_for_each(|stat| sender.send((!is_hung(stat)).then(|| read(stat))));
        });
        let Ok(reader) = reader else { break };
        results.extend(std::iter::from_fn(|| receiver.recv_timeout(TIMEOUT).ok()));
        let Some(late) = processes.get(results.len()) else { break };
        hung_reads().push((late.usage.id.clone(), reader));
        results.push(None);
    }
    results.resize_with(processes.len(), || None);
    results
}
