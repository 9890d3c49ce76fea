//! Runs with a terminal, and unbuffered output for runs without one.

use super::*;

async fn log_at_a_terminal(script: &str) -> String {
    let mut rig = Rig::new();
    let mut job = Job { tty: true, ..rig.job(script) };
    job.launch.env.insert("PAGER".into(), "less".into());
    rig.runner.start(job);
    assert_eq!(rig.gone().await.exit, Exit::Code(0), "{}", rig.log());
    rig.log()
}

#[tokio::test]
async fn the_terminal_controls_the_command_and_adds_no_carriage_return() {
    let script = "test -t 0 && test -t 1 && test -t 2 && stty -echo && stty size && echo $TERM $PAGER > /dev/tty";
    assert_eq!(log_at_a_terminal(script).await, "40 120\nxterm cat\n");
}

#[tokio::test]
async fn every_read_of_the_terminal_finds_the_end_of_input() {
    assert_eq!(log_at_a_terminal("cat; cat /dev/tty; read a || read b || echo none").await, "none\n");
}

#[tokio::test]
async fn all_output_is_logged_however_soon_the_command_exits() {
    let expected: String = (1..=50_000).map(|number| format!("{number}\n")).collect();
    assert!(log_at_a_terminal("exec seq 50000").await == expected);
}

#[tokio::test]
async fn a_command_that_has_closed_the_terminal_can_open_it_again() {
    let script = "exec >/dev/null 2>&1 </dev/null; sleep 0.1; echo back > /dev/tty";
    assert_eq!(log_at_a_terminal(script).await, "back\n");
}

#[tokio::test]
async fn python_is_unbuffered_unless_the_user_chose_or_there_is_a_terminal() {
    for (chosen, expected) in [(None, "[1]\n"), (Some(""), "[]\n")] {
        let mut rig = Rig::new();
        let mut job = rig.job("echo \"[$PYTHONUNBUFFERED]\"");
        job.launch.env.extend(chosen.map(|value| ("PYTHONUNBUFFERED".into(), value.into())));
        rig.runner.start(job);
        rig.gone().await;
        assert_eq!(rig.log(), expected);
    }
    assert_eq!(log_at_a_terminal("echo ${PYTHONUNBUFFERED-unset}").await, "unset\n");
}
