//! What `fleet init`, `fleet ls`, `fleet forget` and `doctor` ask of the database.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::database::{Database, Function, SCHEMA_VERSION};
use super::member::Identity;
use crate::model::{BoxRow, Done, Error, FLEET, Name, Result, Span, Timestamp, describe_hold};
use crate::os::{self, Home};

/// The step at each index makes the version after it.
const MIGRATIONS: [&str; SCHEMA_VERSION as usize] = [include_str!("sql/tables.sql")];
/// These are replaced whole by each `fleet init`.
const FUNCTIONS: [&str; 6] = [
    include_str!("sql/clock.sql"),
    include_str!("sql/holds.sql"),
    include_str!("sql/reminders.sql"),
    include_str!("sql/box.sql"),
    include_str!("sql/console.sql"),
    include_str!("sql/roles.sql"),
];
const INIT_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_SILENT_AFTER: Span = Span::secs(6);
const MAX_SILENT_AFTER: Span = Span::secs(3600);

/// What `doctor` learns.
#[derive(Deserialize)]
pub(crate) struct Examination {
    /// Why this box is not let in.
    pub refused: Option<String>,
    pub server_version: String,
    pub has_synchronous_replica: bool,
    pub now: Timestamp,
}

#[derive(Deserialize)]
struct BoxList {
    now: Timestamp,
    boxes: Vec<BoxRow>,
}

pub(crate) fn check_silent_after(span: Span) -> Result<Span> {
    if !(MIN_SILENT_AFTER..=MAX_SILENT_AFTER).contains(&span) {
        return Err(Error::invalid(format!("silent-after must be from {MIN_SILENT_AFTER} to {MAX_SILENT_AFTER}")));
    }
    Ok(span)
}

/// Moves the times from the server's clock to ours, since ages are counted on that.
pub(super) fn localize(boxes: &mut [BoxRow], source: &str, server_now: Timestamp) {
    let now = os::wall();
    for row in boxes {
        row.seen_at = now - server_now.since(row.seen_at);
        source.clone_into(&mut row.source);
    }
}

impl Database {
    /// Makes or upgrades the schema and the roles, in one transaction.
    pub async fn init(&self, silent_after: Option<Span>) -> Result<Done> {
        let encoding = self.value("SHOW server_encoding").await?;
        if encoding != "UTF8" {
            return Err(Error::refused(format!(
                "the database's encoding is {encoding}; create one with ENCODING 'UTF8'"
            )));
        }
        let stored = self.stored_version().await?;
        let Some(steps) = MIGRATIONS.get(stored..) else {
            return Err(Error::refused(format!(
                "the schema has version {stored}, and this unstuck knows only version {SCHEMA_VERSION}; upgrade unstuck here"
            )));
        };
        let silent_after = silent_after.and_then(Span::finite).map_or_else(|| "NULL".to_owned(), |it| it.0.to_string());
        let script = format!(
            "{}{}
             UPDATE unstuck.fleet
             SET version = {SCHEMA_VERSION}, silent_after_ms = coalesce({silent_after}, silent_after_ms);
             SELECT string_agg(role, ', ') FROM unnest('{{unstuck_box,unstuck_viewer,unstuck_operator}}'::text[]) role
             WHERE to_regrole(role) IS NULL",
            steps.concat(),
            FUNCTIONS.concat(),
        );
        let missing = self.value(&script).await?;
        let warning = format!("this user may not create the roles {missing}; create them, and run this again");
        let verb = match stored {
            0 => "made",
            _ if steps.is_empty() => "kept",
            _ => "upgraded",
        };
        let location = self.location().unwrap_or_default();
        let done =
            Done::with_message(format!("{verb} the fleet in {location}; its schema has version {SCHEMA_VERSION}"));
        Ok(Done { warnings: Vec::from_iter((!missing.is_empty()).then_some(warning)), ..done })
    }

    /// 0 if there is no schema.
    async fn stored_version(&self) -> Result<usize> {
        if self.value("SELECT to_regclass('unstuck.fleet')").await?.is_empty() {
            return Ok(0);
        }
        let version = self.value("SELECT version FROM unstuck.fleet").await?;
        version.parse().map_err(Error::context("can't read the schema's version"))
    }

    /// The first column of the last row. It is empty for a null.
    pub(super) async fn value(&self, sql: &str) -> Result<String> {
        let mut value = String::new();
        self.query(sql, INIT_TIMEOUT, |[first, ..]| first.unwrap_or_default().clone_into(&mut value)).await?;
        Ok(value)
    }

    /// Silent boxes come first.
    pub async fn boxes(&self) -> Result<Vec<BoxRow>> {
        let BoxList { now, mut boxes } = self.call(Function::ListBoxes, &json!({})).await?;
        localize(&mut boxes, FLEET, now);
        boxes.sort_by_key(|row| row.state);
        Ok(boxes)
    }

    pub async fn forget(&self, name: &Name) -> Result<Done> {
        let freed: Vec<String> = self.call(Function::Forget, &json!({ "box": name })).await?;
        let freed = freed.iter().map(|hold| format!(", and freed {}", describe_hold(hold)));
        Ok(Done::with_message(format!("forgot box {name}{}", freed.collect::<String>())))
    }

    pub async fn examine(&self, home: &Home, name: &Name) -> Result<Examination> {
        let Identity { secret, boot, .. } = Identity::read(home)?.unwrap_or_default();
        self.call(Function::Examine, &json!({ "box": name, "secret": secret, "boot": boot })).await
    }
}
