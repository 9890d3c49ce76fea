//! The listener's certificate, read again when its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::model::{Error, Result};

pub(super) struct Tls {
    files: [PathBuf; 2],
    modified: [Option<SystemTime>; 2],
    acceptor: TlsAcceptor,
}

impl Tls {
    pub fn load(cert: &Path, key: &Path) -> Result<Self> {
        let files = [cert.to_owned(), key.to_owned()];
        Ok(Self { modified: modified(&files), acceptor: acceptor(cert, key)?, files })
    }

    /// The handshake for one connection. While a renewal is half written, the old certificate serves.
    pub fn accept(&mut self, stream: TcpStream) -> tokio_rustls::Accept<TcpStream> {
        if modified(&self.files) != self.modified {
            self.modified = modified(&self.files);
            match acceptor(&self.files[0], &self.files[1]) {
                Ok(renewed) => self.acceptor = renewed,
                Err(error) => tracing::warn!("the old certificate stays in use: {error}"),
            }
        }
        self.acceptor.accept(stream)
    }
}

fn modified(files: &[PathBuf; 2]) -> [Option<SystemTime>; 2] {
    files.each_ref().map(|file| file.metadata().and_then(|metadata| metadata.modified()).ok())
}

fn acceptor(cert: &Path, key: &Path) -> Result<TlsAcceptor> {
    let read = |file: &Path| std::fs::read(file).map_err(Error::context(format!("can't read {}", file.display())));
    // A parser's own error may quote the file, and one of the two is a secret.
    let lacks = |file: &Path, what: &str| Error::invalid(format!("{} holds no {what} in PEM form", file.display()));
    let chain = CertificateDer::pem_slice_iter(&read(cert)?).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| lacks(cert, "certificate"))?;
    let secret = PrivateKeyDer::from_pem_slice(&read(key)?).map_err(|_| lacks(key, "unencrypted private key"))?;
    let config = ServerConfig::builder_with_provider(Arc::new(crate::os::net::crypto()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(Error::context(format!("can't use {} with {}", cert.display(), key.display())))?;
    Ok(Arc::new(config).into())
}
