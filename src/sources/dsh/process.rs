//! Finds the host's process by its port, since it keeps no pid file.

use std::cell::RefCell;

use crate::model::{Awake, Liveness, Millis, ProcessId};
use crate::os;
use crate::sources::support::http::Address;

/// The search reads every process, so one that found nothing is not repeated sooner.
const SEARCH_INTERVAL: Millis = Millis::secs(30);

#[derive(Default)]
pub(super) struct HostProcess {
    /// `None` for a host on another box.
    port: Option<u16>,
    searched: RefCell<Option<(Awake, Option<ProcessId>)>>,
}

impl HostProcess {
    pub fn at(address: &Address) -> Self {
        let url = address.route(&[]);
        let is_local = url.host_str().is_some_and(|host| {
            host == "localhost"
                || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        });
        Self { port: url.port_or_known_default().filter(|_| is_local), searched: RefCell::default() }
    }

    pub fn find(&self) -> Option<ProcessId> {
        let port = self.port?;
        let mut searched = self.searched.borrow_mut();
        match &*searched {
            Some((_, Some(process))) if os::liveness(process) == Liveness::Alive => Some(process.clone()),
            Some((at, None)) if os::awake().since(*at) < SEARCH_INTERVAL => None,
            _ => searched.insert((os::awake(), os::listener_on(port).and_then(|pid| os::identify(pid).ok()))).1.clone(),
        }
    }

    /// Whether its command is that of DeepSeek Harness. `None` if it can't be seen.
    pub fn is_dsh(&self) -> Option<bool> {
        let argv = os::inspect(self.find()?.pid)?.argv;
        Some(argv.iter().take(4).any(|word| word.contains("dsh") || word.to_lowercase().contains("deepseek")))
    }
}
