//! The systemd unit that starts the engine at boot and keeps it through a logout.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};

use crate::model::{Error, Result, text};
use crate::os::Home;
use crate::{os, sources};

/// These decide which config the engine reads, which time zone it uses, which `ssh` it finds and how alerts get out.
const INHERITED_VARIABLES: [&str; 14] = [
    "HOME",
    "PATH",
    "TZ",
    "XDG_CONFIG_HOME",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    User,
    /// For root.
    System,
}

pub(crate) struct Unit {
    pub name: String,
    pub text: String,
    /// The variables that the engine would use but does not get, since anyone can read a unit.
    pub secrets_left_out: Vec<&'static str>,
    scope: Scope,
}

pub(crate) struct Installed {
    pub file: PathBuf,
    /// Why the user's services will not run while they are logged out, if so.
    pub linger_problem: Option<String>,
}

pub(crate) fn is_installed(home: &Home) -> bool {
    installed_in(home).is_some()
}

fn installed_in(home: &Home) -> Option<Scope> {
    let flag = format!("--home {} ", argument(home.path()).ok()?);
    let unit = |scope: Scope| std::fs::read_to_string(scope.folder().ok()?.join(unit_name(home))).ok();
    [Scope::User, Scope::System].into_iter().find(|scope| unit(*scope).is_some_and(|unit| unit.contains(&flag)))
}

/// Has systemd `start` or `restart` the engine. `None` if the home has no unit.
pub(crate) fn control(home: &Home, verb: &str) -> Option<Result<()>> {
    Some(run_command(&[installed_in(home)?.systemctl(), &[verb, &unit_name(home), "--no-ask-password"]].concat()))
}

impl Scope {
    fn folder(self) -> Result<PathBuf> {
        match self {
            Self::System => Ok("/etc/systemd/system".into()),
            Self::User => etcetera::choose_base_strategy()
                .map(|base| base.config_dir().join("systemd/user"))
                .map_err(Error::context("can't find the folder for user units")),
        }
    }

    /// The command that controls its units.
    pub fn systemctl(self) -> &'static [&'static str] {
        match self {
            Self::User => &["systemctl", "--user"],
            Self::System => &["systemctl"],
        }
    }
}

impl Unit {
    pub fn new(home: &Home, program: &Path, scope: Scope) -> Result<Self> {
        let program = executable(program)?;
        let folder = argument(home.path())?;
        let (user, target) = match scope {
            Scope::User => ("", "default.target"),
            Scope::System => ("User=root\n", "multi-user.target"),
        };
        let names = INHERITED_VARIABLES.into_iter().chain(sources::VARIABLES);
        let (secrets, variables): (Vec<_>, Vec<_>) = names
            .filter_map(|key| Some((key, std::env::var(key).ok()?)))
            .partition(|(key, value)| is_secret(key, value));
        let line = |(key, value): &(&str, String)| format!("Environment={}\n", quote(&format!("{key}={value}")));
        let environment: String = variables.iter().map(line).collect();
        let text = format!(
            "[Unit]\n\
             Description=unstuck engine\n\
             StartLimitIntervalSec=0\n\
             \n\
             [Service]\n\
             ExecStart={program} --home {folder} serve --take-over\n\
             {user}{environment}\
             Restart=on-failure\n\
             RestartSec=2\n\
             # Runs outlive the engine, and the next engine adopts them.\n\
             KillMode=process\n\
             # A run that exhausts memory must not take the engine with it.\n\
             OOMPolicy=continue\n\
             TasksMax=infinity\n\
             \n\
             [Install]\n\
             WantedBy={target}\n"
        );
        Ok(Self {
            name: unit_name(home),
            text,
            secrets_left_out: secrets.into_iter().map(|(key, _)| key).collect(),
            scope,
        })
    }

