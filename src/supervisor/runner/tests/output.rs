//! Floods, and reading the log back.

use super::*;

const CAP: u64 = 12 << 20;

#[tokio::test]
async fn a_flood_with_no_newline_and_no_engine_keeps_disk_and_memory_capped() {
    let mut rig = Rig::new();
    rig.start("echo head; wait_for go; head -c 100000000 /dev/zero; echo; echo tail; touch over; sleep 600").await;
    let before = status(&rig.keeper(), "RssAnon");
    rig.restart();
    rig.touch("go");
    until(|| rig.path("over").exists()).await;
    rig.runner.adopt(RUN, None);
    rig.printed("tail").await;
    assert!(status(&rig.keeper(), "RssAnon") < before + 1024);
    assert!(rig.files().iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() <= CAP + 4096);

    let log = rig.log();
    let (head, rest) = log.split_once("\n[").unwrap();
    let (dropped, end) = rest.split_once(" bytes dropped]\n").unwrap();
    assert!(head.starts_with("head\n") && end.ends_with("\0\ntail\n"));
    assert_eq!(head.len() + dropped.parse::<usize>().unwrap() + end.len(), 100_000_011);
    assert_eq!(tail(&rig.home, RUN, 1), ["tail"]);
}

#[tokio::test]
async fn a_flood_starves_neither_a_probe_nor_a_stop() {
    let mut rig = Rig::new();
    rig.start("yes").await;
    rig.printed("y").await;
    rig.probe().await;
    rig.runner.stop(RUN, LONG);
    assert_eq!(rig.gone().await.exit, Exit::Signal(15));
}

#[tokio::test]
async fn the_log_is_never_cut_inside_a_character() {
    let mut rig = Rig::new();
    let text = "日报🦀".repeat(100_000);
    std::fs::write(rig.path("text"), &text).unwrap();
    rig.start(r"cat text; printf '\377!'").await;
    rig.gone().await;
    assert!(rig.log() == text + "\u{fffd}!");
}

#[tokio::test]
async fn the_tail_is_summarized_and_sanitized() {
    let mut rig = Rig::new();
    let returned = format!(
        r#"{{"type":"user","message":{{"content":[{{"type":"tool_result","content":"{}"}}]}}}}"#,
        "x".repeat(200_000)
    );
    let said = r#"{"type":"assistant","message":{"content":[{"type":"text","text":"Reading"}]}}"#;
    std::fs::write(rig.path("text"), format!("first\n{said}\n{returned}\n1%\r99%\r\n\x1b[31mred\x07\n")).unwrap();
    rig.start("cat text").await;
    rig.gone().await;
    let output = format!("  | {}…", "x".repeat(400));
    assert_eq!(tail(&rig.home, RUN, 4), ["Reading", &output, "99%", "red\u{fffd}"]);
    assert_eq!(tail(&rig.home, RunId(2), 3), [""; 0]);
}
