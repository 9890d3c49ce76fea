//! The real Hermes Agent, from PyPI, in a scratch home with no network. The benchmark uses it too.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const RELEASE: &str = "0.19.0";
pub const MODEL_PORT: u16 = 18900;
const IN_BOX: &str = "UNSTUCK_TEST_IN_BOX";

/// Installs it into `$UNSTUCK_HERMES_VENV`, unless it is there already, and returns its program.
pub fn install() -> PathBuf {
    let default = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hermes").join(RELEASE);
    let venv = std::env::var_os("UNSTUCK_HERMES_VENV").map_or(default, PathBuf::from);
    if !venv.join("bin/hermes").exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&venv));
        succeed(Command::new(venv.join("bin/pip")).args(["install", &format!("hermes-agent=={RELEASE}"), "aiohttp"]));
    }
    venv.join("bin/hermes")
}

/// Runs this program again with `arguments`, in namespaces where only loopback exists and nothing outlives it. Returns
/// whether this is that second run. Hermes needs this because it looks for updates.
pub fn is_in_box(arguments: &[&str]) -> bool {
    if std::env::var_os(IN_BOX).is_some() {
        return true;
    }
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c"]);
    // The shell stays as pid 1, to reap orphans.
    unshare.args([r#"PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && "$@"; exit"#, "sh"]);
    let status = unshare.arg(std::env::current_exe().unwrap()).args(arguments).env(IN_BOX, "1").status().unwrap();
    assert!(status.success(), "it failed in its box");
    false
}

/// Writes a config that uses the mock model and turns off all that would call out.
pub fn configure(home: &Path) {
    let off = serde_json::json!({"enabled": false});
    let model = format!("http://127.0.0.1:{MODEL_PORT}/v1");
    let config = serde_json::json!({
        "model": {
            "provider": "custom", "default": "m", "base_url": model, "api_key": "none", "context_length": 200_000,
        },
        "model_catalog": off, "curator": off, "auxiliary": {"title_generation": off},
        "security": {"tirith_enabled": false, "allow_lazy_installs": false}, "kanban": {"dispatch_in_gateway": false},
        "platform_toolsets": {"irc": ["terminal"], "cron": ["terminal"], "cli": ["terminal"]},
    });
    fs::create_dir_all(home.join(".hermes")).unwrap();
    // JSON is YAML too.
    fs::write(home.join(".hermes/config.yaml"), config.to_string()).unwrap();
}

/// A program that sees the scratch home and nothing of the caller's but `PATH`.
pub fn in_home(program: impl AsRef<std::ffi::OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("LANG", "C.UTF-8");
    command.env("HOME", home).env("TMPDIR", home).current_dir(home).stdin(Stdio::null());
    command
}

pub fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|cause| panic!("can't run {:?}: {cause}", command.get_program()));
    let said = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)).concat();
    assert!(output.status.success(), "{:?} failed: {said}", command.get_args());
    output.stdout
}
