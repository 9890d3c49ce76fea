//! How an engine was started.

use super::ListenFlags;
use crate::sources::SourceFlag;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Inside a console or another program.
    Embedded,
    /// By a person or a service manager, who decides what follows a crash.
    Foreground,
    /// By a command. With `after_crash`, it starts only in place of an engine that crashed.
    Background { after_crash: bool },
}

pub(crate) struct Options {
    pub mode: Mode,
    pub sources: Vec<SourceFlag>,
    pub listen: ListenFlags,
}

impl Options {
    pub fn embedded(sources: &[SourceFlag]) -> Self {
        Self { mode: Mode::Embedded, sources: sources.to_vec(), listen: ListenFlags::default() }
    }

    /// The flags that make `serve` do the same, in any directory.
    pub fn flags(&self) -> Vec<String> {
        let ListenFlags { address, tls_cert, tls_key, insecure } = &self.listen;
        let path = |path: &Option<_>| Some(std::path::absolute(path.as_ref()?).ok()?.display().to_string());
        let valued =
            [("listen", address.map(|it| it.to_string())), ("tls-cert", path(tls_cert)), ("tls-key", path(tls_key))];
        let sources = self.sources.iter().map(|flag| ("source", flag.absolute()));
        let valued = valued.into_iter().chain(sources).filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        valued.chain(insecure.then(|| "--insecure".to_owned())).collect()
    }
}
