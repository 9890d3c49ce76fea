//! A scratch sshd on loopback, with keys and configs of its own. A login lands in a scratch box.

use std::net::TcpListener;
use std::path::PathBuf;

use super::boxes::tool;
use crate::support::{Spawned, World, is_alive, wait_until};

pub struct Sshd {
    _process: Spawned,
    pub far: World,
    pub port: u16,
}

fn installed(program: &str) -> Option<PathBuf> {
    let path = std::env::var("PATH").unwrap() + ":/usr/sbin:/usr/local/sbin";
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

impl Sshd {
    /// `key_options` go before the key in `authorized_keys`.
    pub fn start(key_options: &str) -> Self {
        let sshd = installed("ssh").and(installed("sshd")).expect("sshd and ssh must be installed");
        // As root, sshd wants the empty folder that its service would make.
        let _ = std::fs::create_dir("/run/sshd");
        let far = World::new();
        for key in ["host_key", "user_key"] {
            tool(&far, &format!("ssh-keygen -q -t ed25519 -N '' -f {key}"));
        }
        far.write("authorized_keys", format!("{key_options} {}", far.read("user_key.pub")));
        let environment: String = far.env().iter().map(|(key, value)| format!(" \"{key}={value}\"")).collect();
        let folder = far.dir().display().to_string();
        loop {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let config = format!(
                "ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nAuthorizedKeysFile {folder}/authorized_keys\n\
                 PidFile none\nStrictModes no\nUsePAM no\nPermitUserRC no\nPasswordAuthentication no\n\
                 KbdInteractiveAuthentication no\nSetEnv{environment}\n"
            );
            far.write("sshd_config", config);
            let process = Spawned::start(far.program(&sshd).args(["-D", "-e", "-f", &format!("{folder}/sshd_config")]));
            let has_said = |words| process.stderr().contains(words);
            wait_until("sshd", || {
                has_said("Server listening") || has_said("already in use") || !is_alive(process.pid())
            });
            if has_said("Server listening") {
                return Self { _process: process, far, port };
            }
            wait_until("why sshd stopped", || !process.stderr().is_empty());
            assert!(has_said("already in use"), "{}", process.stderr());
        }
    }

    /// A box whose user's ssh config knows this one as `far`, and as `stranger` without its host key.
    pub fn near(&self) -> World {
        let near = World::new();
        let here = near.dir().display();
        let there = self.far.dir().display();
        near.write("known_hosts", format!("far {}", self.far.read("host_key.pub")));
        let config = format!(
            "Host stranger\nHostKeyAlias stranger\nHost keyless\nPubkeyAuthentication no\n\
             Host *\nHostName 127.0.0.1\nPort {}\nHostKeyAlias far\nUserKnownHostsFile {here}/known_hosts\n\
             GlobalKnownHostsFile /dev/null\nIdentityFile {there}/user_key\nIdentitiesOnly yes\n\
             RequestTTY force\nControlMaster auto\nControlPath {here}/master-%n\nControlPersist 10m\n",
            self.port
        );
        near.write("ssh_config", config);
        // ssh finds its config through the user database, not through HOME.
        let ssh = installed("ssh").unwrap();
        near.stand_in("ssh", &format!("exec '{}' -F '{here}/ssh_config' \"$@\"", ssh.display()));
        near
    }
}
