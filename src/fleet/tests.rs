//! The SQL on a real server, with a clock that the tests set.

#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../../tests/e2e/support/postgres.rs"]
mod postgres;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::database::{Database, Function};
use crate::config::DatabaseSettings;
use crate::engine::tests::fleet::{SILENT_AFTER, Step, simulation};
use crate::engine::tests::harness::START_TIME;
use crate::model::{Answer, Asks, Millis, Result, Span, Timestamp};
use postgres::Postgres;

const TABLES: [&str; 8] = ["fleet", "boxes", "declarations", "reminders", "slots", "holds", "waits", "revoked"];
const MAX_SEEDS: u64 = 16;

struct Sql {
    database: Database,
    now: Timestamp,
    seq: u64,
}

impl Sql {
    /// An empty fleet, in place of any earlier one.
    async fn new(server: &Postgres) -> Self {
        let url_file = server.write("url", postgres::url("postgres", server.port).as_bytes());
        let database = Database::new(DatabaseSettings { url_file, ca_file: None, insecure: false });
        let sql = Self { database, now: START_TIME.wall, seq: 0 };
        sql.run("DROP SCHEMA IF EXISTS unstuck CASCADE").await;
        sql.database.init(Some(Span::millis(SILENT_AFTER.0))).await.unwrap();
        sql.run(&format!(
            "CREATE TABLE unstuck.clock AS SELECT '{0}'::timestamptz AS wall, '{0}'::timestamptz AS started;
             CREATE OR REPLACE FUNCTION unstuck.wall() RETURNS timestamptz LANGUAGE sql AS 'SELECT wall FROM unstuck.clock';
             CREATE OR REPLACE FUNCTION unstuck.started() RETURNS timestamptz LANGUAGE sql AS 'SELECT started FROM unstuck.clock'",
            sql.now
        ))
        .await;
        sql
    }

    async fn run(&self, sql: &str) {
        self.database.value(sql).await.unwrap();
    }

    async fn set_clock(&mut self, now: Timestamp) {
        if std::mem::replace(&mut self.now, now) != now {
            self.run(&format!("UPDATE unstuck.clock SET wall = '{now}'")).await;
        }
    }

    async fn sync(&mut self, name: &str, given: Value) -> Value {
        self.try_sync(name, given).await.unwrap()
    }

    /// `given` replaces fields of the request.
    async fn try_sync(&mut self, name: &str, given: Value) -> Result<Value> {
        self.seq += 1;
        let mut request = json!({
            "box": name, "secret": name, "boot": "first", "seq": self.seq, "version": "test", "is_stopping": false,
            "takes_actions": false, "can_alert": false, "asks": Asks::default(), "results": [],
            "batch": {"edition": 1, "after": 0, "rows": []},
        });
        request.as_object_mut().unwrap().extend(given.as_object().unwrap().clone());
        self.database.call(Function::Sync, &request).await
    }

    /// Lets time pass, with a call each second. Returns the last reply.
    async fn keep_calling(&mut self, seconds: u64, name: &str, given: &Value) -> Value {
        let mut reply = Value::Null;
        for _ in 0..seconds {
            self.set_clock(self.now + Millis::secs(1)).await;
            reply = self.sync(name, given.clone()).await;
        }
        reply
    }

    async fn play(&mut self, step: Step) {
        match step {
            Step::Sync { name, asks, answer } => {
                let mut reply = self.sync(name, json!({ "asks": asks })).await;
                let given: Answer = serde_json::from_value(reply["answer"].take()).unwrap();
                assert_eq!(given, answer, "at {}, box {name} asked {asks:#?}", self.now);
            }
            Step::Forget(name) => drop(self.database.forget(&name.parse().unwrap()).await.unwrap()),
            Step::Replicate => {
                let copy = |table| {
                    format!("DROP TABLE IF EXISTS {table}_copy; CREATE TABLE {table}_copy AS TABLE unstuck.{table};")
                };
                self.run(&TABLES.map(copy).concat()).await;
            }
            Step::FailOver => {
                let empty = TABLES.map(|table| format!("DELETE FROM unstuck.{table};")).concat();
                let fill = TABLES
                    .map(|table| format!("INSERT INTO unstuck.{table} OVERRIDING SYSTEM VALUE TABLE {table}_copy;"));
                self.run(&format!("{empty}{}UPDATE unstuck.clock SET started = wall", fill.concat())).await;
            }
        }
    }
}

