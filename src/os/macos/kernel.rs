//! The calls that ask the kernel about processes, made safe. Whatever it refuses comes back empty.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// Refused for another user's process.
pub(super) fn bsd_info(pid: c_int) -> Option<libc::proc_bsdinfo> {
    /// Without this a zombie is "no such process" here, while `kill` still finds it.
    const ZOMBIES_TOO: u64 = 1;
    // SAFETY: the structure is all integers, and the call writes at most `size` bytes.
    unsafe { filled(|buffer, size| libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, ZOMBIES_TOO, buffer, size)) }
}

pub(super) fn all_pids() -> Vec<c_int> {
    // SAFETY: the call writes at most `size` bytes of pids, and returns how many pids.
    unsafe { listed(|buffer, size| libc::proc_listallpids(buffer, size)) }
}

pub(super) fn child_pids(parent: c_int) -> Vec<c_int> {
    // SAFETY: the call writes at most `size` bytes of pids, and returns how many pids.
    unsafe { listed(|buffer, size| libc::proc_listchildpids(parent, buffer, size)) }
}

pub(super) fn descriptors(pid: c_int) -> Vec<libc::proc_fdinfo> {
    const EACH: c_int = size_of::<libc::proc_fdinfo>() as c_int;
    // SAFETY: the call writes at most `size` bytes of entries, and returns how many bytes.
    unsafe { listed(|buffer, size| libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, buffer, size) / EACH) }
}

pub(super) fn path_of_descriptor(pid: c_int, descriptor: c_int) -> Option<Vec<u8>> {
    const PROC_PIDFDVNODEPATHINFO: c_int = 2;
    /// `vnode_fdinfowithpath` of `sys/proc_info.h`, which the libc crate lacks.
    #[repr(C)]
    struct WithPath {
        _proc_fileinfo: [u64; 3],
        vnode: libc::vnode_info_path,
    }
    // SAFETY: the structure is all integers, and the call writes at most `size` bytes.
    let info: WithPath =
        unsafe { filled(|buffer, size| libc::proc_pidfdinfo(pid, descriptor, PROC_PIDFDVNODEPATHINFO, buffer, size)) }?;
    Some(info.vnode.vip_path.as_flattened().iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect())
}

/// The count of arguments, the program's path, padding, the arguments and the environment.
pub(super) fn start_block(pid: c_int) -> Option<Vec<u8>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    // SAFETY: it takes no pointer.
    let most = usize::try_from(unsafe { libc::sysconf(libc::_SC_ARG_MAX) }).ok()?;
    // The kernel answers a buffer that is too small with the wrong part of the block, and no error.
    let mut block = vec![0_u8; most];
    let mut size = most;
    // SAFETY: the name has three parts, and the buffer `size` bytes.
    let failed = unsafe { libc::sysctl(name.as_mut_ptr(), 3, block.as_mut_ptr().cast(), &mut size, null_mut(), 0) };
    block.truncate(size);
    (failed == 0).then_some(block)
}

pub(super) fn short_text(name: &CStr) -> Option<String> {
    let mut text = [0_u8; 64];
    let mut size = text.len();
    // SAFETY: the name ends in a zero, and the buffer has `size` bytes.
    let failed = unsafe { libc::sysctlbyname(name.as_ptr(), text.as_mut_ptr().cast(), &mut size, null_mut(), 0) };
    let text = CStr::from_bytes_until_nul(&text).ok().filter(|_| failed == 0)?;
    Some(text.to_string_lossy().into_owned())
}

/// # Safety
/// Any bytes must make a valid `T`. `call` may write no more than the size it is given, and returns how many bytes.
unsafe fn filled<T>(call: impl FnOnce(*mut c_void, c_int) -> c_int) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    let size = c_int::try_from(size_of::<T>()).ok()?;
    // SAFETY: every byte is set, and the caller vouches that any will do.
    (call(value.as_mut_ptr().cast(), size) == size).then(|| unsafe { value.assume_init() })
}

/// # Safety
/// `call` may write no more bytes than the size it is given, and returns how many valid `T` it wrote.
unsafe fn listed<T>(call: impl Fn(*mut c_void, c_int) -> c_int) -> Vec<T> {
    let mut room = 256;
    // A list that does not fit is cut off with no error, so a full buffer is tried again, larger.
    while let Ok(size) = c_int::try_from(room * size_of::<T>()) {
        let mut list = Vec::<T>::with_capacity(room);
        let count = usize::try_from(call(list.as_mut_ptr().cast(), size)).unwrap_or(0);
        if count < room {
            // SAFETY: the caller vouches that this many were written, and they are within the capacity.
            unsafe { list.set_len(count) };
            return list;
        }
        room *= 4;
    }
    Vec::new()
}
