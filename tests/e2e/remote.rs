//! Several boxes: a real sshd, TCP ports with tokens, and outages, all on loopback.

mod boxes;
mod outages;
mod over_ssh;
mod over_tcp;
mod port;
mod sshd;
