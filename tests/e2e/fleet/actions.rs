//! What travels through the database, what does not, and what each role may do.

use serde_json::Value;

use super::rig::{Fleet, Route, until};
use crate::support::postgres::{PASSWORD, url};

#[test]
#[ignore = "needs PostgreSQL"]
fn an_operator_acts_on_a_box_only_if_it_allows_that() {
    let fleet = Fleet::new(Route::Direct);
    let open = fleet.join("ops-1", "actions = true\n");
    let closed = fleet.join("ops-2", "");
    let run = open.start("feed --lock fleet:db", "sleep 600");
    let spared = closed.start("report", "sleep 600");
    fleet.await_row("sessions", "feed", |row| row["source"] == "fleet/ops-1" && row["run"]["phase"] == "active");
    fleet.await_row("sessions", "report", Value::is_object);
    let laptop = &fleet.laptop;

    laptop.fails("kill report", 1, "set actions = true");
    laptop.fails("kill feed --run r99", 1, "is not the current run");
    laptop.fails("delete feed", 1, "never travels");
    laptop.fails("logs feed", 1, "stores no logs");
    laptop.fails("unlock fleet:db", 1, "which is alive");
    assert!(laptop.ok("unlock fleet:db --force").contains("box ops-1: stopped run r1"));
    assert!(open.await_end("feed", &run)["outcome"] == "terminated" && !open.is_running(&run));
    assert!(open.events("run_stopping")[0]["actor"].as_str().unwrap().starts_with("ops@"));
    assert!(laptop.ok("retry feed").contains("started run r2"));
    fleet.await_row("sessions", "feed", |row| row["run"]["id"] == "r2");
    laptop.ok("archive feed");
    fleet.await_row("sessions", "feed", |row| row["state"] == "archived");

    // The box decides, whatever is put in the database.
    let forged =
        [("ops-2", r#""kill", "session": "report""#), ("ops-1", r#""set_limits", "session": "feed", "limits": {}"#)];
    for (name, action) in forged {
        let body = format!(r#"{{"action": {{"action": {action}}}, "actor": "owner", "is_preview": false}}"#);
        fleet
            .server
            .sql(&format!("INSERT INTO unstuck.actions VALUES ('{name}', '{name}', '{body}', now() + '1 min')"));
        until("a refusal", || {
            fleet.server.sql(&format!("SELECT result FROM unstuck.actions WHERE id = '{name}'")).contains("forbidden")
        });
    }
    assert!(closed.is_running(&spared));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_role_may_call_only_its_own_functions() {
    let fleet = Fleet::new(Route::Direct);
    let one = fleet.join("ops-1", "actions = true\n");
    let run = one.start("feed", "sleep 600");
    fleet.await_row("sessions", "feed", Value::is_object);
    let laptop = &fleet.laptop;

    laptop.write_private("fleet.url", url("viewer", fleet.port()));
    assert!(laptop.ok("ls").contains("feed") && laptop.ok("fleet ls").contains("ops-1"));
    laptop.fails("kill feed", 1, "needs the role unstuck_operator");
    laptop.fails("fleet forget ops-1", 1, "needs the role unstuck_operator");
    laptop.fails("fleet init", 1, "permission denied");

    laptop.write_private("fleet.url", url("box", fleet.port()));
    assert!(laptop.run("ls").stderr.contains("needs the role unstuck_viewer"));
    one.fails("fleet forget ops-1", 1, "needs the role unstuck_operator");
    assert!(one.ok("fleet ls").contains("ops-1") && one.is_running(&run));

    let allowed = |login: &str| {
        fleet.server.sql(&format!(
            "SELECT string_agg(name, ' ' ORDER BY name) FROM (
                SELECT proname FROM pg_proc
                WHERE pronamespace = 'unstuck'::regnamespace AND has_function_privilege('{login}', oid, 'EXECUTE')
                UNION SELECT relname FROM pg_class WHERE relnamespace = 'unstuck'::regnamespace AND relkind = 'r'
                    AND has_table_privilege('{login}', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')
            ) allowed (name)"
        ))
    };
    assert_eq!(allowed("box"), "examine list_boxes sync");
    assert_eq!(allowed("viewer"), "list_boxes read");
    assert_eq!(allowed("operator"), "act forget list_boxes read revoke");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dump_holds_no_command_environment_or_output() {
    let fleet = Fleet::new(Route::Direct);
    let boxes = [fleet.join("ops-1", "actions = true\n"), fleet.join("ops-2", "share_output = true\n")];
    for each in &boxes {
        each.write(
            "job",
            format!("unstuck beat note-of-{0}; echo line-of-{0}; test -z \"$1\" || exit 3; sleep 600", each.name),
        );
        each.stand_in("marked-program", "exec sh job");
        for line in [
            "run feed --stall 1s -- marked-program marked-argument",
            "remind add tick --every 1s -- sh job marked-argument",
        ] {
            assert!(each.command(line).env("KEY", "marked-value").output().unwrap().status.success());
        }
    }
    until("both boxes to show a stuck run and a failed one", || {
        let rows = fleet.laptop.snapshot();
        let failing =
            rows["reminders"].as_array().unwrap().iter().filter(|row| row["failure_streak"].as_u64() > Some(0));
        rows["counts"]["stuck"] == 2 && failing.count() == 2
    });
    std::fs::remove_file(boxes[0].dir().join("bin/marked-program")).unwrap();
    fleet.laptop.fails("retry feed --on fleet/ops-1", 1, "the cause is in the box's own events");
    until("the failed start to be shown", || fleet.laptop.ok("ls").contains("last run failed"));

    let dump = fleet.server.dump();
    assert!(dump.contains("line-of-ops-2") && dump.contains("note-of-ops-2"), "share_output shared nothing");
    let secret = serde_json::from_str::<Value>(&boxes[0].read("state/fleet.json")).unwrap()["secret"].clone();
    for marker in ["marked-", "-of-ops-1", boxes[0].dir().to_str().unwrap(), secret.as_str().unwrap()] {
        assert!(!dump.contains(marker), "{:?}", dump.lines().find(|line| line.contains(marker)));
    }
    let shown = [fleet.laptop.ok("export"), fleet.laptop.run("doctor").stdout, boxes[0].run("doctor").stdout];
    assert!(shown.iter().all(|text| text.contains("127.0.0.1") && !text.contains(PASSWORD)), "{shown:?}");
}
