//! The runner against real keepers and real processes.
