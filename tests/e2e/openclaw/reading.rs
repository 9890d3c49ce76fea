//! What is shown from the files.

use std::fs;

use serde_json::json;

use super::folder::{Folder, Generation, MINUTE, Process, TOKEN, ago, write};
use super::gateway::{Flaw, Gateway};
use super::{BOTH, Case, row, says};
use crate::support::World;

const DAY: i64 = 1440 * MINUTE;

#[test]
fn sessions_show_in_all_four_states_and_looking_changes_nothing() {
    for generation in BOTH {
        let case = Case::new(generation);
        let folder = &case.folder;
        let gateway = Gateway::start(&case.folder, Flaw::None);
        folder.session("agent:main:busy", "running", 0);
        folder.session("agent:main:hung", "running", 20 * MINUTE);
        folder.session("agent:ops:idle", "failed", DAY);
        folder.session("agent:ops:old", "done", DAY);
        folder.patch("agent:ops:old", json!({"archivedAt": ago(MINUTE)}));
        let before = folder.contents();

        let snapshot = case.export();
        assert_eq!(snapshot["counts"], json!({"live": 1, "stuck": 1, "cold": 1, "archived": 1}));
        let hung = row(&snapshot, "sessions", "agent:main:hung");
        assert_eq!((&hung["reason"], &hung["run"]["limit_ms"]), (&json!("silent"), &json!(3 * MINUTE)));
        assert_eq!(row(&snapshot, "sessions", "agent:ops:idle")["last_run"]["outcome"], "failed");
        let source = row(&snapshot, "sources", "openclaw");
        assert!(source["ok"] == true && source["verified"] == true && source["running"] == true, "{source}");
        let listing = case.done(&["ls"]);
        assert!(listing.lines().any(|line| line.contains("agent:main:hung") && line.contains("stuck")), "{listing}");
        case.exits(2, &["check"]);
        assert!(before == folder.contents() && gateway.requests().is_empty());
    }
}

#[test]
fn a_bare_command_finds_the_default_folder_and_each_profile() {
    let world = World::new();
    for (name, generation) in [(".openclaw", Generation::Json), (".openclaw-work", Generation::Sqlite)] {
        Folder::new(world.dir().join(name), generation).session("agent:main:main", "done", MINUTE);
    }
    let snapshot = world.snapshot();
    let sources: Vec<_> = snapshot["sessions"].as_array().unwrap().iter().map(|row| &row["source"]).collect();
    assert_eq!(sources, ["openclaw", "openclaw-work"]);
}

#[test]
fn what_a_dead_gateway_left_running_is_lost() {
    for generation in BOTH {
        let case = Case::new(generation);
        case.folder.set_gateway(Process::replaced());
        case.folder.session("agent:main:hung", "running", 20 * MINUTE);
        case.folder.job("late", json!({"state": {"nextRunAtMs": ago(60 * MINUTE)}}));
        let snapshot = case.export();
        let hung = row(&snapshot, "sessions", "agent:main:hung");
        assert!(hung["state"] == "cold" && hung["last_run"]["outcome"] == "lost", "{hung}");
        says(&hung["warning"], "its gateway is gone");
        says(&row(&snapshot, "reminders", "late")["warning"], "its gateway is down");
        says(&row(&snapshot, "sources", "openclaw")["cannot"]["kill"], "not running");
    }
}

#[test]
fn a_run_needs_no_running_mark_and_is_over_once_it_has_an_end() {
    let case = Case::new(Generation::Sqlite);
    case.folder.set_gateway(Process::alive());
    let at = ago(20 * MINUTE);
    for (id, status, ended) in
        [("hung", None, None), ("yielded", None, Some(at + 1)), ("marked", Some("running"), Some(at + 1))]
    {
        let times = json!({"sessionId": id, "startedAt": at, "updatedAt": at, "endedAt": ended});
        case.folder.patch(&format!("agent:main:{id}"), times);
        case.folder.patch(&format!("agent:main:{id}"), json!({"lifecycleRunId": id, "status": status}));
    }
    case.folder.patch("agent:main:hung", json!({"displayName": "Fix the build"}));
    let snapshot = case.export();
    assert_eq!(snapshot["counts"], json!({"live": 0, "stuck": 1, "cold": 2, "archived": 0}));
    let hung = row(&snapshot, "sessions", "agent:main:hung");
    assert!(hung["state"] == "stuck" && hung["title"] == "Fix the build", "{hung}");
}

