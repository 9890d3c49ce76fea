//! Changes a job through Hermes itself: by its API, or else by its command line.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::model::{Error, Result};
use crate::os;
use crate::sources::hermes::api::Api;
use crate::sources::hermes::discover::profile_name;
use crate::sources::hermes::state::State;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const PROGRAM: &str = "hermes";

pub(super) enum Control {
    Api(Api),
    Command { program: PathBuf, home: PathBuf },
}

impl Control {
    pub fn of(state: &State) -> Result<Self> {
        if let Some(api) = state.gateway.is_up().then(|| Api::of(state.spec, &state.gateway).ok()).flatten() {
            return Ok(Self::Api(api));
        }
        let home = state.spec.path.clone();
        let by_hand = "run `hermes cron pause ID` or `hermes cron resume ID`";
        // The command would leave a `jobs.json` that its owner can't read, and the home names the program to run.
        if let Some(owner) = os::owner(&home).ok().filter(|owner| *owner != os::uid()) {
            return Err(Error::refused(format!("its API can't be used: {by_hand} as {}", os::user_name(owner))));
        }
        let path = std::env::var_os("PATH").unwrap_or_default();
        let of_gateway = state.gateway.program.iter().map(PathBuf::from).filter(|it| it.ends_with(PROGRAM));
        let mut programs = of_gateway.chain(std::env::split_paths(&path).map(|folder| folder.join(PROGRAM)));
        match programs.find(|program| program.is_absolute() && os::is_executable(program)) {
            Some(program) => Ok(Self::Command { program, home }),
            None => Err(Error::refused(format!("its API can't be used, and {PROGRAM} is not on PATH: {by_hand}"))),
        }
    }

    pub fn tell_job(&self, job: &str, verb: &str) -> Result<()> {
        match self {
            Self::Api(api) => api.tell_job(job, verb),
            Self::Command { program, home } => run(program, home, job, verb),
        }
    }
}

fn run(program: &Path, home: &Path, job: &str, verb: &str) -> Result<()> {
    if job.starts_with('-') {
        return Err(Error::refused(format!("{PROGRAM} would take the id {job:?} for a flag")));
    }
    let mut command = tokio::process::Command::new(program);
    // Without the flag, Hermes goes from its main home to whichever profile was chosen last.
    if profile_name(home).is_none() {
        command.args(["--profile", "default"]);
    }
    command.args(["cron", verb, job]).env("HERMES_HOME", home);
    let bounded = async { tokio::time::timeout(COMMAND_TIMEOUT, os::run_bounded(&mut command, &[])).await };
    let failure = match os::runtime()?.block_on(bounded) {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => format!("failed ({status}); run it yourself to see why"),
        Ok(Err(cause)) => format!("could not start: {cause}"),
        Err(_) => format!("did not end within {}s", COMMAND_TIMEOUT.as_secs()),
    };
    Err(Error::failed(format!("`{} cron {verb} {job}` {failure}", program.display())))
}
