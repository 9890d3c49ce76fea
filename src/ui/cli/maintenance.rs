//! `rename`, `prune` and `backup`.

use std::path::Path;

use super::Context;
use crate::client::wire::{self, Prune, Rename};
use crate::model::{Done, Error, Name, Pruned, Result, Span, text};
use crate::os::Home;
use crate::sources;
use crate::{os, store};

pub(super) async fn rename(context: &Context, session: String, to: Name) -> Result<()> {
    context.report(&context.engine().await?.post(wire::RENAME, &Rename { session, to }).await?)
}

pub(super) async fn prune(context: &Context, older_than: Option<Span>, apply: bool) -> Result<()> {
    context.refuse_other_source()?;
    let older_than = older_than.unwrap_or(context.config().retention.history);
    let pruned: Pruned = if apply {
        context.engine().await?.post(wire::PRUNE, &Prune { older_than: Some(older_than), apply }).await?
    } else {
        context.warn_if_no_engine();
        sources::read_store(&context.home, |view| view.prunable(older_than))?
    };
    context.print(&pruned, || {
        let sessions: String = pruned.sessions.iter().map(|name| format!("  {}\n", text::sanitize(name))).collect();
        match apply {
            true => format!("removed what was older than {older_than}: {pruned}\n{sessions}"),
            false => format!("--apply would remove what is older than {older_than}: {pruned}\n{sessions}"),
        }
    })
}

pub(super) fn backup(context: &Context, folder: &Path) -> Result<()> {
    context.refuse_other_source()?;
    if std::fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::refused(format!("{} is not empty, and a backup overwrites nothing", folder.display())));
    }
    let copy = Home::locate(Some(folder))?;
    os::create_private_dir(folder).map_err(Error::context(format!("can't create {}", folder.display())))?;
    store::back_up(&context.home, &copy.store())?;
    if let Some(config) = &context.config().path {
        let copied = std::fs::read(config).and_then(|text| os::replace_file(&folder.join("config.toml"), &text));
        copied.map_err(Error::context(format!("can't copy {}", config.display())))?;
    }
    store::verify(&copy)?;
    context.report(&Done::with_message(format!(
        "copied {} to {}, without the runs' logs",
        context.home.path().display(),
        folder.display()
    )))
}
