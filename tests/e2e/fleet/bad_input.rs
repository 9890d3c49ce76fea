//! A wrong URL, password, certificate, role, schema or name is told with its cause, and without the password.

use super::rig::{CONFIG, Fleet, Route, SOURCE, fleet_table, until};
use crate::support::postgres::{PASSWORD, Postgres, url};
use crate::support::{Outcome, World};

/// The cause must be told by `doctor`, and by the engine in its rows and its log.
#[track_caller]
fn assert_told(world: &World, cause: &str) {
    let doctor = world.run("doctor");
    let is_problem = |line: &str| line.starts_with("problem") && line.contains(cause);
    assert!(doctor.code == Some(1) && doctor.stdout.lines().any(is_problem), "no {cause:?} in {}", doctor.stdout);
    world.ok("start-engine");
    until(cause, || world.run("ls").stderr.contains(cause));
    let logs = std::fs::read_dir(world.home.join("logs")).unwrap().flatten();
    let logs: String = logs.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    assert!(![doctor.stdout, world.ok("export"), logs].concat().contains(PASSWORD));
}

/// With no last newline, with CRLF and a blank line, with a byte order mark, and in UTF-16.
fn saved_forms(text: &str) -> [Vec<u8>; 4] {
    let crlf = format!("{}\r\n\r\n", text.trim().replace('\n', "\r\n"));
    let marked = format!("\u{feff}{crlf}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.trim().into(), crlf.into(), marked.into(), utf16]
}

fn lone_box(settings: &str) -> World {
    let world = World::new();
    world.write(CONFIG, fleet_table("ops-1") + settings);
    world
}

#[test]
fn a_url_file_that_cannot_be_used_is_told_and_local_work_goes_on() {
    let world = lone_box("");
    assert_told(&world, "can't read");
    world.write("fleet.url", url("box", 1));
    std::fs::set_permissions(world.dir().join("fleet.url"), std::os::unix::fs::PermissionsExt::from_mode(0o644))
        .unwrap();
    assert_told(&world, "chmod 600");
    world.write_private("fleet.url", format!("DATABASE_URL={}", url("box", 1)));
    assert_told(&world, "one URL and nothing else");
    world.ok("run local --lock repo --wait -- true");
    world.fails("lock fleet:db --wait-for 0s -- true", 1, "gave up waiting: the fleet's database can't be used");
    world.fails("remind add job --fleet --every 1m -- true", 0, "one URL and nothing else");
    world.fails("run import --lock fleet:db -- true", 0, "one URL and nothing else");
    let waiter = world.spawn("lock fleet:db -- true");
    until("the waiter to be told", || waiter.stderr().contains("one URL and nothing else"));

    let in_place_of_a_path = World::new();
    in_place_of_a_path.write(CONFIG, format!("[fleet]\nurl_file = \"{}\"\n", url("box", 1)));
    for line in [
        "doctor".to_owned(),
        format!("fleet ls --url-file {}", url("box", 1)),
        format!("ls --source fleet={}", url("box", 1)),
    ] {
        let Outcome { stdout, stderr, .. } = in_place_of_a_path.run(&line);
        let said = stdout + &stderr;
        assert!(said.contains("not the URL itself") && !said.contains(PASSWORD), "{line}: {said}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wrong_password_role_or_schema_is_told() {
    let mut server = Postgres::start();
    let world = lone_box("");
    world.write_private("fleet.url", url("postgres", server.port).replace(PASSWORD, &format!("{PASSWORD}x")));
    assert_told(&world, "password authentication failed");
    world.write_private("fleet.url", url("postgres", server.port) + "x");
    assert_told(&world, "database \"postgresx\" does not exist");
    world.write_private("fleet.url", url("postgres", server.port));
    assert_told(&world, "run `unstuck fleet init`");

    server.sql(&format!("CREATE ROLE plain LOGIN PASSWORD '{PASSWORD}'"));
    server.sql("CREATE DATABASE own OWNER plain");
    server.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    world.write_private("other.url", url("plain", server.port).replace("/postgres", "/own"));
    world.fails("fleet init --url-file other.url", 0, "may not create the roles unstuck_box");
    world.write_private("other.url", url("plain", server.port).replace("/postgres", "/latin"));
    world.fails("fleet init --url-file other.url", 1, "encoding is LATIN1");

    assert!(world.ok("fleet init --silent-after 6s").starts_with("made") && world.ok("fleet init").starts_with("kept"));
    until("the box to join", || world.ok("fleet ls").contains("ops-1"));
    server.add_logins();
    assert!(world.ok("doctor").contains("no synchronous replica"));
    world.fails("fleet forget nobody", 1, "no box is named \"nobody\"");

    server.sql("UPDATE unstuck.fleet SET version = 2");
    assert_told(&world, "has version 2");
    world.fails("fleet init", 1, "upgrade unstuck here");
    server.sql("UPDATE unstuck.fleet SET version = 1");
    world.ok("stop");
    world.write_private("fleet.url", url("viewer", server.port));
    assert_told(&world, "needs the role unstuck_box");

    let replica = server.replica(server.port);
    world.write_private("fleet.url", url("box", replica.port));
    assert_told(&world, "name the primary");
    let both = url("box", replica.port).replace("/postgres", &format!(",127.0.0.1:{}/postgres", server.port));
    world.write_private("fleet.url", both);
    world.ok("lock fleet:db --wait-for 1m -- true");
    server.crash();
    world.write_private("fleet.url", url("box", server.port));
    assert_told(&world, "Connection refused");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_second_box_of_one_name_and_a_copy_of_a_box_free_none_of_its_holds() {
    let fleet = Fleet::new(Route::Direct);
    let original = fleet.join("ops-1", "");
    original.start("job --lock fleet:db", "sleep 600");
    let held = fleet.await_row("locks", "fleet:db", serde_json::Value::is_object);

    let namesake = fleet.prepare("ops-1", "");
    assert_told(&namesake, "another box has the name ops-1");
    namesake.ok("stop");
    let copy = fleet.prepare("ops-1", "");
    copy.write("state/fleet.json", original.read("state/fleet.json"));
    assert_told(&copy, "is up with the same secret");
    assert_eq!(fleet.await_row("locks", "fleet:db", |_| true)["token"], held["token"]);

    // Once the old boot is silent, the copy is that box after a reboot, and it holds nothing.
    original.die();
    fleet.await_row("locks", "fleet:db", serde_json::Value::is_null);
    copy.ok("lock fleet:db -- true");
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn tls_is_verified_against_files_as_users_save_them() {
    let world = lone_box("ca_file = \"~/ca.pem\"\n");
    let certificates = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        for ca in ca other; do openssl req -x509 $key -keyout $ca.key -out $ca.crt -subj /CN=$ca; done
        openssl req $key -keyout server.key -out server.csr -subj /CN=database
        echo subjectAltName=DNS:localhost >names
        openssl x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -extfile names -out server.crt";
    let made = Outcome::of(world.program("sh").args(["-ec", certificates]));
    assert_eq!(made.code, Some(0), "{made:?}");
    let mut server = Postgres::start();
    let by_name =
        url("postgres", server.port).replace("@127.0.0.1", "@localhost") + "?sslmode=verify-full&hostaddr=127.0.0.1";
    world.write_private("fleet.url", &by_name);
    world.write("ca.pem", world.read("ca.crt"));
    assert_told(&world, "does not support TLS");

    server.crash();
    for file in ["server.crt", "server.key"] {
        server.write(&format!("data/{file}"), world.read(file).as_bytes());
    }
    server.write("data/pg_hba.conf", b"local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n");
    server.configure("ssl = on");
    world.write("ca.pem", world.read("other.crt"));
    server.resume();
    assert_told(&world, "set ca_file to the certificate that signed");
    world.write("ca.pem", world.read("ca.key"));
    assert_told(&world, "holds no certificate");
    world.write_private("fleet.url", url("postgres", server.port));
    world.write("ca.pem", world.read("ca.crt"));
    assert_told(&world, "not valid for name");

    let bundle = world.read("other.crt") + &world.read("ca.crt");
    let config = fleet_table("ops-1") + "ca_file = \"~/ca.pem\"\n";
    for ((url, bundle), config) in saved_forms(&by_name).into_iter().zip(saved_forms(&bundle)).zip(saved_forms(&config))
    {
        world.write_private("fleet.url", url);
        world.write("ca.pem", bundle);
        world.write(CONFIG, config);
        world.ok("fleet init --silent-after 6s");
    }
    world.ok("lock fleet:db --wait-for 1m -- true");

    // On loopback, a server that insists on TLS needs no ca_file.
    let laptop = World::new();
    laptop.write(CONFIG, SOURCE);
    laptop.write_private("fleet.url", url("postgres", server.port));
    assert!(laptop.ok("fleet ls").contains("ops-1"));
}
