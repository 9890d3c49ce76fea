//! The clock that counts from boot, and the number of the boot.

use std::ptr::null_mut;
use std::sync::LazyLock;

use windows_sys::Win32::Foundation::ERROR_SUCCESS;
use windows_sys::Win32::System::Registry::{HKEY_LOCAL_MACHINE, RRF_RT_REG_DWORD, RegGetValueW};
use windows_sys::Win32::System::WindowsProgramming::QueryUnbiasedInterruptTime;

use super::win32::wide;
use crate::model::{Awake, BootId, Millis, ProcessId, Timestamp};

const TICKS_PER_MS: u64 = 10_000;

/// Stands still while the machine sleeps or hibernates.
pub(crate) fn awake() -> Awake {
    let mut ticks = 0;
    // SAFETY: the pointer comes from a reference that outlives the call, which fails only for null.
    unsafe { QueryUnbiasedInterruptTime(&mut ticks) };
    Awake(ticks / TICKS_PER_MS)
}

/// The system's boot count. If that is missing, processes are still distinct, since their start times are absolute.
pub(crate) fn boot() -> BootId {
    static BOOT: LazyLock<String> = LazyLock::new(|| boot_count().map(|count| count.to_string()).unwrap_or_default());
    BootId(BOOT.clone())
}

fn boot_count() -> Option<u32> {
    let key = wide(r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters");
    let name = wide("BootId");
    let mut count = 0_u32;
    let mut size = u32::BITS / 8;
    // SAFETY: both names end in a zero, and `count` has `size` bytes.
    let status = unsafe {
        let count = (&raw mut count).cast();
        RegGetValueW(HKEY_LOCAL_MACHINE, key.as_ptr(), name.as_ptr(), RRF_RT_REG_DWORD, null_mut(), count, &mut size)
    };
    (status == ERROR_SUCCESS).then_some(count)
}

/// When a process started, by the wall clock as it was set then.
pub(crate) fn started_at(process: &ProcessId) -> Option<Timestamp> {
    const MS_FROM_1601_TO_1970: u64 = 11_644_473_600_000;
    Some(Timestamp::default() + Millis((process.start / TICKS_PER_MS).checked_sub(MS_FROM_1601_TO_1970)?))
}
