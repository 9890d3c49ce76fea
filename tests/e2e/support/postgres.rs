//! A PostgreSQL server, and a PgBouncer, each in a scratch folder on a loopback port.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// Every login has it. Tests look for it where it must not be.
pub const PASSWORD: &str = "pw-51d0c7e3";
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// The server refuses to run as root.
static ACCOUNT: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
    let id = |arguments: &[&str]| output(Command::new("id").args(arguments)).parse::<u32>().unwrap();
    (id(&["-u"]) == 0).then(|| (id(&["-u", "postgres"]), id(&["-g", "postgres"])))
});

#[track_caller]
fn output(command: &mut Command) -> String {
    let done = command.output().unwrap_or_else(|cause| panic!("can't run {command:?}: {cause}"));
    assert!(done.status.success(), "{command:?}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap().trim().to_owned()
}

/// Debian keeps the server's programs off `PATH`.
fn program(name: &str, folder: &Path) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest = versions.map(|version| version.path().join("bin")).max();
    let path = format!("{}:/usr/sbin:{}", newest.unwrap_or_default().display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(name);
    command.env_clear().env("PATH", path).current_dir(folder).stdin(Stdio::null());
    if let Some((user, group)) = *ACCOUNT {
        command.uid(user).gid(group);
    }
    command
}

fn give_to_server(path: &Path) {
    if let Some((user, group)) = *ACCOUNT {
        std::os::unix::fs::chown(path, Some(user), Some(group)).unwrap();
    }
}

fn scratch_folder() -> TempDir {
    let folder = tempfile::Builder::new().prefix("unstuck-pg-").tempdir().unwrap();
    give_to_server(folder.path());
    folder
}

/// It is below the ports that the system hands out, so nothing takes it while its server is down.
fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || (12_000 + (std::process::id() * 211 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

fn spawn_until(mut command: Command, log: &Path, is_ready: impl Fn() -> bool) -> Child {
    let file = std::fs::File::options().create(true).append(true).open(log).unwrap();
    let mut child = command.stdout(Stdio::null()).stderr(file).spawn().unwrap();
    let began = Instant::now();
    while !is_ready() {
        if child.try_wait().unwrap().is_some() || began.elapsed() > START_TIMEOUT {
            let _ = child.kill();
            let _ = child.wait();
            panic!("{command:?} did not start: {}", std::fs::read_to_string(log).unwrap());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    child
}

pub struct Postgres {
    folder: TempDir,
    pub port: u16,
    process: Option<Child>,
}

impl Postgres {
    /// Its logins are `postgres`, and after `add_logins`, one for each of the fleet's roles.
    pub fn start() -> Self {
        let mut server = Self::create();
        server.configure("fsync = off\nshared_buffers = 16MB");
        server.resume();
        server
    }

    /// A server with the default settings, not yet running.
    pub fn create() -> Self {
        let server = Self { folder: scratch_folder(), port: free_port(), process: None };
        let password = server.write("password", PASSWORD.as_bytes());
        // SCRAM takes a debug build long at each connection, so only the test of TLS uses it.
        let flags = "-D data -U postgres -E UTF8 --locale=C --no-sync --auth-local=trust --auth-host=password";
        output(server.program("initdb").args(flags.split(' ')).arg("--pwfile").arg(password));
        server
    }

    fn program(&self, name: &str) -> Command {
        let mut command = program(name, self.folder.path());
        command.env("PGHOST", self.folder.path()).env("PGPORT", self.port.to_string()).env("PGUSER", "postgres");
        command
    }

    /// Writes a file that only the server can read.
    pub fn write(&self, name: &str, content: &[u8]) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600)).unwrap();
        give_to_server(&path);
        path
    }

    /// The settings count from the next start.
    pub fn configure(&self, settings: &str) {
        let before = std::fs::read_to_string(self.folder.path().join("data/postgresql.conf")).unwrap();
        self.write("data/postgresql.conf", format!("{before}\n{settings}\n").as_bytes());
    }

    pub fn resume(&mut self) {
        let mut command = self.program("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k"]).arg(self.folder.path());
        let is_ready = || self.program("pg_isready").arg("-q").status().unwrap().success();
        self.process = Some(spawn_until(command, &self.folder.path().join("log"), is_ready));
    }

    /// Stops it without a checkpoint, so the next start is a recovery.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = Command::new("sh").args(["-c", &format!("kill -QUIT {}", process.id())]).status();
            let _ = process.wait();
        }
    }

    #[allow(dead_code, reason = "the benchmark uses it")]
    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        output(self.program("psql").args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-c", sql]))
    }

    pub fn add_logins(&self) {
        let login = |role| format!("CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' IN ROLE unstuck_{role};");
        self.sql(&["box", "viewer", "operator"].map(login).concat());
    }

    pub fn dump(&self) -> String {
        output(&mut self.program("pg_dump"))
    }

    pub fn restore(&self, dump: &str) {
        let script = self.write("dump.sql", format!("DROP SCHEMA unstuck CASCADE;\n{dump}\n").as_bytes());
        output(self.program("psql").args(["-Xq", "--single-transaction", "-v", "ON_ERROR_STOP=1", "-f"]).arg(script));
    }

    /// An asynchronous replica, which follows this server through `port`.
    pub fn replica(&self, port: u16) -> Self {
        let mut replica = Self { folder: scratch_folder(), port: free_port(), process: None };
        let flags = format!("-D data -R --checkpoint=fast --no-sync -h 127.0.0.1 -p {port}");
        output(replica.program("pg_basebackup").args(flags.split(' ')).env("PGPASSWORD", PASSWORD));
        replica.resume();
        replica
    }

    pub fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote()"), "t");
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

pub fn url(login: &str, port: u16) -> String {
    format!("postgres://{login}:{PASSWORD}@127.0.0.1:{port}/postgres")
}

/// A pooler in transaction mode, with fewer connections to the server than it has clients.
pub struct PgBouncer {
    _folder: TempDir,
    pub port: u16,
    process: Child,
}

impl PgBouncer {
    pub fn start(server_port: u16) -> Self {
        let folder = scratch_folder();
        let port = free_port();
        let users = ["postgres", "box", "viewer", "operator"].map(|login| format!("\"{login}\" \"{PASSWORD}\"\n"));
        std::fs::write(folder.path().join("users"), users.concat()).unwrap();
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={server_port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = plain\nauth_file = users\npool_mode = transaction\n\
             default_pool_size = 2\nmax_client_conn = 500\nserver_login_retry = 1\n"
        );
        std::fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
        ["users", "pgbouncer.ini"].into_iter().for_each(|file| give_to_server(&folder.path().join(file)));
        let mut command = program("pgbouncer", folder.path());
        command.arg("pgbouncer.ini");
        let process =
            spawn_until(command, &folder.path().join("log"), || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { _folder: folder, port, process }
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