#[test]
fn a_chat_run_keeps_its_id_through_a_retry_and_after_its_end() {
    const KEY: &str = "agent:main:chat";
    let case = Case::new(Generation::Sqlite);
    case.folder.set_gateway(Process::alive());
    case.folder.session(KEY, "running", MINUTE);
    let id_after = |fields, run: &str| {
        case.folder.patch(KEY, fields);
        row(&case.export(), "sessions", KEY)[run]["id"].as_str().unwrap().to_owned()
    };
    let id = id_after(json!({"lifecycleRunId": "one"}), "run");
    assert_eq!(id_after(json!({"startedAt": ago(0)}), "run"), id);
    assert_eq!(id_after(json!({"status": "done", "lifecycleRunId": null, "lastRunId": "one"}), "last_run"), id);
    assert_ne!(id_after(json!({"status": "running", "lifecycleRunId": "two"}), "run"), id);
}

#[test]
fn a_growing_transcript_is_a_sign_of_life_and_an_incoming_message_is_not() {
    let case = Case::new(Generation::Json);
    case.folder.set_gateway(Process::alive());
    for key in ["agent:main:working", "agent:main:pinged"] {
        case.folder.session(key, "running", 60 * MINUTE);
    }
    write(&case.folder.registry("main").with_file_name("working.jsonl"), "{}\n");
    case.folder.patch("agent:main:pinged", json!({"updatedAt": ago(0), "lastInteractionAt": ago(0)}));
    let snapshot = case.export();
    assert_eq!(row(&snapshot, "sessions", "agent:main:working")["state"], "live");
    assert_eq!(row(&snapshot, "sessions", "agent:main:pinged")["state"], "stuck");
}

