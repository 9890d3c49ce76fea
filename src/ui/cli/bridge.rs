//! `bridge`: what another box's `remote` source runs here through ssh.

use std::sync::Arc;

use super::Context;
use crate::client::Bridge;
use crate::model::Result;
use crate::sources::{Hub, Provider, other_sources};

pub(super) async fn bridge(context: &Context) -> Result<()> {
    // This box's own remotes are left out: two boxes that name each other would loop.
    let mut members =
        other_sources(&context.home, context.config(), &context.flags.source, context.local.clone(), |_| None);
    members.insert(0, context.local.clone() as Arc<dyn Provider>);
    Bridge { home: context.home.clone(), hub: Hub::new(members), read_only: context.flags.read_only }.serve().await;
    Ok(())
}
