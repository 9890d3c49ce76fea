//! Streams as the two CLIs document them.
