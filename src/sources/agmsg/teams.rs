//! Teams and their members, from `teams/*/config.json`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;

use crate::sources::support::files::{self, Cache};
use crate::sources::support::warnings::Warnings;

const MAX_FILE_BYTES: u64 = 16 << 20;
const ESCAPED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

/// An agent name within a team. It prints as `team/name`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Role {
    pub team: String,
    pub agent: String,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.team, self.agent)
    }
}

#[derive(Deserialize)]
pub(super) struct Team {
    pub name: String,
    team_id: Option<String>,
    #[serde(default)]
    agents: BTreeMap<String, Member>,
    #[serde(default)]
    renamed: Vec<Rename>,
    #[serde(default)]
    drivers: serde_json::Value,
}

#[derive(Deserialize)]
pub(super) struct Member {
    member_id: Option<String>,
    #[serde(default)]
    pub registrations: Vec<Registration>,
}

#[derive(Deserialize)]
pub(super) struct Registration {
    #[serde(rename = "type")]
    pub kind: String,
    pub project: String,
}

#[derive(Deserialize)]
struct Rename {
    from: String,
    to: String,
}

impl Team {
    pub fn has_own_store(&self) -> bool {
        self.drivers["partition"] == "per-team"
    }

    fn role(&self, agent: &str) -> Role {
        Role { team: self.name.clone(), agent: agent.to_owned() }
    }
}

pub(super) struct Roster {
    pub teams: Vec<Arc<Team>>,
    /// Every team could be read, so a name that is not here does not exist.
    pub complete: bool,
}

impl Roster {
    pub fn members(&self) -> impl Iterator<Item = (Role, &Member)> {
        self.teams.iter().flat_map(|team| team.agents.iter().map(|(name, member)| (team.role(name), member)))
    }

    pub fn has(&self, role: &Role) -> bool {
        self.teams.iter().any(|team| team.name == role.team && team.agents.contains_key(&role.agent))
    }

    /// Parses the `<team>__<agent>` key in a file name, which uses either names or ids. A name may itself contain `__`,
    /// so the key is matched against the known teams before it is split.
    pub fn role_from_key(&self, key: &str) -> Role {
        let escape = |name: &str| utf8_percent_encode(name, ESCAPED_IN_KEYS).to_string();
        let unescape = |name: &str| percent_decode_str(name).decode_utf8_lossy().into_owned();
        let mut former_member = None;
        for team in &self.teams {
            let rest = |start: &str| key.strip_prefix(start)?.strip_prefix("__");
            let by_id = team.team_id.as_deref().and_then(rest);
            if let Some((name, _)) =
                team.agents.iter().find(|(_, it)| by_id.is_some() && it.member_id.as_deref() == by_id)
            {
                return team.role(name);
            }
            match rest(&escape(&team.name)).map(|agent| team.role(&unescape(agent))) {
                Some(role) if self.has(&role) => return role,
                role => former_member = former_member.or(role),
            }
        }
        let (team, agent) = key.split_once("__").unwrap_or((key, ""));
        former_member.unwrap_or_else(|| Role { team: unescape(team), agent: unescape(agent) })
    }

    /// The latest name of a member that was renamed.
    pub fn renamed_to(&self, role: &Role) -> Option<&str> {
        let mut name = None;
        for rename in &self.teams.iter().find(|team| team.name == role.team)?.renamed {
            if rename.from == name.unwrap_or(role.agent.as_str()) {
                name = Some(rename.to.as_str());
            }
        }
        name
    }
}

#[derive(Default)]
pub(super) struct Teams(Cache<Team>);

impl Teams {
    pub fn read(&mut self, home: &Path, warnings: &mut Warnings) -> Roster {
        let folders = warnings.ok_or_warn(files::list(&home.join("teams")));
        let mut roster = Roster { teams: Vec::new(), complete: folders.is_some() };
        for folder in folders.unwrap_or_default() {
            match warnings.ok_or_warn(self.0.get(&folder.join("config.json"), |path| files::json(path, MAX_FILE_BYTES)))
            {
                Some(team) => roster.teams.extend(team),
                None => roster.complete = false,
            }
        }
        self.0.sweep();
        roster
    }
}
