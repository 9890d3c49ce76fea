//! What another process has open. Whatever can't be seen is left out.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::Command;

use super::kernel;

pub(crate) fn open_files(pid: u32) -> Vec<PathBuf> {
    let pid = pid.cast_signed();
    let is_file = |descriptor: &libc::proc_fdinfo| descriptor.proc_fdtype.cast_signed() == libc::PROX_FDTYPE_VNODE;
    let files = kernel::descriptors(pid).into_iter().filter(is_file);
    let paths = files.filter_map(|file| kernel::path_of_descriptor(pid, file.proc_fd));
    paths.map(|path| OsString::from_vec(path).into()).collect()
}

/// Whether it is seen to listen on this TCP port. It runs `lsof`, to avoid depending on the layout of the kernel's
/// socket record.
pub(crate) fn listens_on(pid: u32, port: u16) -> bool {
    let mut lsof = Command::new("/usr/sbin/lsof");
    lsof.args(["-nP", "-t", "-a", &format!("-p{pid}"), &format!("-iTCP:{port}"), "-sTCP:LISTEN"]);
    lsof.output().is_ok_and(|found| found.stdout.trim_ascii() == pid.to_string().as_bytes())
}
