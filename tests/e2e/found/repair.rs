//! Unattended repair of sessions that unstuck did not start.

use super::{CONFIG, await_state, from_sdk, headless};
use crate::alerts::{await_notice, told};
use crate::support::claude::{PROJECT, answer};
use crate::support::{World, is_alive, wait_until};

fn repairing(keys: &str) -> World {
    let world = World::with_claude();
    world.write(CONFIG, format!("[alerts]\ncommand = 'cat >>notices'\n[[source]]\nkind = 'claude'\n{keys}"));
    world.ok("restart");
    world
}

fn give_up(world: &World, id: &str, pid: u32, error: &str) {
    let mut line = answer(error);
    line["error"] = "unknown".into();
    world.model_sends(id, pid, line, "idle");
    await_state(world, id, "stuck", "open");
}

#[test]
fn hangs_are_ended_until_the_budget_is_spent_and_the_report_tells_of_it() {
    let world = repairing("stall = '1s'\nauto_kill = '1s'\nrepairs_per_hour = 1");
    headless(&world, "s-1", "deploy", &[]).wait();
    let recovery = await_notice(&world, "stuck", "recovered");
    assert!(recovery["message"].as_str().unwrap().ends_with("repaired by auto_kill"), "{recovery:#}");

    // The budget is on disk, so a crash does not renew it.
    world.crash_engine();
    world.ok("restart");
    let second = headless(&world, "s-2", "deploy again", &[]);
    await_notice(&world, "repairs_stopped", "opened");
    assert!(is_alive(second.pid()));
    assert_eq!(told(&world, "stuck"), ["opened", "recovered", "opened"]);
    let report = world.ok("export --format md");
    let timeline = report.split("## ").find(|section| section.starts_with("Timeline")).unwrap();
    for kind in ["source_stuck", "alert", "repair_started", "source_action", "source_recovered", "repairs_stopped"] {
        assert!(timeline.contains(&format!("| {kind} |")), "no {kind} in {timeline}");
    }
}

#[test]
fn a_dry_run_only_records() {
    let world = repairing("stall = '1s'\nauto_kill = '1s'\ndry_run = true");
    let claude = headless(&world, "s-1", "deploy", &[]);
    wait_until("the record", || world.events("repair_dry_run").len() == 1);
    assert!(is_alive(claude.pid()) && world.events("repair_started").is_empty());
}

#[test]
fn nothing_is_repaired_whose_intent_cannot_be_stored() {
    let world = repairing("stall = '1s'\nauto_kill = '1s'");
    let folder = world.home.join("sources/claude");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("repairs.json"), "{ torn").unwrap();
    let mut claude = headless(&world, "s-1", "deploy", &[]);
    assert!(await_notice(&world, "repairs_stopped", "opened")["message"].to_string().contains("repairs.json"));
    world.await_row("sessions", "s-1", |row| row["run"]["age_ms"].as_u64() > Some(8000));
    std::fs::remove_file(folder.join("repairs.json")).unwrap();
    claude.wait();
}

#[test]
fn a_notice_suggests_no_command_that_the_session_would_refuse() {
    let world = repairing("");
    let claude = from_sdk(&world, "s-1", "deploy");
    give_up(&world, "s-1", claude.pid(), "API Error: 529 Overloaded");
    let notice = await_notice(&world, "stuck", "opened");
    assert_eq!(notice["commands"].as_object().unwrap().keys().collect::<Vec<_>>(), ["mute"]);
    crate::alerts::follow_suggestion(&world, &notice, "mute");
}

#[test]
#[ignore = "needs tmux"]
fn a_passing_error_is_continued_and_a_failed_login_is_not() {
    let world = repairing("auto_continue = true");
    give_up(&world, "login", world.open_claude("login", "deploy"), "Please run /login · API Error: 401");
    give_up(&world, "busy", world.open_claude("busy", "deploy"), "API Error: 529 Overloaded");
    await_state(&world, "busy", "live", "open");
    let was_continued = |id| world.read(&format!("{PROJECT}/{id}.jsonl")).contains("Continue from where");
    assert!(was_continued("busy") && !was_continued("login"));
}
