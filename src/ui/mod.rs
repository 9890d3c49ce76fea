//! What a person sees: the command line, the console and the demo.

pub(crate) mod cli;
pub(crate) mod console;
pub(crate) mod demo;
