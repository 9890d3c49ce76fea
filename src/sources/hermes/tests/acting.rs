//! The actions, and the refusals that say what to do instead.

use super::*;
use crate::model::Liveness;

fn kill(session: &str, run: &str) -> Action {
    Action::Kill { session: session.into(), run: Some(run.into()) }
}

fn fire(job: &str) -> Action {
    Action::Fire { reminder: job.into(), run: None }
}

#[test]
fn a_kill_ends_one_script_and_is_not_a_failure() {
    let mut rig = Rig::new();
    rig.install.script("disk", "e1", "disk.sh", "sleep 600\ntrue");
    rig.install.script("other", "e2", "other.sh", "sleep 600\ntrue");
    let gateway = Some(rig.install.pid());
    let snapshot = rig.await_rows(|rows| rows.sessions.iter().all(|row| row.run.as_ref().unwrap().pid != gateway));
    let [disk, other] = ["cron:disk", "cron:other"].map(|row| os::identify(run(&snapshot, row).pid.unwrap()).unwrap());
    assert!(run(&snapshot, "cron:disk").cannot.is_empty() && !snapshot.sources[0].cannot.contains_key("kill"));
    assert_contains(rig.source.act(kill("cron:disk", "e0")), "another run by now");
    assert_contains(rig.source.preview(kill("cron:disk", "e1")), &format!("pid {}", disk.pid));
    assert_eq!(os::liveness(&disk), Liveness::Alive);

    let install = &rig.install;
    let done = std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until(|| os::liveness(&disk) == Liveness::Dead);
            install.finish("e1", Some("Script exited with code 1"));
        });
        rig.source.act(kill("cron:disk", "e1"))
    });
    assert_eq!(done.unwrap().run.as_deref(), Some("e1"));
    rig.reopen();
    let snapshot = rig.read();
    assert_eq!(last_outcome(&snapshot, "cron:disk"), Some(Outcome::Terminated));
    assert_eq!(reminder(&snapshot, "disk").failure_streak, Some(0));
    assert_eq!((os::liveness(&other), snapshot.sources[0].running), (Liveness::Alive, Some(true)));
}

fn wait_until(holds: impl Fn() -> bool) {
    crate::sources::support::actions::await_effect("no change", || holds().then_some(())).unwrap();
}

#[test]
fn a_script_that_two_jobs_run_is_never_ended_nor_called_idle() {
    let mut rig = Rig::with_stall(1);
    rig.install.script("a", "e1", "same.sh", "sleep 600\ntrue");
    rig.install.script("b", "e2", "same.sh", "sleep 600\ntrue");
    let is_seen = |row: &SessionRow| row.run.as_ref().unwrap().cannot["kill"].contains("same script");
    let snapshot = rig.await_rows(|snapshot| stuck(snapshot).len() == 2 && snapshot.sessions.iter().all(is_seen));
    assert_eq!(run(&snapshot, "cron:a").cause, None);
    assert_contains(rig.source.act(kill("cron:a", "e1")), "same script");
}

#[test]
fn a_job_is_paused_resumed_and_fired_through_the_api() {
    let mut rig = Rig::new();
    rig.install.job("sync", json!({}));
    let _api = rig.serve();
    rig.source.act(Action::Pause { reminder: "sync".into() }).unwrap();
    assert!(reminder(&rig.read(), "sync").paused);
    assert_contains(rig.source.act(fire("sync")), "resume it first");
    rig.source.act(Action::Resume { reminder: "sync".into() }).unwrap();
    let previewed = rig.source.preview(fire("sync")).unwrap().choices.remove(0).action;
    rig.source.act(previewed.clone()).unwrap();
    assert!(reminder(&rig.read(), "sync").next_at <= Some(os::wall()));
    rig.install.fire("sync", "e1");
    assert_contains(rig.source.act(previewed), "another run by now");
    assert_contains(rig.source.act(fire("sync")), "is not stuck");
    rig.install.write(".env", "API_SERVER_KEY=wrong");
    assert_contains(rig.source.act(Action::Pause { reminder: "sync".into() }), "401");
}

#[test]
fn every_action_is_either_offered_or_explained() {
    let mut rig = Rig::new();
    rig.install.job("disk", json!({"script": "a.sh", "no_agent": true}));
    assert_contains(&rig.read().sources[0].cannot["fire"], "API_SERVER_ENABLED");
    let _api = rig.serve();
    let cannot = rig.read().sources.remove(0).cannot;
    let offered: Vec<_> = Verb::ALL.iter().filter(|verb| !cannot.contains_key(verb.as_str())).copied().collect();
    assert_eq!(
        offered,
        [Verb::Kill, Verb::KillIfStuck, Verb::Retry, Verb::Fire, Verb::Pause, Verb::Resume, Verb::Mute]
    );
    rig.install.write("cron/jobs.json", "[]");
    assert_contains(&rig.read().sources[0].cannot["kill"], "/stop");
}
