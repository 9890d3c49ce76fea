//! The observer on made-up output and times.