#[test]
fn each_lock_is_judged_by_its_own_limit_and_its_own_owner() {
    let case = Case::new(Generation::Json);
    let folder = &case.folder;
    let alive = Process::alive();
    folder.set_gateway(alive);
    for (id, status, holder, age, max_hold) in [
        ("within", "running", alive, 10, 17),
        ("past", "running", alive, 10, 5),
        ("leaked", "killed", alive, 10, 17),
        ("recycled", "running", Process::replaced(), 10, 17),
        ("compacting", "done", alive, 1, 5),
    ] {
        folder.session(&format!("agent:main:{id}"), status, 10 * MINUTE);
        folder.lock(id, holder, age * MINUTE, max_hold * MINUTE);
    }
    folder.lock("unlisted", alive, MINUTE, 5 * MINUTE);
    write(&folder.lock_path("unwritten"), "");
    fs::File::create(folder.lock_path("empty")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();

    let snapshot = case.export();
    let lock = |id: &str| row(&snapshot, "locks", &format!("main/{id}.jsonl.lock"));
    let ids = ["within", "past", "leaked", "recycled", "compacting", "unlisted", "empty"];
    assert_eq!(
        ids.map(|id| &lock(id)["state"]),
        ["held", "overdue", "orphaned", "orphaned", "held", "held", "unreadable"]
    );
    assert!(lock("within")["max_hold_ms"] == 17 * MINUTE && lock("within")["session"] == "agent:main:within");
    says(&lock("leaked")["note"], "its run is gone, though the gateway");
    assert_eq!(lock("unwritten")["state"], "held");
    says(&lock("empty")["note"], "it is empty");
    says(&row(&snapshot, "sessions", "agent:main:leaked")["warning"], "blocked");
}

#[test]
fn slots_that_pass_under_a_running_job_show_as_derived_skips() {
    for generation in BOTH {
        let case = Case::new(generation);
        case.folder.set_gateway(Process::alive());
        let schedule = json!({"kind": "every", "everyMs": 10 * MINUTE, "anchorMs": ago(DAY + 5 * MINUTE)});
        case.folder.job("Daily Report", json!({"schedule": schedule}));
        case.folder.job("idle", json!({}));
        case.folder.start_job("Daily Report", "agent:main:cron:daily report", 48 * MINUTE);

        let snapshot = case.export();
        assert_eq!(snapshot["counts"], json!({"live": 0, "stuck": 1, "cold": 0, "archived": 0}));
        let job = row(&snapshot, "reminders", "Daily Report");
        let session = &snapshot["sessions"][0];
        assert!(job["skipped_duplicates"] == 5 && job["skips_derived"] == true, "{job}");
        assert_eq!((&job["session"], &job["blocked_by"]), (&session["name"], &session["run"]["id"]));
        assert!(row(&snapshot, "reminders", "idle")["skipped_duplicates"].is_null());
        if generation == Generation::Json {
            assert_eq!(snapshot["locks"][0]["run"], job["blocked_by"]);
        }
    }
}

#[test]
fn a_job_that_came_due_with_a_hung_one_is_held_back_and_not_stuck() {
    let case = Case::new(Generation::Json);
    let folder = &case.folder;
    let marked_at = ago(31 * MINUTE);
    folder.set_gateway(Process::alive());
    for id in ["answered", "cancelled", "hung", "queued"] {
        folder.job(id, json!({}));
        if id != "queued" {
            folder.start_job(id, &format!("agent:main:cron:{id}"), 30 * MINUTE);
        }
        folder.patch_job_state(id, json!({"runningAtMs": marked_at}));
    }
    folder.shared().execute("UPDATE task_runs SET status = 'cancelled' WHERE source_id = 'cancelled'", []).unwrap();
    folder.job("one-off", json!({"state": {"runningAtMs": marked_at}}));
    let task = "INSERT INTO task_runs VALUES ('t', 'cron', 'one-off', 'running', NULL, ?1, NULL, NULL)";
    folder.shared().execute(task, [marked_at]).unwrap();
    folder.job("later", json!({"state": {"nextRunAtMs": ago(5 * MINUTE)}}));
    folder.patch("agent:main:cron:answered", json!({"sessionId": "a"}));
    write(&folder.registry("main").with_file_name("a.jsonl"), json!({"message": {"stopReason": "stop"}}));

    let snapshot = case.export();
    assert_eq!(snapshot["counts"], json!({"live": 0, "stuck": 1, "cold": 2, "archived": 0}));
    let later = row(&snapshot, "reminders", "later");
    assert!(later["overdue"] == true && later["blocked_by"] == snapshot["sessions"][0]["run"]["id"], "{later}");
    for id in ["answered", "cancelled", "one-off", "queued"] {
        let job = row(&snapshot, "reminders", id);
        assert!(job["blocked_by"] == snapshot["sessions"][0]["run"]["id"] && job["skip_streak"] == 3, "{job}");
        says(&job["warning"], "until job hung");
    }
}

#[test]
fn rows_of_a_running_job_that_maintenance_would_prune_are_warned_of() {
    let spellings = ["daily report", "daily-report", "alias", "daily-monitor", "stranger"];
    for (generation, version, at_risk) in [
        (Generation::Json, "2026.6.11", [false, true, true, true, false]),
        (Generation::Json, "2026.7.1", [false, false, false, true, false]),
        (Generation::Sqlite, "2026.9.6", [false, true, false, true, false]),
    ] {
        let case = Case::new(generation);
        let folder = &case.folder;
        folder.configure(json!({"meta": {"lastTouchedVersion": version}}));
        folder.set_gateway(Process::alive());
        let running = json!({"runningAtMs": ago(MINUTE)});
        folder.job("Daily Report", json!({"sessionKey": "cron:Alias", "state": running}));
        folder.job("monitor", json!({"sessionTarget": "session:cron:daily-monitor", "state": running}));
        let keys = spellings.map(|spelling| format!("agent:main:cron:{spelling}:run:{}", spelling.len()));
        keys.iter().for_each(|key| folder.session(key, "done", 8 * DAY));
        folder.session("agent:main:cron:daily-monitor:run:young", "done", DAY / 2);

        let snapshot = case.export();
        let mut rows = snapshot["sessions"].as_array().unwrap().clone();
        rows.retain(|row| row["warning"].to_string().contains("would prune"));
        let is_warned = |key: &str| rows.iter().any(|row| row["name"] == key);
        assert_eq!(keys.map(|key| is_warned(&key)), at_risk, "{version}");
        assert!(!is_warned("agent:main:cron:daily-monitor:run:young"));
    }
}

#[test]
fn a_live_run_row_past_the_retention_is_warned_of() {
    let case = Case::new(Generation::Json);
    case.folder.set_gateway(Process::alive());
    case.folder.session("agent:main:cron:sync:run:1", "running", 2 * DAY);
    says(&case.export()["sessions"][0]["warning"], "past cron.sessionRetention");
    case.folder.configure(json!({"cron": {"sessionRetention": false}}));
    assert!(case.export()["sessions"][0]["warning"].is_null());
}

#[test]
fn jobs_are_read_from_the_files_of_older_releases() {
    let case = Case::new(Generation::Json);
    fs::remove_dir_all(case.folder.root.join("state")).unwrap();
    case.folder.configure(json!({"meta": {"lastTouchedVersion": "2026.5.28"}}));
    write(&case.folder.root.join("cron/jobs.json"), json!({"jobs": [{"id": "a", "agentId": "Ops Team"}]}));
    write(&case.folder.root.join("cron/jobs-state.json"), json!({"jobs": {"a": {"state": {"consecutiveErrors": 3}}}}));
    let snapshot = case.export();
    let job = row(&snapshot, "reminders", "a");
    assert!(job["session"] == "agent:ops-team:cron:a" && job["failure_streak"] == 3, "{job}");
    assert_eq!(row(&snapshot, "sources", "openclaw")["verified"], false);
}

#[test]
fn a_bad_file_is_named_with_its_cause_and_the_rest_still_shows() {
    for (generation, torn) in [(Generation::Json, "cut short"), (Generation::Sqlite, "damaged")] {
        let case = Case::new(generation);
        let folder = &case.folder;
        for agent in ["main", "torn", "empty", "newer"] {
            folder.session(&format!("agent:{agent}:main"), "done", MINUTE);
        }
        let whole = fs::read(folder.registry("torn")).unwrap();
        fs::write(folder.registry("torn"), &whole[..whole.len() / 2]).unwrap();
        fs::write(folder.registry("empty"), "").unwrap();
        match generation {
            Generation::Json => write(&folder.registry("newer"), json!({"version": 2, "sessions": []})),
            Generation::Sqlite => {
                let database = rusqlite::Connection::open(folder.registry("newer")).unwrap();
                database.execute_batch("ALTER TABLE session_nodes RENAME TO nodes; PRAGMA user_version = 99").unwrap();
            }
        }
        let writer = folder.shared();
        writer.execute_batch("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE").unwrap();
        write(&folder.root.join("openclaw.json"), format!("{{gateway: {{auth: {{token: {TOKEN}"));

        let snapshot = case.export();
        assert_eq!(snapshot["counts"]["cold"], 1);
        let warnings = row(&snapshot, "sources", "openclaw")["warnings"].as_array().unwrap();
        let causes = [("/torn/", torn), ("/empty/", "is empty"), ("/newer/", "version"), ("openclaw.json", "JSON5")];
        for (file, cause) in causes.into_iter().chain([("openclaw.sqlite", "locked")]) {
            let warning = warnings.iter().find(|warning| warning.to_string().contains(file));
            says(warning.unwrap_or_else(|| panic!("{file} is not in {warnings:?}")), cause);
        }
    }
}

#[test]
fn a_secret_that_openclaw_repeats_is_hidden() {
    let case = Case::new(Generation::Json);
    case.folder.job("a", json!({"state": {"lastError": format!("bad token {TOKEN}")}}));
    case.folder.session("agent:main:chat", "done", MINUTE);
    let said =
        json!({"message": {"role": "toolResult", "content": [{"type": "text", "text": format!("it is {TOKEN}")}]}});
    write(&case.folder.registry("main").with_file_name("chat.jsonl"), format!("{said}\n{{\"torn"));
    assert_eq!(row(&case.export(), "reminders", "a")["last_error"], "bad token [hidden]");
    says(&case.done(&["show", "agent:main:chat"]), "toolResult: it is [hidden]");
}
