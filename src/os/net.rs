//! The one place where an HTTP client is set up.

use std::net::ToSocketAddrs;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};

/// An HTTP client builder. With `tls` false it trusts no certificate, which saves loading the system's roots.
#[cfg(feature = "tls")]
pub(crate) fn client(tls: bool) -> reqwest::ClientBuilder {
    static PROVIDER: std::sync::Once = std::sync::Once::new();
    // This fails only if the program that embeds us has installed one, which serves as well.
    PROVIDER.call_once(|| drop(crypto().install_default()));
    if tls { named() } else { named().tls_certs_only([]) }
}

#[cfg(feature = "tls")]
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the provider that has it is a large C build")]
pub(crate) fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// This build has no TLS, so a request to an `https` address fails and says so.
#[cfg(not(feature = "tls"))]
pub(crate) fn client(_tls: bool) -> reqwest::ClientBuilder {
    named()
}

fn named() -> reqwest::ClientBuilder {
    reqwest::Client::builder().user_agent(concat!("unstuck/", env!("CARGO_PKG_VERSION"))).dns_resolver(Resolver)
}

/// The system's resolver. The client's own way to call it panics when no thread can start.
struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let found = super::try_blocking(move || (name.as_str(), 0).to_socket_addrs());
        Box::pin(async { Ok(Box::new(found.await??) as Addrs) })
    }
}

/// Why a request failed, without its URL, which may hold a secret.
pub(crate) fn cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "no answer in time".to_owned();
    }
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

pub(crate) fn is_loopback(url: &reqwest::Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
