use super::*;

#[derive(Default)]
struct Agent {
    detector: LoopDetector,
    calls: u64,
}

impl Agent {
    /// Makes the call `[TOOL: ]ARGUMENTS => RESULT`, and returns whether a loop is then reported.
    /// A result that starts with `!` is an error.
    fn call(&mut self, call: &str) -> bool {
        let (asked, result) = call.split_once(" => ").unwrap();
        let (tool, arguments) = asked.split_once(": ").unwrap_or(("Bash", asked));
        let words = format!("{tool}: {arguments}");
        self.calls += 1;
        let call = ToolCall { tool, arguments, result, is_error: result.starts_with('!'), words: &words };
        self.detector.record(&call, Awake(self.calls));
        self.detector.current().is_some()
    }

    /// Goes through the calls 200 times, with `#` counting up and `@` a new word each time.
    /// Returns the count of calls at which a loop was reported.
    fn repeat(&mut self, calls: &[&str]) -> Option<u64> {
        for round in 1..200 {
            for call in calls {
                if self.call(&call.replace('#', &round.to_string()).replace('@', &"z".repeat(round))) {
                    return Some(self.calls);
                }
            }
        }
        None
    }
}

fn flagged_at(calls: &[&str]) -> Option<u64> {
    Agent::default().repeat(calls)
}

#[test]
fn one_call_repeated_is_flagged_whether_or_not_it_fails() {
    for call in [
        "echo same => same",
        "true => ",
        "cat missing.txt => !No such file",
        "Read: src/wait.rs => fn wait() {}",
        "git status => nothing to commit",
        "grep -r sleep src => !",
        "pytest => 3 passed in 0.#s",
        "pip install widget => !timed out waiting for the index",
    ] {
        assert_eq!(flagged_at(&[call]), Some(7), "{call}");
    }
    assert_eq!(flagged_at(&["./deploy => !denied, request @"]), Some(13));
}

#[test]
fn a_long_result_is_compared_whole_but_for_its_timings() {
    let filler = "a line of output\n".repeat(500);
    assert_eq!(flagged_at(&[&format!("make => took # ms\n{filler}Finished in #.5s")]), Some(7));
    assert_eq!(flagged_at(&[&format!("make => {filler}@\n{filler}")]), None);
}

#[test]
fn cycles_and_drifting_numbers_are_flagged() {
    assert_eq!(
        flagged_at(&["Edit: a to b => updated", "make => !x", "Edit: b to a => updated", "make => !y"]),
        Some(10)
    );
    assert_eq!(flagged_at(&["./connect --timeout # => !refused"]), Some(25));
    assert!(flagged_at(&["pip install widget => !no such package", "sleep 5 => "]).is_some());
}

#[test]
fn work_through_a_list_is_not_a_loop() {
    for calls in [
        &["process item # => item # has 3 parts"][..],
        &["echo step # => step #"],
        &["process item # => ok"],
        &["mv #.txt old => "],
        &["Read: #.txt => @", "Write: #.out => File created successfully", "git commit -am more => committed @"],
    ] {
        assert_eq!(flagged_at(calls), None, "{calls:?}");
    }
}

#[test]
fn new_edits_between_the_same_checks_are_not_a_loop() {
    for edit in ["Edit: @ => updated", "Edit: rate = # => The file has been updated"] {
        assert_eq!(flagged_at(&[edit, "cargo fmt => ", "cargo clippy => clean", "cargo test => !1 failed"]), None);
    }
}

#[test]
fn polling_is_not_a_loop() {
    for calls in [
        &["write_stdin: 7 => "][..],
        &["TaskOutput: b1 => nothing yet"],
        &["mcp__ci__waitForBuild: 12 => no news"],
        &["sleep 30 && ls out => "],
        &["sleep 30 => ", "ls out => a.txt"],
        &["./how-far => #%"],
        &["gh pr checks => !build pending"],
        &[r#"get_job: 4 => {"status":"RUNNING"}"#],
        &["tail a.txt => row #", "docker logs b => row #"],
    ] {
        assert_eq!(flagged_at(calls), None, "{calls:?}");
    }
}

#[test]
fn the_most_repeated_call_is_named() {
    let mut agent = Agent::default();
    agent.repeat(&["make => !no rule", "make => !no rule", "ls => Makefile"]);
    agent.call("ls => Makefile");
    assert_eq!(agent.detector.current(), Some(&CallLoop { since: Awake(9), call: "Bash: make".into(), times: 6 }));
}

#[test]
fn a_loop_survives_one_different_call_and_clears_with_new_work() {
    let mut agent = Agent::default();
    let since = agent.repeat(&["make => !no rule"]).unwrap();
    for different in ["ls => a", "pwd => b", "id => c", "env => d"] {
        assert!(agent.call(different));
        assert!((0..6).all(|_| agent.call("make => !no rule")));
    }
    assert_eq!(agent.detector.current().unwrap().since, Awake(since));
    for edit in ["Edit: a => updated", "Edit: b => updated"] {
        assert!(agent.call(edit) && agent.call("make => !no rule"));
    }
    assert!(!agent.call("Edit: c => updated"));
    assert!(!agent.call("make => !no rule"), "one repeat does not bring it back");
}

#[test]
fn a_loop_clears_when_the_agent_settles_down_to_wait() {
    let mut agent = Agent::default();
    agent.repeat(&["ls out => "]).unwrap();
    assert_eq!([(); 3].map(|()| agent.call("sleep 60 => ")), [true, true, false]);
}

#[test]
fn old_calls_are_forgotten() {
    let mut agent = Agent::default();
    let reads: Vec<String> = (1..=MAX_HISTORY + 1).map(|file| format!("Read: {file}.rs => fn f{file}()")).collect();
    assert!(reads.iter().cycle().take(1000).all(|read| !agent.call(read)));
    assert_eq!(agent.detector.history.len(), MAX_HISTORY);
}