fn wanting_a_lock(takeover_ms: Option<u64>) -> Value {
    let lock = json!({"ask": 1, "names": ["fleet:db"], "takeover_ms": takeover_ms, "holder": {}});
    json!({"asks": {"reminders": [], "holds": [], "slots": [], "locks": [lock]}})
}

fn has_the_lock(reply: &Value) -> bool {
    reply["answer"]["holds"][0]["name"] == "fleet:db"
}

/// Plays the seeds of the simulation that reach a case which no earlier one did.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_sql_answers_as_the_model_does() {
    let server = Postgres::start();
    let mut reached = BTreeSet::new();
    for script in (0..MAX_SEEDS).map(simulation::script) {
        let cases = simulation::cases(&script);
        if cases.is_subset(&reached) {
            continue;
        }
        reached.extend(cases);
        let mut sql = Sql::new(&server).await;
        for (at, step) in script {
            sql.set_clock(at).await;
            sql.play(step).await;
        }
        if simulation::CASES.iter().all(|case| reached.contains(*case)) {
            return;
        }
    }
    panic!("the seeds reached only {reached:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_step_of_the_servers_clock_is_no_silence() {
    let server = Postgres::start();
    let mut sql = Sql::new(&server).await;
    let wanting = wanting_a_lock(Some(60_000));
    assert!(!has_the_lock(&sql.keep_calling(3, "holder", &wanting).await));
    let first = sql.keep_calling(1, "holder", &wanting).await;
    sql.set_clock(sql.now + Millis::secs(3600)).await;
    assert!(!has_the_lock(&sql.keep_calling(30, "waiter", &wanting).await));
    sql.set_clock(sql.now - Millis::secs(7200)).await;
    assert!(!has_the_lock(&sql.keep_calling(31, "waiter", &wanting).await));
    let second = sql.keep_calling(1, "waiter", &wanting).await;
    let token = |reply: &Value| reply["answer"]["holds"][0]["token"].as_u64().unwrap();
    assert!(token(&second) > token(&first));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_slot_is_given_early_by_the_servers_clock() {
    let server = Postgres::start();
    let mut sql = Sql::new(&server).await;
    let declared = json!({"name": "job", "schedule": {"every": "10s"}, "schedule_at": sql.now, "paused": false});
    let slot =
        json!({"ask": 1, "reminder": "job", "at": sql.now + Millis::secs(10), "by_operator": false, "holder": {}});
    let asking = json!({"asks": {"reminders": [declared], "holds": [], "slots": [slot], "locks": []}});
    assert_eq!(sql.keep_calling(9, "ahead", &asking).await["answer"]["holds"], json!([]));
    assert_eq!(sql.keep_calling(1, "ahead", &asking).await["answer"]["holds"][0]["name"], "guard:job");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn only_the_box_itself_frees_its_holds() {
    let server = Postgres::start();
    let mut sql = Sql::new(&server).await;
    assert!(has_the_lock(&sql.keep_calling(4, "a", &wanting_a_lock(None)).await));
    for (given, cause) in [
        (json!({"seq": 2}), "overtaken"),
        (json!({"secret": "other"}), "another box"),
        (json!({"boot": "copy"}), "is up"),
    ] {
        let reply = sql.sync("a", given).await;
        assert!(reply["refused"].to_string().contains(cause), "{reply}");
    }
    assert!(!has_the_lock(&sql.keep_calling(1, "b", &wanting_a_lock(None)).await));
    assert!(sql.keep_calling(5, "a", &json!({"boot": "second"})).await["refused"].is_string());
    assert!(sql.keep_calling(1, "a", &json!({"boot": "second"})).await["refused"].is_null());
    assert!(has_the_lock(&sql.keep_calling(1, "b", &wanting_a_lock(None)).await));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_new_server_grants_nothing_at_first_however_soon_it_is_there() {
    let server = Postgres::start();
    let mut sql = Sql::new(&server).await;
    sql.keep_calling(5, "a", &json!({})).await;
    sql.run("UPDATE unstuck.clock SET started = wall").await;
    assert!(!has_the_lock(&sql.keep_calling(3, "a", &wanting_a_lock(None)).await));
    assert!(has_the_lock(&sql.keep_calling(1, "a", &wanting_a_lock(None)).await));
}

fn holding(token: u64, takeover_ms: Option<i64>) -> Value {
    let hold = json!({"name": "fleet:db", "ask": 1, "token": token, "takeover_ms": takeover_ms, "holder": {}});
    json!({"asks": {"reminders": [], "holds": [hold], "slots": [], "locks": []}})
}

fn with(mut request: Value, key: &str, value: impl Into<Value>) -> Value {
    request[key] = value.into();
    request
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_copy_is_not_let_in_while_the_engine_of_a_box_with_holds_restarts() {
    let server = Postgres::start();
    let mut sql = Sql::new(&server).await;
    sql.keep_calling(4, "a", &with(holding(1, None), "is_stopping", true)).await;
    assert!(sql.sync("a", json!({"boot": "copy"})).await["refused"].is_string());
    sql.sync("a", json!({"is_stopping": true})).await;
    assert!(sql.sync("a", json!({"boot": "copy"})).await["refused"].is_null());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_box_that_was_renamed_unheard_keeps_its_holds_and_a_copy_gets_none() {
    let server = Postgres::start();
    let mut sql = Sql::new(&server).await;
    sql.sync("a", holding(1, None)).await;
    let renamed = with(holding(1, None), "secret", "a");
    assert!(!has_the_lock(&sql.sync("copy", with(renamed.clone(), "boot", "copy")).await));
    assert!(has_the_lock(&sql.sync("b", renamed).await));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_number_from_one_box_breaks_the_calls_of_the_others() {
    let server = Postgres::start();
    let mut sql = Sql::new(&server).await;
    let error = sql.try_sync("a", holding(i64::MAX.unsigned_abs(), None)).await.unwrap_err();
    assert!(error.message.contains("ahead of the server's clock"), "{error}");
    sql.keep_calling(2, "a", &holding(1, Some(i64::MAX))).await;
    assert!(!has_the_lock(&sql.keep_calling(20, "b", &wanting_a_lock(None)).await));
    sql.sync("a", json!({})).await;
    assert!(has_the_lock(&sql.sync("b", wanting_a_lock(None)).await));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_slot_is_given_again_only_if_its_box_says_that_it_did_not_fire_it() {
    let server = Postgres::start();
    let mut sql = Sql::new(&server).await;
    let declared = json!({"name": "job", "schedule": {"every": "10s"}, "schedule_at": sql.now, "paused": false});
    let slot = json!({"ask": 1, "reminder": "job", "at": sql.now, "by_operator": false, "holder": {}});
    let idle = json!({"reminders": [declared], "holds": [], "slots": [], "locks": []});
    let asking = json!({"asks": with(idle.clone(), "slots", vec![slot])});
    let has_won = |reply: Value| reply["answer"]["holds"][0]["name"] == "guard:job";
    assert!(has_won(sql.keep_calling(5, "a", &asking).await));
    assert!(!has_won(sql.sync("a", json!({"asks": with(idle.clone(), "withdrawn", vec![1])})).await));
    assert!(has_won(sql.sync("a", asking.clone()).await));
    sql.sync("a", json!({ "asks": idle })).await;
    assert!(!has_won(sql.sync("a", asking).await));
    assert_eq!(server.sql("SELECT fired FROM unstuck.reminders").trim(), "1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_pause_outlasts_its_box_for_as_long_as_any_has_the_reminder() {
    let server = Postgres::start();
    let mut sql = Sql::new(&server).await;
    let declaring = |paused_at: Option<Timestamp>| {
        let declared = json!({
            "name": "job", "schedule": {"every": "10s"}, "schedule_at": START_TIME.wall,
            "paused": paused_at.is_some(), "paused_at": paused_at,
        });
        json!({"asks": {"reminders": [declared], "holds": [], "slots": [], "locks": []}})
    };
    sql.sync("b", declaring(None)).await;
    sql.sync("a", declaring(Some(sql.now))).await;
    sql.sync("a", json!({})).await;
    assert_eq!(sql.sync("b", declaring(None)).await["answer"]["reminders"][0]["paused"], true);
    sql.sync("b", json!({})).await;
    assert_eq!(sql.sync("b", declaring(None)).await["answer"]["reminders"][0]["paused"], false);
}
