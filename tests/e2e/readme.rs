//! Does what the README tells a new user to do.

use crate::support::screen::Screen;
use crate::support::{Outcome, World};

const README: &str = include_str!("../../README.md");

/// Every command of the shell blocks, in order, without its comment.
fn commands() -> Vec<String> {
    let blocks = README.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap().replace("\\\n", ""));
    blocks
        .flat_map(|block| {
            block.lines().map(|line| line.split("  # ").next().unwrap().trim().to_owned()).collect::<Vec<_>>()
        })
        .collect()
}

fn try_the_demo(world: &World) {
    let mut screen = Screen::open(&world.command("demo"), 140, 40);
    for seen in [
        "▲ stuck",
        "● live",
        "○ cold",
        "▪ archived",
        "1 lock overdue",
        "skipped 3 in a row",
        "1 unseen",
        "Daily Report",
        "gave up",
        "api: Add an index",
    ] {
        screen.shows(seen);
    }
    screen.press("x").shows("Terminate run").press("y").shows("ended run").press("q");
    assert_eq!(screen.exit_code(), 0);
    assert_eq!(std::fs::read_dir(world.dir()).unwrap().count(), 0, "the demo left files behind");
    let mentions_us = |pid: &str| {
        std::fs::read_to_string(format!("/proc/{pid}/environ"))
            .is_ok_and(|env| env.contains(world.dir().to_str().unwrap()))
    };
    assert!(
        !std::fs::read_dir("/proc").unwrap().any(|entry| mentions_us(entry.unwrap().file_name().to_str().unwrap()))
    );
}

fn use_the_console(world: &World) {
    let mut screen = Screen::open(&world.command(""), 120, 30);
    screen.shows("▲ stuck").shows("1 lock overdue").shows("skipped 3 in a row");
    screen.press("e").shows("unstuck-2").press("x").shows("Terminate run r1").press("y").shows("ended run r1");
    world.await_row("reminders", "feed-sync", |row| row["fired"].as_u64() > Some(1));
    assert_eq!(screen.press("q").exit_code(), 0);
}

#[test]
fn its_commands_work() {
    let world = World::new();
    let commands = commands();
    assert!(commands.len() > 6, "{commands:?}");
    for command in commands {
        match command.as_str() {
            "cargo run -- demo" => try_the_demo(&world),
            "cargo test" | "cargo install --locked --path ." => {}
            "unstuck" => use_the_console(&world),
            line => {
                let outcome = Outcome::of(world.program("sh").args(["-c", line]));
                assert_eq!(outcome.code, Some(0), "{line}: {outcome:?}");
            }
        }
    }
    crate::support::wait_until("nothing to be left running", || world.processes().is_empty());
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = ["", "docs", "docs/sources"].map(|folder| root.join(folder));
    let pages = folders.iter().flat_map(|folder| std::fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path());
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split([')', '#']).next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            assert!(page.with_file_name(link).exists(), "{} links to {link}", page.display());
        }
    }
}
