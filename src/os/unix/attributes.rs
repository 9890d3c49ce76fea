//! The umask, the niceness and the resource limits, which a run gets from its caller and not from the engine.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getpriority_process, getrlimit, setpriority_process, setrlimit, umask};

use crate::model::{ProcessAttributes, ResourceLimit};

const RESOURCES: [(&str, Resource); 8] = [
    ("as", Resource::As),
    ("core", Resource::Core),
    ("cpu", Resource::Cpu),
    ("data", Resource::Data),
    ("fsize", Resource::Fsize),
    ("nofile", Resource::Nofile),
    ("nproc", Resource::Nproc),
    ("stack", Resource::Stack),
];

/// Those that a child of this process gets.
pub(crate) fn own_attributes() -> Option<Box<ProcessAttributes>> {
    // It can be read only by setting it. Meanwhile another thread's file can only be more private than intended.
    let mask = umask(Mode::RWXG | Mode::RWXO);
    umask(mask);
    let limit = |(name, resource): (&str, Resource)| {
        let Rlimit { current, maximum } = getrlimit(resource);
        let before_raising = super::spawn::original_descriptor_limit().filter(|_| resource == Resource::Nofile);
        (name.to_owned(), ResourceLimit { soft: before_raising.or(current), hard: maximum })
    };
    #[allow(clippy::useless_conversion, reason = "the type differs between platforms")]
    let umask = mask.bits().try_into().ok()?;
    Some(Box::new(ProcessAttributes { umask, nice: niceness(), limits: RESOURCES.map(limit).into() }))
}

/// The names of those that no child of this process can get: only root can raise a priority or a hard limit.
pub(crate) fn attributes_out_of_reach(wanted: &ProcessAttributes) -> Vec<String> {
    if super::users::uid() == 0 {
        return Vec::new();
    }
    let is_too_high = |&(name, resource): &(&str, Resource)| {
        wanted.limits.get(name).is_some_and(|limit| lower(limit.soft, getrlimit(resource).maximum) != limit.soft)
    };
    let limits = RESOURCES.into_iter().filter(is_too_high).map(|(name, _)| format!("{name} limit"));
    (wanted.nice < niceness()).then(|| "niceness".to_owned()).into_iter().chain(limits).collect()
}

/// Lifts the limits on processor time and file size as far as this process may. They were meant for a command, and would
/// end a process that serves others for days.
pub(crate) fn lift_lifetime_limits() {
    [Resource::Cpu, Resource::Fsize].into_iter().for_each(|resource| set_nearest(resource, None, None));
}

/// Sheds what this process inherited from the command that happened to start it, as far as it may.
pub(crate) fn reset_attributes() {
    lift_lifetime_limits();
    [Resource::As, Resource::Data].into_iter().for_each(|resource| set_nearest(resource, None, None));
    // A stricter umask stays, since jobs may rely on it for privacy.
    umask(umask(Mode::RWXG | Mode::RWXO) | Mode::WGRP | Mode::WOTH);
    let _ = setpriority_process(None, 0);
}

/// It only makes system calls.
fn set_nearest(resource: Resource, soft: Option<u64>, hard: Option<u64>) {
    if setrlimit(resource, Rlimit { current: soft, maximum: hard }).is_err() {
        let maximum = lower(hard, getrlimit(resource).maximum);
        let _ = setrlimit(resource, Rlimit { current: lower(soft, maximum), maximum });
    }
}

/// Gives the command these attributes, or the nearest that this process may give.
#[allow(unsafe_code)]
pub(super) fn apply_to(command: &mut Command, wanted: &ProcessAttributes) {
    #[allow(clippy::useless_conversion, reason = "a mode has 32 bits on Linux, and 16 on macOS")]
    let (mask, nice) = (Mode::from_bits_truncate(wanted.umask.into()), wanted.nice);
    let limits = RESOURCES.map(|(name, resource)| (resource, wanted.limits.get(name).copied()));
    let apply = move || {
        umask(mask);
        let _ = setpriority_process(None, nice);
        for (resource, limit) in limits {
            limit.into_iter().for_each(|ResourceLimit { soft, hard }| set_nearest(resource, soft, hard));
        }
        Ok(())
    };
    // SAFETY: between fork and exec the closure only makes system calls; it takes no lock and allocates nothing.
    unsafe { command.pre_exec(apply) };
}

fn niceness() -> i32 {
    getpriority_process(None).unwrap_or(0)
}

/// `None` is no limit.
fn lower(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.into_iter().chain(other).min()
}
