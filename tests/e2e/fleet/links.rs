//! Links that fail in the middle of a call, and one that drops packets.

use std::process::Command;

use super::proxy::Mode;
use super::rig::{Fleet, Route, assert_no_slot_twice_and_no_run_ended, until};
use crate::support::Outcome;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_query_that_is_half_sent_blocks_no_other_box() {
    let fleet = Fleet::new(Route::Direct);
    let [broken, other] = ["ops-1", "ops-2"].map(|name| fleet.join(name, ""));
    let _holder = other.spawn("lock fleet:busy -- sleep 600");
    fleet.await_row("locks", "fleet:busy", serde_json::Value::is_object);
    // Each call of a box that waits would lock the fleet's row.
    let _waiter = broken.spawn("lock fleet:busy -- true");
    fleet.await_row("locks", "fleet:busy", |row| row["waiters"] == 1);
    for missing in [1, 5, 200] {
        broken.link.set(Mode::StallsBeforeEnd(missing));
        until("the query to be cut short", || broken.link.mode() == Mode::Stalled);
        other.ok("lock fleet:free --wait-for 20s -- true");
        broken.link.set(Mode::Open);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_grant_whose_answer_is_lost_is_kept_and_given_again() {
    let fleet = Fleet::new(Route::Direct);
    let [asker, other] = ["ops-1", "ops-2"].map(|name| fleet.join(name, ""));
    asker.link.set(Mode::LosesAnswers);
    let mut first = asker.spawn("lock fleet:db -- sh -c 'echo $UNSTUCK_LOCK_TOKEN'");
    let token = fleet.await_row("locks", "fleet:db", serde_json::Value::is_object)["token"].to_string();
    let lost = asker.link.lost_answers();
    until("more answers to be lost", || asker.link.lost_answers() > lost + 2);
    other.fails("lock fleet:db --wait-for 0s -- true", 1, "on box ops-1");
    assert_eq!(first.stdout(), "");
    asker.link.set(Mode::Open);
    assert!(first.wait() == Some(0) && first.stdout().trim() == token, "{} is not {token}", first.stdout());
    other.ok("lock fleet:db -- true");
}

/// Names the network namespace of the process that started this one.
const OUTER_NAMESPACE: &str = "UNSTUCK_TEST_OUTER_NAMESPACE";

#[test]
#[ignore = "needs root, PostgreSQL, ip and nft"]
fn a_box_whose_packets_are_dropped_keeps_its_run_and_its_guard() {
    let own = std::fs::read_link("/proc/self/ns/net").unwrap().into_os_string();
    if std::env::var_os(OUTER_NAMESPACE).is_none_or(|outer| outer == own) {
        let mut again = Command::new("unshare");
        again.arg("--net").arg(std::env::current_exe().unwrap()).env(OUTER_NAMESPACE, own);
        let inner = again.args(["--ignored", "a_box_whose_packets_are_dropped"]).output().unwrap();
        let said = String::from_utf8_lossy(&inner.stdout) + String::from_utf8_lossy(&inner.stderr);
        return assert!(inner.status.success() && said.contains("1 passed"), "{said}");
    }
    let shell = |line: &str| {
        let outcome = Outcome::of(Command::new("sh").args(["-c", &format!("PATH=$PATH:/usr/sbin; {line}")]));
        assert_eq!(outcome.code, Some(0), "{outcome:?}");
    };
    shell("ip link set lo up");
    let fleet = Fleet::new(Route::Direct);
    let boxes = ["ops-1", "ops-2"].map(|name| fleet.join(name, ""));
    fleet.share(&boxes, "job", "");
    let (holder, _, run) = fleet.await_holder(&boxes);
    let port = holder.link.port;
    shell(&format!(
        "nft 'add table ip cut; add chain ip cut input {{ type filter hook input priority 0; }}; \
         add rule ip cut input tcp dport {port} drop; add rule ip cut input tcp sport {port} drop'"
    ));
    fleet.await_state(holder.name, "silent");
    holder.ok("run local --wait -- true");
    fleet.await_skips(2);
    shell("nft delete table ip cut");
    assert_eq!(fleet.await_state(holder.name, "up")["holds"][0], "guard:job");
    assert!(holder.is_running(&run) && fleet.starts("job").len() == 1);
    assert_no_slot_twice_and_no_run_ended(&boxes, "job");
}
