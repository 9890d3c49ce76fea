//! Opens and closes the TCP port to match the config and the flags. Failing to open it does not stop the engine.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use axum::Router;
use tokio::sync::watch;

use crate::config::{Config, Listen};
use crate::daemon::api::{Port, Tokens};
use crate::daemon::driver::Handle;

/// At boot, the address or the certificate may not be available yet.
const RETRY_EVERY: Duration = Duration::from_secs(3);

/// Settings from the command line. Each takes the place of its key in `[listen]`.
#[derive(Debug, Clone, Default)]
pub(crate) struct ListenFlags {
    pub address: Option<SocketAddr>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub insecure: bool,
}

impl ListenFlags {
    fn merged_with(&self, config: &Config) -> Option<Listen> {
        let configured = config.listen.as_ref();
        let address = self.address.or(configured.map(|listen| listen.address))?;
        Some(Listen {
            address,
            tls_cert: self.tls_cert.clone().or_else(|| configured?.tls_cert.clone()),
            tls_key: self.tls_key.clone().or_else(|| configured?.tls_key.clone()),
            // The config's `insecure` applies only to the config's own address.
            insecure: self.insecure || configured.is_some_and(|listen| listen.insecure && listen.address == address),
        })
    }
}

pub(super) struct Listening {
    pub handle: Handle,
    pub router: Router,
    pub flags: ListenFlags,
    /// The port's URL, while it is open.
    pub url: watch::Sender<Option<String>>,
}

impl Listening {
    /// Calls `ready` once the first attempt's result can be seen. Returns when the engine is stopping.
    pub async fn run(self, mut config: watch::Receiver<Config>, ready: impl FnOnce()) {
        let mut ready = Some(ready);
        loop {
            let wanted = self.flags.merged_with(&config.borrow_and_update());
            let (port, problem) = match &wanted {
                Some(wanted) => {
                    Port::open(wanted).await.map_or_else(|error| (None, Some(error.message)), |port| (Some(port), None))
                }
                None => (None, None),
            };
            self.url.send_replace(port.as_ref().map(|port| port.url.clone()));
            if self.handle.set_port_warning(problem.clone()).await.is_err() {
                return;
            }
            ready.take().into_iter().for_each(|ready| ready());
            let serve = async {
                match (port, problem) {
                    (Some(port), _) => port.serve(Tokens::of(&self.handle.home), self.router.clone()).await,
                    (_, Some(_)) => tokio::time::sleep(RETRY_EVERY).await,
                    _ => std::future::pending().await,
                }
            };
            tokio::select! {
                () = serve => {}
                true = async { config.wait_for(|config| self.flags.merged_with(config) != wanted).await.is_ok() } => {}
            }
        }
    }
}
