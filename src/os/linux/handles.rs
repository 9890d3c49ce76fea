//! What another process has open. Whatever can't be seen is left out.

use std::path::PathBuf;

/// The paths of its open files. One that was removed has ` (deleted)` after its name.
pub(crate) fn open_files(pid: u32) -> Vec<PathBuf> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|descriptor| std::fs::read_link(descriptor.path()).ok()).collect()
}

pub(crate) fn working_directory(pid: u32) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// Whether it is seen to listen on this TCP port.
pub(crate) fn listens_on(pid: u32, port: u16) -> bool {
    listening_ports(&[pid]).contains(&port)
}

/// The TCP ports that these processes are seen to listen on.
pub(crate) fn listening_ports(pids: &[u32]) -> Vec<u16> {
    const LISTENING: &str = "0A";
    let files: Vec<PathBuf> = pids.iter().flat_map(|pid| open_files(*pid)).collect();
    let tables = ["tcp", "tcp6"].map(|table| std::fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, _, _, inode, ..] if files.contains(&format!("socket:[{inode}]").into()) => {
            u16::from_str_radix(local.rsplit(':').next()?, 16).ok()
        }
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listening_process_listens_on_the_port() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        assert!(listens_on(std::process::id(), port));
        assert!(!listens_on(std::os::unix::process::parent_id(), port));
    }
}
