//! What a run is given, and why it may not start.

use super::*;

#[tokio::test]
async fn a_run_has_null_input_and_its_output_stays_in_order() {
    let mut rig = Rig::new();
    rig.start("cat; echo a; echo b >&2; printf c; exit 7").await;
    let keeper = rig.keeper();
    let gone = rig.gone().await;
    assert_eq!((gone.exit, gone.stopped), (Exit::Code(7), false));
    assert_eq!(gone.evidence.unwrap().last_line.as_deref(), Some("c"));
    until(|| !PathBuf::from(format!("/proc/{}", keeper.pid)).exists()).await;

    rig.runner.release(RUN);
    until(|| rig.files().len() == 1).await;
    assert_eq!(rig.log(), "a\nb\nc");
    rig.runner.discard(vec![RUN]);
    until(|| !rig.home.run(RUN).exists()).await;
    assert_eq!(rig.log(), "");
}

#[tokio::test]
async fn a_run_gets_its_own_environment_and_no_value_leaks() {
    let mut rig = Rig::new();
    std::fs::write(rig.path("keys"), "\u{feff}export KEY='s3cret'\r\nUNSTUCK_RUN=r9\r\n").unwrap();
    let mut job = rig.job(r#"echo "${#KEY} $TOKEN $UNSTUCK_RUN $UNSTUCK_SESSION ${CARGO-unset}"; sleep 600"#);
    job.launch.env.insert("KEY".into(), "stale".into());
    job.env_file = Some("keys".into());
    job.extra_env = vec![("TOKEN".into(), "7".into())];
    rig.runner.start(job);
    rig.printed("6 7 r1 日 报 unset").await;
    let of_keeper = ["cmdline", "environ"].map(|name| PathBuf::from(format!("/proc/{}/{name}", rig.keeper().pid)));
    for file in rig.files().into_iter().chain(of_keeper).filter(|file| file.is_file()) {
        assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains("s3cret"), "{file:?}");
    }
}

#[tokio::test]
async fn stored_agent_markers_are_dropped_and_an_env_file_can_set_one() {
    let mut rig = Rig::new();
    std::fs::write(rig.path("keys"), "CLAUDE_CODE_ENTRYPOINT=chosen").unwrap();
    let mut job = rig.job("echo ${CLAUDECODE-unset} $CLAUDE_CODE_ENTRYPOINT");
    job.launch.env.insert("CLAUDECODE".into(), "1".into());
    job.env_file = Some("keys".into());
    rig.runner.start(job);
    rig.gone().await;
    assert_eq!(rig.log(), "unset chosen\n");
}

#[tokio::test]
async fn a_run_inherits_no_descriptor_and_no_signal_setting() {
    let mut rig = Rig::new();
    let mut job = rig.job("");
    job.launch.command = vec!["sleep".into(), "600".into()];
    rig.runner.start(job);
    let leader = rig.started().await;
    until(|| std::fs::read_dir(format!("/proc/{}/fd", leader.pid)).unwrap().count() == 3).await;
    let status = std::fs::read_to_string(format!("/proc/{}/status", leader.pid)).unwrap();
    for mask in status.lines().filter_map(|line| line.strip_prefix("SigBlk:").or(line.strip_prefix("SigIgn:"))) {
        // The C library keeps signals 32 and 33 for itself.
        assert_eq!(u64::from_str_radix(mask.trim(), 16).unwrap() & !(0b11 << 31), 0);
    }
    assert_eq!(os::trees([&leader])[0].session, rig.keeper().pid);
}

#[tokio::test]
async fn what_cannot_start_says_why() {
    type MakeInvalid = fn(&mut Job);
    let cases: [(MakeInvalid, &str); 5] = [
        (|job| job.launch.env.extend([("PATH".into(), "/nowhere".into())]), "\"sh\": command not found"),
        (|job| job.launch.command = vec!["./plain".into()], "not an executable file"),
        (|job| job.launch.command = vec!["sleep 5".into()], "no shell reads it"),
        (|job| job.launch.cwd += "/missing", "can't use the directory"),
        (|job| job.env_file = Some("missing.env".into()), "can't read the env file"),
    ];
    for (make_invalid, cause) in cases {
        let mut rig = Rig::new();
        rig.touch("plain");
        let mut job = rig.job("true");
        make_invalid(&mut job);
        let message = check(&job.launch, job.env_file.as_deref()).unwrap_err().message;
        assert!(message.contains(cause), "{message}");
        rig.runner.start(job);
        assert_eq!(rig.gone().await.exit, Exit::NotStarted(message));
    }
}

#[tokio::test]
async fn a_command_that_only_exec_refuses_is_not_started() {
    let mut rig = Rig::new();
    let mut job = rig.job("true");
    job.launch.command.push("x".repeat(4 << 20));
    rig.runner.start(job);
    assert!(matches!(rig.gone().await.exit, Exit::NotStarted(why) if why.contains("too long")));
}

#[tokio::test]
async fn a_script_with_no_interpreter_line_is_run_by_the_shell() {
    let mut rig = Rig::new();
    rig.runner.start(Job { run: RunId(9), ..rig.job(r#"echo 'echo "$0 $1"' > bare; chmod +x bare"#) });
    rig.gone().await;
    let mut job = rig.job("");
    job.launch.command = vec!["./bare".into(), "two words".into()];
    rig.runner.start(job);
    rig.gone().await;
    assert_eq!(rig.log(), "./bare two words\n");
}

#[tokio::test]
async fn of_many_that_start_one_run_only_one_does() {
    let mut rig = Rig::new();
    let job = rig.job("echo once >> count; wait_for go; exit 3");
    let (sender, mut reports) = unbounded_channel();
    let mut rivals: Vec<Runner> = (0..5).map(|_| Runner::new(rig.home.clone(), sender.clone())).collect();
    rivals.iter_mut().for_each(|rival| rival.start(job.clone()));
    rig.runner.start(job.clone());
    rig.started().await;
    rig.touch("go");
    std::mem::swap(&mut rig.reports, &mut reports);
    for _ in &rivals {
        assert_eq!(rig.gone().await.exit, Exit::Code(3));
    }

    rig.folder().release();
    rig.restart();
    rig.runner.start(job);
    assert!(matches!(rig.gone().await.exit, Exit::Lost(_)));
    assert_eq!(std::fs::read_to_string(rig.path("count")).unwrap(), "once\n");
}
