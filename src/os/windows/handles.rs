//! What can be seen inside another process. Whatever can't be is left out.

use std::path::PathBuf;

use windows_sys::Win32::Foundation::{ERROR_INSUFFICIENT_BUFFER, NO_ERROR};
use windows_sys::Win32::NetworkManagement::IpHelper::{
    GetExtendedTcpTable, MIB_TCP6ROW_OWNER_PID as Row6, MIB_TCPROW_OWNER_PID as Row4, TCP_TABLE_OWNER_PID_LISTENER,
};

const AF_INET: u32 = 2;
const AF_INET6: u32 = 23;

/// Always empty: Windows has no documented call that lists them.
pub(crate) fn open_files(_pid: u32) -> Vec<PathBuf> {
    Vec::new()
}

/// Always false: Windows has no documented call that reads it. Only searches for orphans use this.
pub(crate) fn has_environment(_pid: u32, _entries: &[String]) -> bool {
    false
}

/// Whether it is seen to listen on this TCP port.
pub(crate) fn listens_on(pid: u32, port: u16) -> bool {
    use std::mem::offset_of;
    let layouts = [
        (AF_INET, size_of::<Row4>(), offset_of!(Row4, dwLocalPort), offset_of!(Row4, dwOwningPid)),
        (AF_INET6, size_of::<Row6>(), offset_of!(Row6, dwLocalPort), offset_of!(Row6, dwOwningPid)),
    ];
    layouts.into_iter().any(|(family, row_bytes, port_at, pid_at)| {
        let table = listeners(family);
        let Some((&count, rows)) = table.split_first() else { return false };
        // The port is in the low half of its word, in the network's order of bytes.
        let is_wanted = |row: &[u32]| row[pid_at / 4] == pid && u16::from_be(row[port_at / 4] as u16) == port;
        rows.chunks_exact(row_bytes / 4).take(count as usize).any(is_wanted)
    })
}

/// A count, then that many rows, all in words of four bytes.
fn listeners(family: u32) -> Vec<u32> {
    let mut size = 4096_u32;
    loop {
        let mut table = vec![0_u32; size.div_ceil(4) as usize];
        // SAFETY: the table has `size` bytes.
        match unsafe {
            GetExtendedTcpTable(table.as_mut_ptr().cast(), &mut size, 0, family, TCP_TABLE_OWNER_PID_LISTENER, 0)
        } {
            NO_ERROR => return table,
            ERROR_INSUFFICIENT_BUFFER => {}
            _ => return Vec::new(),
        }
    }
}
