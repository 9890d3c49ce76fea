//! Tests that each mistake is reported and disables as little as possible.

use super::{Scratch, names, reminder};
use crate::config::save_last_good;
use crate::model::Span;

#[test]
fn a_bad_reminder_sets_aside_only_itself() {
    let job = "name = \"bad\"\ncommand = \"true\"";
    for (entry, cause) in [
        (format!("{job}\ncron = \"0 0 31 2 *\""), "line 8: reminder \"bad\" is set aside: cron: the schedule"),
        (
            format!("{job}\nevry = \"1h\""),
            "line 8: reminder \"bad\" is set aside: unknown key \"evry\"; did you mean \"every\"?",
        ),
        (format!("{job}\nevery = 60"), "every: expected a duration in quotes"),
        (
            format!("{job}\nevery = \"1h\"\nstall = \"0s\""),
            "line 9: reminder \"bad\" is set aside: stall: stall must be",
        ),
        (format!("{job}\nevery = \"1h\"\nmax_memory = 512"), "with its unit"),
        (format!("{job}\nevery = \"1h\"\nmax_cost = -1.5"), "max_cost: \"-1.5\" is not an amount in US dollars"),
        (format!("{job}\nevery = \"1h\"\noverlap = \"skp\""), "did you mean \"skip\"?"),
        (format!("{job}\nevery = \"1h\"\nat = \"2030-01-01 09:00\""), "only one of"),
        (format!("{job}\nevery = \"1h\"\nmessage = \"hi\""), "not both"),
        (job.to_owned(), "line 5: reminder \"bad\" is set aside: it has no schedule"),
        ("name = \"bad\"\nevery = \"1h\"".to_owned(), "nothing to do"),
        ("nmae = \"bad\"\nevery = \"1h\"\ncommand = \"true\"".to_owned(), "did you mean \"name\"?"),
    ] {
        let config = Scratch::new().with(format!("{}[[reminder]]\n{entry}\n{}", reminder("a"), reminder("b")));
        assert!(matches!(&config.problems[..], [one] if one.contains(cause)), "{cause}: {:?}", config.problems);
        assert_eq!((names(&config), &config.declared.set_aside[..]), (vec!["a", "b"], &["bad".to_owned()][..]));
    }
}

#[test]
fn a_nameless_or_repeated_reminder_leaves_the_first_in_force() {
    let nameless = "[[reminder]]\nevery = \"1h\"\ncommand = \"true\"\n";
    let config = Scratch::new().with(reminder("a") + nameless + &reminder("a").replace("1h", "2h"));
    assert_eq!(names(&config), ["a"]);
    assert_eq!(config.declared.reminders[0].schedule.to_string(), "every 1h");
    assert!(config.declared.set_aside.is_empty());
    assert!(config.problems[0].ends_with("line 5: a reminder is set aside: it has no name"), "{:?}", config.problems);
    assert!(config.problems[1].contains("line 9") && config.problems[1].contains("same name"));
}

#[test]
fn a_misspelled_header_does_not_remove_its_reminder() {
    let config = Scratch::new().with(reminder("a").replace("reminder", "remnder"));
    assert!(config.problems[0].contains("did you mean \"reminder\"?"));
    assert_eq!(config.declared.set_aside, ["a"]);
}

#[test]
fn a_broken_file_leaves_the_last_good_one_in_force() {
    let scratch = Scratch::new();
    let config = scratch.with("[[reminder]\n");
    assert!(config.broken && config.problems[0].contains("config.toml, line 1: "), "{:?}", config.problems);

    save_last_good(&scratch.home, &scratch.with(reminder("a")));
    for broken in [&b"\n[[reminder]\n"[..], b"# ok\n# caf\xe9\n"] {
        let config = scratch.with(broken);
        assert!(!config.broken && config.problems[0].contains("line 2"), "{:?}", config.problems);
        assert_eq!(names(&config), ["a"]);
        save_last_good(&scratch.home, &config);
    }

    std::fs::remove_file(scratch.file()).unwrap();
    save_last_good(&scratch.home, &scratch.load());
    assert!(scratch.with("[[reminder]\n").broken);
}

#[test]
fn a_typo_in_the_defaults_keeps_the_last_good_ones() {
    let scratch = Scratch::new();
    save_last_good(&scratch.home, &scratch.with("[defaults]\nauto_kill = \"never\"\n"));
    for typo in ["[defaults]\nauto_kil = \"never\"\n", "[defualts]\nauto_kill = \"never\"\n"] {
        let config = scratch.with(typo.to_owned() + &reminder("new"));
        assert_eq!(config.declared.defaults.auto_kill, Some(Span::NEVER));
        assert_eq!((names(&config), config.problems.len()), (vec!["new"], 2));
        save_last_good(&scratch.home, &config);
    }
}

#[test]
fn a_port_is_not_opened_if_its_settings_have_a_mistake() {
    for listen in ["address = \"0.0.0.0:7070\"", "address = \"127.0.0.1:7070\"\ntls_crt = \"c\""] {
        let config = Scratch::new().with(format!("[listen]\n{listen}"));
        assert_eq!((config.listen, config.problems.len()), (None, 1));
    }
}

#[test]
fn no_problem_repeats_a_secret() {
    for text in [
        "[alerts]\nwebhook = \"hooks.example/hush\"",
        "[alerts]\nwebhook = https://hooks.example/hush",
        "[alerts]\nwebhok = \"https://hooks.example/hush\"",
        "[defaults]\nenv = [\"KEY=hush\"]",
        "[defaults]\nenv = { \"KEY=hush\" = \"\" }",
        "[defaults.env]\nKEY = \"hush",
        "[[source]]\nkind = \"remote\"\nurl = \"ftp://me:hush@box\"",
    ] {
        let problems = Scratch::new().with(text).problems;
        assert!(problems.len() == 1 && !problems[0].contains("hush"), "{problems:?}");
    }
}

#[test]
fn a_cost_cap_that_cannot_work_is_warned_of_and_kept() {
    let config = Scratch::new().with(reminder("a").replace("true", "codex exec hello") + "max_cost = 5\n");
    assert!(matches!(&config.warnings[..], [one] if one.contains("line 4: warning: ")), "{:?}", config.warnings);
    assert_eq!(names(&config), ["a"]);
}

#[test]
fn a_source_with_a_doubtful_repair_gets_none() {
    for (keys, cause) in [
        ("kind = 'openclaw'\ndry_run = 'yes'", "dry_run: expected"),
        ("kind = 'openclaw'\ndry_rnu = true", "did you mean \"dry_run\"?"),
        ("kind = 'openclaw'\nrepairs_per_hour = 0", "at least 1"),
        ("kind = 'openclaw'\nrestart_after = '1m'", "needs a restart command"),
        ("kind = 'openclaw'\nauto_continue = true", "only the sessions of agent CLIs"),
        ("kind = 'remote'\nurl = 'edge'", "repaired by its own engine"),
    ] {
        let config = Scratch::new().with(format!("[[source]]\nauto_kill = '10m'\n{keys}"));
        assert!(config.problems.iter().any(|problem| problem.contains(cause)), "{cause}: {:?}", config.problems);
        assert!(!config.has_repairs(), "{keys}");
    }
}
