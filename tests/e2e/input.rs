//! Wrong input, odd names, and what the commands say about themselves.

use serde_json::json;

use crate::support::{Outcome, World};

#[test]
fn wrong_input_names_its_cause_and_changes_nothing() {
    let world = World::new();
    world.write("plain.txt", "not a program");
    world.write("bad.env", "A=1\nno equals sign\n");
    let cases = [
        ("run job --stall 10 -- true", "no unit"),
        ("run job --stall 0s -- true", "more than 0"),
        ("run job --term-grace never -- true", "can't be never"),
        ("run job --retries many -- true", "invalid digit"),
        ("run job --env-file bad.env -- true", "line 2"),
        ("run job --watch-file . -- true", "is a folder"),
        ("run job --lock '' -- true", "can't be empty"),
        ("run '' -- true", "can't be empty"),
        ("run 'a\x1b[2J' -- true", "control character"),
        ("run job -- no-such-program", "no-such-program"),
        ("run job -- ./plain.txt", "plain.txt"),
        ("run job", "no command"),
        ("remind add job -- true", "--every"),
        ("remind add job --every 1h", "needs a command"),
        ("remind add job --every 1ms -- true", "at least"),
        ("remind add job --every 1h --cron '* * * * *' -- true", "cannot be used with"),
        ("remind add job --cron '61 * * * *' -- true", "not a cron line"),
        ("remind add job --cron '0 0 31 2 *' -- true", "never fires"),
        ("remind add job --cron '0 9 * * *' --tz Mars/Olympus -- true", "not a time zone"),
        ("remind add job --at tomorrow -- true", "not a time"),
        ("remind add job --at '2001-01-01 09:00' -- true", "in the past"),
        ("lock db -- no-such-program", "no-such-program"),
        ("ls --source mars=/x", "KIND is one of"),
        ("kill nobody", "no session is named"),
        ("show nobody", "no session is named"),
        ("unlock nothing", "no held lock"),
        ("beat", "only inside a run"),
        ("--read-only run job -- true", "--read-only"),
        ("--home plain.txt/state run job -- true", "can't write the home"),
        ("", "terminal"),
    ];
    for (line, cause) in cases {
        let outcome = world.run(line);
        assert!(
            matches!(outcome.code, Some(1 | 2)) && outcome.stderr.contains(cause) && outcome.stdout.is_empty(),
            "{line}: {outcome:?}"
        );
        assert!(!outcome.stderr.contains('\x1b'), "{line}");
        assert!(!world.home.exists(), "{line} made a home");
    }
}

#[test]
fn read_only_refuses_every_change() {
    let world = World::new();
    world.start("job --lock db", "sleep 600");
    world.remind("later --every 1d", "true");
    let events = world.ok("events --json");
    let changes = [
        "kill job",
        "extend job 1m",
        "unlock db --force",
        "archive job",
        "unarchive job",
        "retry later",
        "delete later",
        "rename job other",
        "prune --apply",
        "send job hello",
        "watch job",
        "lock other -- true",
        "remind rm later",
        "remind pause later",
        "remind edit later --stall 1m",
        "remind add new --every 1h -- true",
        "stop",
        "restart",
        "serve",
    ];
    for line in changes {
        world.fails(&format!("--read-only {line}"), 1, "--read-only");
    }
    assert_eq!(world.ok("--read-only events --json"), events);
}

#[test]
fn names_may_hold_spaces_and_any_script_and_are_matched_with_care() {
    let world = World::new();
    for name in ["Daily Report", "daily-report", "日报 ✓", "../a/b", "'); DROP TABLE sessions; --"] {
        assert_eq!(
            Outcome::of(world.command("run --wait").args([name, "--", "printenv", "UNSTUCK_SESSION"])).stdout,
            format!("{name}\n")
        );
    }
    assert_eq!(world.json("show 'daily report'")["name"], "Daily Report");
    assert_eq!(world.json("show 日报")["name"], "日报 ✓");
    world.fails("archive daily_report", 1, "\"Daily Report\" and \"daily-report\"");
    assert_eq!(world.snapshot()["counts"], json!({ "live": 0, "stuck": 0, "cold": 5, "archived": 0 }));
}

#[test]
fn completion_knows_session_names_and_the_manual_has_every_command() {
    let world = World::new();
    world.ok("run feed-sync --wait -- true");
    let script = "source <(unstuck completions bash); COMP_WORDS=(unstuck kill fe); COMP_CWORD=2; \
                  $(complete -p unstuck | sed 's/.*-F \\([^ ]*\\).*/\\1/') unstuck fe kill; echo \"${COMPREPLY[@]}\"";
    assert_eq!(Outcome::of(world.program("bash").args(["-c", script])).stdout, "feed-sync\n");
    let manual = world.ok("man");
    assert!(
        manual.contains(".TH unstuck 1")
            && manual.contains(".SS unstuck remind add")
            && manual.contains("\\-\\-auto\\-kill")
    );
}
