//! A disk that can be filled, and a user whose processes can run out. Both need root.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{BINARY, Outcome, World};

/// Takes every process that its user may have, and each that comes free. They are threads, so all go when it does.
const HOG: &str = "import threading, time
while True:
    try: threading.Thread(target=time.sleep, args=[600]).start()
    except RuntimeError: open('full', 'w').close(); time.sleep(0.005)";

/// A small filesystem as the home, for as long as this lives.
pub struct SmallDisk(PathBuf);

impl SmallDisk {
    pub fn mount(world: &World, mebibytes: u32) -> Self {
        std::fs::create_dir(&world.home).unwrap();
        let options = format!("size={mebibytes}m,mode=700");
        let mounted = world.program("mount").args(["-t", "tmpfs", "-o", &options, "tmpfs"]).arg(&world.home).output();
        assert!(mounted.unwrap().status.success(), "mounting a small filesystem needs root");
        Self(world.home.clone())
    }

    pub fn fill(&self) {
        let mut filler = std::fs::File::options().create(true).append(true).open(self.0.join("filler")).unwrap();
        std::io::copy(&mut std::io::repeat(0), &mut filler).unwrap_err();
    }

    pub fn free(&self) {
        std::fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

/// Gives the world to a user id that nothing else uses, since the limit on processes binds each user and never root.
/// Returns what makes a shell script's command for that user. `hog.py` uses up the limit, and then makes the file `full`.
pub fn as_limited_user(world: &World, max_processes: u32) -> impl Fn(&str) -> Command + Sync {
    let user = (100_000 + getrandom::u32().unwrap() % 1_000_000).to_string();
    world.write("hog.py", HOG);
    let bin = world.dir().join("bin");
    std::fs::create_dir_all(&bin).unwrap();
    let keeper = Path::new(BINARY).with_file_name("unstuck-keeper");
    for outcome in [
        Outcome::of(world.program("cp").arg(BINARY).arg(keeper).arg(&bin)),
        Outcome::of(world.program("chown").args(["-R", &user]).arg(world.dir())),
    ] {
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
    }
    std::fs::set_permissions(world.dir(), PermissionsExt::from_mode(0o755)).unwrap();
    move |script| {
        let mut command = world.program("setpriv");
        command.args(["--reuid", &user, "--regid", &user, "--clear-groups", "prlimit"]);
        command.args([&format!("--nproc={max_processes}"), "sh", "-c", script]);
        command
    }
}