    /// Writes, enables and starts it. If systemd will not enable it, the folder is left as it was.
    pub fn install(&self) -> Result<Installed> {
        let folder = self.scope.folder()?;
        let file = folder.join(&self.name);
        let earlier = std::fs::read(&file).ok();
        let written = std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&file, &self.text));
        written.map_err(Error::context(format!("can't write {}", file.display())))?;

        let systemctl = |words: &[&str]| run_command(&[self.scope.systemctl(), words].concat());
        if let Err(cause) = systemctl(&["daemon-reload"]).and_then(|()| systemctl(&["enable", &self.name])) {
            let _ = earlier.map_or_else(|| std::fs::remove_file(&file), |text| std::fs::write(&file, text));
            return Err(Error::failed(format!(
                "{cause}; nothing is installed. `unstuck service print` shows the unit"
            )));
        }
        let linger = (self.scope == Scope::User)
            .then(|| run_command(&["loginctl", "--no-ask-password", "enable-linger", &os::user()]));
        systemctl(&["restart", &self.name])
            .map_err(Error::context(format!("{} is enabled, but did not start", self.name)))?;
        Ok(Installed { file, linger_problem: linger.and_then(Result::err).map(|cause| cause.message) })
    }
}

fn is_secret(key: &str, value: &str) -> bool {
    let has_login = key.to_uppercase().ends_with("_PROXY") && value.contains('@');
    has_login || key.ends_with("_TOKEN") || key.ends_with("_PASSWORD")
}

/// Each home has a unit of its own.
fn unit_name(home: &Home) -> String {
    if home.is_default() {
        return "unstuck.service".to_owned();
    }
    let digest = Sha256::digest(normalized(home.path()).as_os_str().as_encoded_bytes());
    format!("unstuck-{}.service", digest.iter().take(4).map(|byte| format!("{byte:02x}")).collect::<String>())
}

/// Removes a trailing slash and `.` components, so that two spellings of a home compare equal.
fn normalized(path: &Path) -> PathBuf {
    path.components().collect()
}

fn run_command(words: &[&str]) -> Result<()> {
    let (program, arguments) = words.split_first().unwrap_or((&"", &[]));
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(Error::context(format!("can't run {program}")))?;
    if output.status.success() {
        return Ok(());
    }
    let result = String::from_utf8_lossy(&output.stderr);
    Err(Error::failed(format!("`{}` failed: {}", words.join(" "), text::sanitize(result.trim()))))
}

fn executable(path: &Path) -> Result<String> {
    let usable = path.to_str().filter(|path| !path.contains(|c: char| c.is_control() || "\"'\\".contains(c)));
    usable.map(quote).ok_or_else(|| {
        Error::invalid(format!("systemd can't run {path:?}: move it to a path with no quote or backslash"))
    })
}

/// In a command's arguments, and only there, systemd also expands `$`.
fn argument(path: &Path) -> Result<String> {
    let word = normalized(path).to_str().map(|path| quote(&path.replace('$', "$$")));
    word.ok_or_else(|| Error::invalid(format!("a unit can't name {path:?}, which is not UTF-8")))
}

fn quote(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-=:".contains(c)) {
        return word.to_owned();
    }
    let escaped = word.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '%' => "%%".to_owned(),
        _ if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn home(path: &str) -> Home {
        Home::locate(Some(Path::new(path))).unwrap()
    }

    #[test]
    fn odd_paths_stay_one_word_with_nothing_expanded() {
        let unit =
            Unit::new(&home("/srv/50% $off \"a\"\n\\"), Path::new("/opt/my tools/unstuck"), Scope::User).unwrap();
        let expected = r#"ExecStart="/opt/my tools/unstuck" --home "/srv/50%% $$off \"a\"\x0a\\" serve --take-over"#;
        assert!(unit.text.lines().any(|line| line == expected), "{}", unit.text);
        assert!(Unit::new(&home("/srv/a"), Path::new("/it's/unstuck"), Scope::User).is_err());
    }

    #[test]
    fn each_home_has_one_name() {
        assert_eq!(unit_name(&home("/srv/a")), unit_name(&home("/srv/a/")));
        assert_ne!(unit_name(&home("/srv/a")), unit_name(&home("/srv/b")));
    }
}
