//! `serve`, `stop` and `restart`. None of them touches a run.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;

use super::{Context, output};
use crate::client::EngineRecord;
use crate::config::Listen;
use crate::daemon::{self, Host, ListenFlags, Mode, Options};
use crate::model::{Done, Result};
use crate::{client, os};

#[derive(Args)]
pub(super) struct ServeArgs {
    /// First stop the engine that is running, if there is one
    #[arg(long)]
    take_over: bool,
    /// Print nothing but errors
    #[arg(long)]
    quiet: bool,
    /// Also serve the API on this IP address and port, to those who have a token
    #[arg(long, value_name = "ADDR", value_parser = Listen::parse_address)]
    listen: Option<SocketAddr>,
    /// The certificate chain for that port, in PEM form
    #[arg(long, value_name = "FILE", requires_all = ["listen", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Allow plain HTTP off loopback, where anyone on the way can read tokens
    #[arg(long, requires = "listen")]
    insecure: bool,
    /// Have a restarter bring this engine back if it crashes
    #[arg(long, hide = true)]
    background: bool,
    /// Give up unless the last engine crashed and no stop has come since
    #[arg(long, hide = true)]
    after_crash: bool,
}

pub(super) async fn serve(context: &Context, args: ServeArgs) -> Result<()> {
    context.refuse_if_read_only()?;
    context.refuse_other_source()?;
    context.home.create()?;
    // The first poll installs the handlers, so that any later signal stops the engine cleanly.
    let mut signalled = std::pin::pin!(os::shutdown_signal());
    if futures_util::FutureExt::now_or_never(&mut signalled).is_some() {
        return Ok(());
    }
    if args.take_over {
        client::stop_engine(&context.home).await?;
    }
    if args.background {
        os::reset_attributes();
    }
    let _log = daemon::start_logging(&context.home);
    let ServeArgs { listen: address, tls_cert, tls_key, insecure, .. } = args;
    let listen = ListenFlags { address, tls_cert, tls_key, insecure };
    let mode = if args.background { Mode::Background { after_crash: args.after_crash } } else { Mode::Foreground };
    let mut host =
        Host::start_with(context.home.clone(), Options { mode, sources: context.flags.source.clone(), listen })?;
    if !args.quiet {
        output::notice(format!("serving {} as pid {}", context.home.path().display(), std::process::id()));
        if let Ok(Some((_, engine))) = client::running_engine(&context.home).await {
            engine.listening.iter().for_each(|url| output::notice(format!("listening on {url}")));
            engine.warnings.iter().for_each(output::notice);
        }
    }
    tokio::select! {
        () = signalled => Ok(()),
        stopped = host.stopped() => stopped,
    }
}

pub(super) async fn stop(context: &Context) -> Result<()> {
    context.refuse_if_read_only()?;
    context.refuse_other_source()?;
    let stopped = client::stop_engine(&context.home).await?;
    // Without its record, an engine that has just crashed is not brought back. One may have come back just before.
    let has_crashed = EngineRecord::read(&context.home).is_some();
    EngineRecord::remove(&context.home);
    let successor = if has_crashed { client::stop_engine(&context.home).await? } else { None };
    context.report(&Done::with_message(match successor.or(stopped) {
        Some(engine) => {
            format!("stopped the engine (pid {}); runs go on, but nothing fires and no limit is enforced", engine.pid)
        }
        None => "no engine was running".to_owned(),
    }))
}

pub(super) async fn restart(context: &Context) -> Result<()> {
    context.refuse_if_read_only()?;
    context.refuse_other_source()?;
    client::check_can_start(&context.home)?;
    let last = EngineRecord::read(&context.home).filter(|last| last.is_background || context.home.has_engine());
    client::stop_engine(&context.home).await?;
    let engine = context.start_successor("restart", &last.unwrap_or_default().flags).await?;
    engine.warnings.iter().for_each(output::notice);
    context.report(&Done::with_message(format!("engine {} is running as pid {}", engine.version, engine.pid)))
}
