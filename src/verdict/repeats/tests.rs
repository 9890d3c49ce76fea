use std::hash::{DefaultHasher, Hash, Hasher};

use super::*;

const ROUNDS: usize = 60;
const HEX: &[u8] = b"0123456789abcdef";
const BASE62: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

fn random(alphabet: &[u8], length: usize, round: usize) -> String {
    let pick = |at: usize| {
        let mut hasher = DefaultHasher::new();
        (round, length, at).hash(&mut hasher);
        char::from(alphabet[hasher.finish() as usize % alphabet.len()])
    };
    (0..length).map(pick).collect()
}

/// Fills in a template: `#` becomes the round number, and each `<placeholder>` gets a new value.
fn fill(output: &str, round: usize) -> String {
    let uuid = [8, 4, 4, 4, 12].map(|length| random(HEX, length, round)).join("-");
    let date = chrono::DateTime::from_timestamp(1_790_000_000 + round as i64 * 400_003, 0).unwrap();
    output
        .replace('#', &round.to_string())
        .replace("<hex>", &random(HEX, 16, round))
        .replace("<base62>", &random(BASE62, 24, round))
        .replace("<uuid>", &uuid)
        .replace("<name>", &random(b"ghijklmnop", 7, round))
        .replace("<date>", &date.format("%a %b %e %T CET %Y").to_string())
        .replace("<iso>", &date.to_rfc3339())
}

/// For each round after the first two, whether it was nothing but repeats.
fn later_rounds(output: &str) -> Vec<bool> {
    let mut repeats = Repeats::default();
    let mut round = |number| fill(output, number).split('\n').filter(|line| !repeats.is_repeat(line)).count() == 0;
    assert!(!round(1), "the first sight of {output:?} is progress");
    round(2);
    (3..ROUNDS).map(round).collect()
}

fn assert_repeats(outputs: &[&str]) {
    let missed: Vec<_> = outputs.iter().filter(|output| later_rounds(output).contains(&false)).collect();
    assert!(missed.is_empty(), "taken for progress: {missed:#?}");
}

fn assert_progress(outputs: &[&str]) {
    let missed: Vec<_> = outputs.iter().filter(|output| later_rounds(output).contains(&true)).collect();
    assert!(missed.is_empty(), "taken for repeats: {missed:#?}");
}

#[test]
fn errors_that_differ_only_in_digits_are_repeats() {
    assert_repeats(&[
        "429, attempt #",
        "Error: access denied",
        "Error: no route to host",
        "2026-01-01T00:00:# ERROR request # failed",
        "curl: (28) Connection timed out after # milliseconds",
        "curl: (7) Failed to connect to localhost port 8080 after # ms: Connection refused",
        "ssh: connect to host db port 22: Connection refused\nlost connection",
        "fatal: unable to access 'https://example.org/a.git/': Could not resolve host: example.org",
        "job.sh: line 4: claude: command not found",
        "upstream said no (429 Too Many Requests)",
        "login failed, 0 sessions open",
        "Rate limited, sleeping #s",
        "Request failed: 429",
        "attempt # of 100 failed",
        "Reconnecting... #/100",
        "connect to 10.0.0.1:4# refused",
        "Error: cannot open /etc/app.conf (try #)",
        r#"{"level":"error","msg":"upstream","try":#}"#,
        r#"{"ok":false,"error":"busy","url":"https://example.org/a","ts":#}"#,
        "Error: a\nError: b",
        "Traceback (most recent call last):\n  File \"a.py\", line 3, in go\n    go()\n    ^^^^\nKeyError: #\n",
        "TypeError: x is undefined\n    at go (a.js:3:1) {\n  code: 'E'\n}",
    ]);
}

#[test]
fn errors_that_differ_only_in_ids_and_times_are_repeats() {
    assert_repeats(&[
        "API Error: 429 req_<hex>",
        r#"API Error: 529 {"type":"overloaded_error","request_id":"req_<base62>"}"#,
        "Error: session <uuid> is gone",
        "upstream failure (trace <base62>)",
        "Error: denied, request id: <name>",
        "panic at 0x<hex>",
        "<date> agent[#]: connection refused",
        "[<iso>] pid=# login failed",
        "Error: cannot write /tmp/tmp.<base62>",
    ]);
}

#[test]
fn an_exhausted_quota_is_an_error() {
    assert_repeats(&[
        "You've hit your limit, resets 4pm",
        "Claude AI usage limit reached|17900#",
        "5-hour limit reached ∙ resets 3pm",
        "You've hit your usage limit. Try again in # minutes.",
        "Usage limit reached\nYour limit will reset at 5pm (Europe/Paris).",
        "You exceeded your current quota",
        "Credit balance is too low",
        "You're out of extra usage",
        "RESOURCE_EXHAUSTED",
        "Invalid API key · Please run /login",
    ]);
}

