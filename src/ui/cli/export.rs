//! `export`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::{Context, list, output};
use crate::export::{self, Format};
use crate::model::Result;

#[derive(Args)]
pub(super) struct ExportArgs {
    /// The format [default: by the file's extension, else json]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(super) async fn export(context: &Context, args: ExportArgs) -> Result<()> {
    let file = args.output.filter(|path| path.as_os_str() != "-");
    let by_extension = || Format::from_str(file.as_ref()?.extension()?.to_str()?, true).ok();
    let format = args.format.or_else(by_extension).unwrap_or(Format::Json);
    let snapshot = context.snapshot().await?;
    match file {
        Some(path) => {
            export::save(&snapshot, format, &path).map(|()| output::notice(format!("wrote {}", path.display())))?
        }
        None => output::write(&export::render(&snapshot, format))?,
    }
    list::require_local(&snapshot)
}