#[test]
fn companions_of_a_repeated_error_are_repeats() {
    assert_repeats(&[
        "API Error: 429 req_<hex>\nSleeping 5s",
        "Error: busy\nSleeping #.5s...",
        "Error: busy\nWaiting for # seconds",
        "Error: busy\nWaiting #s before the next attempt",
        "Error: busy\nBacking off for #ms",
        "Error: busy\nwill try again in # s",
        "--- Iteration # ---\nYou've hit your limit",
        "=== run # ===\nError: busy\nexit status 1",
        "Error: busy\nRetrying in # seconds\n",
        "<date>\nError: busy",
        "<iso>\nError: busy",
        "-----\n[<iso>] Starting agent...\nError: busy\nagent exited with code 1",
        "Attempt # of 100\nStarting agent (pid #) in session <uuid>\nError: busy",
        "Error: a\nError: b\nwaiting\nwaiting",
        "{\n  \"error\": \"busy\",\n  \"request_id\": \"<base62>\"\n}",
    ]);
}

#[test]
fn companion_lines_are_progress_once_the_error_stops() {
    for companion in ["Waiting for jobs", "  tick", ""] {
        let mut repeats = Repeats::default();
        repeats.is_repeat("Error: busy");
        assert!((0..9).all(|_| !repeats.is_repeat(companion)), "{companion:?} after one error");

        let mut repeats = Repeats::default();
        let seen = ["Error: busy", companion, "Error: busy", companion, companion].map(|line| repeats.is_repeat(line));
        assert_eq!(seen, [false, false, true, true, false], "{companion:?}");
    }
}

#[test]
fn healthy_counters_and_summaries_are_progress() {
    assert_progress(&[
        "step #",
        "tick",
        ".",
        "#",
        "no new mail",
        "Sleeping 5s",
        "<date>",
        "batch #: 0 errors",
        "batch #, failed=0",
        "# passed, 2 failed",
        "Indexed # of 9000 files, 3 failed",
        "crawled # (3 failed)",
        "Checked # hosts, 2 unreachable",
        "Checked # links (3 not found, 1 timed out)",
        "Scraped # products, 4 errors",
        "Sent # emails; failures: 3",
        "Synced # records with 1 error",
        "Converted # videos so far, 1 failure",
        "progress #/9000 error rate 0.3%",
        "queue is empty, checking again in 5s",
        "sent=# failed=3",
        "sent: #, failed: 3",
        "#/9000 3 failed",
        "#% (timeout 30s)",
        "# rows so far, last error: none of note, 2 invalid",
        "epoch # error 1.#",
        "iter # error 0.00#",
        r#"{"item":#,"error":null}"#,
        "attempt # of the search",
        "quota: # left",
    ]);
}

#[test]
fn errors_about_different_things_are_progress() {
    assert_progress(&[
        "Error: no such user <name>",
        "cannot read photo#.png",
        "cannot read <hex>.png",
        "Failed to fetch https://example.org/posts/#",
        "Failed to fetch https://example.org/posts?page=#",
        "Error: item # is malformed",
        "Error: item_# is malformed",
        "Error: user id # has no address",
        "[#/9000] Error: timed out",
    ]);
}

#[test]
fn work_between_repeated_errors_is_progress() {
    assert_progress(&[
        "Error: cache miss\nsynced",
        "Error: cache miss\nno new mail",
        "Error: cache miss\n<iso> synced",
        "Error: cache miss\n<date> polled",
        "Error: cache miss\n#",
        "Error: cache miss\niteration #",
        "Error: cache miss\n--- run 1: score # ---",
        "Error: cache miss\n  #",
        "Error: cache miss\n  item # copied",
        "Error: cache miss\n  score 0.#",
        "Error: cache miss\nStarting job #",
        "Error: cache miss\nStarting <name>",
        "Error: cache miss\nRunning #/9000",
        "Error: cache miss\nWaiting for # workers",
    ]);
}

#[test]
fn a_line_in_pieces_is_not_progress_while_it_matches_a_known_error() {
    let mut repeats = Repeats::default();
    let line = |round| fill("<iso> API Error: 429 for <uuid>, trace <base62> ends", round);
    repeats.is_repeat(&line(1));
    let next = line(2);
    let after_time = next.find(' ').unwrap();
    for length in after_time..next.len() {
        assert!(repeats.could_become_repeat(&next[..length]), "{}", &next[..length]);
    }
    assert!(!repeats.could_become_repeat("Downloading"));
    assert!(!repeats.could_become_repeat("..."));
}

#[test]
fn memory_is_bounded() {
    let mut repeats = Repeats::default();
    assert!((0..20_000).all(|number| !repeats.is_repeat(&format!("Error: row {number}"))));
    assert!(repeats.seen.len() < MAX_REMEMBERED_BYTES / size_of::<String>());
}

proptest::proptest! {
    #[test]
    fn any_error_printed_twice_is_a_repeat(text in "\\PC{0,80}") {
        let mut repeats = Repeats::default();
        let line = format!("Error: {text}");
        proptest::prop_assert!(!repeats.is_repeat(&line));
        proptest::prop_assert!(repeats.could_become_repeat(&line));
        proptest::prop_assert!(repeats.is_repeat(&line));
    }
}
