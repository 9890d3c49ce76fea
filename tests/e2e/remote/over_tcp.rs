//! A remote source at a URL.

use super::boxes::{Served, assert_fails_with, attach, attach_with_token, certify, install_openclaw, sessions};
use crate::support::{Outcome, World, wait_until};

#[test]
fn an_operator_acts_under_the_name_of_the_token_and_a_reader_only_looks() {
    let far = World::new();
    let near = World::new();
    install_openclaw(&far);
    let far = Served::start(far, "--listen localhost:0");
    let run = far.world.start("job", "sleep 600");
    let own = near.start("job", "sleep 600");
    let tokens = [far.token("alice --operator"), far.token("viewer")];
    attach_with_token(&near, "acting", &far.url, &tokens[0], "");
    attach_with_token(&near, "looking", &far.url, &tokens[1], "");

    let all =
        ["acting job", "acting/openclaw agent:main:ops", "local job", "looking job", "looking/openclaw agent:main:ops"];
    assert_eq!(sessions(&near.snapshot()), all);
    near.fails("kill job", 1, "say which with --on");
    near.fails("kill job --on looking", 1, "the token viewer is read-only");
    assert!(!far.world.processes_of(&run).is_empty());
    near.ok("kill job --on acting");
    let actor = format!("ops@{} (token alice)", near.snapshot()["host"].as_str().unwrap());
    assert_eq!(far.world.events("run_stopping")[0]["actor"], actor);
    far.world.assert_retired("job", &run, "terminated");
    assert!(!near.processes_of(&own).is_empty());

    let shown = format!("{:?}", ["export", "doctor", "events --on acting"].map(|line| near.run(line)));
    assert!(tokens.iter().all(|token| !shown.contains(token) && !far.engine.stderr().contains(token)));
}

#[test]
fn two_boxes_that_name_each_other_do_not_loop() {
    let one = Served::plain();
    let two = Served::plain();
    for (near, far) in [(&one, &two), (&two, &one)] {
        attach_with_token(&near.world, "other", &far.url, &far.token("viewer"), "");
        wait_until("the config to be read", || !near.world.events("config_loaded").is_empty());
        near.world.start("job", "sleep 600");
    }
    assert_eq!(sessions(&one.world.snapshot()), ["local job", "other job"]);
}

#[test]
fn the_token_can_come_from_the_environment_and_never_from_the_url() {
    let far = Served::plain();
    let near = World::new();
    far.world.start("job", "sleep 600");
    let token = far.token("viewer");
    let list = |url: &str, token: &str| {
        let outcome =
            Outcome::of(near.command(&format!("--json ls --source remote={url}")).env("UNSTUCK_TOKEN", token));
        assert!(!format!("{outcome:?}").contains("unstuck_"), "{outcome:#?}");
        serde_json::from_str(&outcome.stdout).unwrap()
    };
    assert_eq!(sessions(&list(&far.url, &token)), ["remote job"]);
    assert_fails_with(&list(&far.url, ""), "remote", "UNSTUCK_TOKEN holds no token");
    assert_fails_with(&list(&far.url, "unstuck_guess"), "remote", "the token is wrong");
    assert_fails_with(&list(&far.url, &format!("{token}\nmore")), "remote", "one token and nothing else");
    assert_fails_with(&list(&format!("http://{token}@{}", far.address()), &token), "remote", "can't hold a user");
}

#[test]
#[cfg_attr(not(feature = "tls"), ignore = "needs TLS")]
fn tls_needs_the_right_authority_and_takes_a_renewed_certificate() {
    let far = World::new();
    let near = World::new();
    certify(&far);
    let far = Served::start(far, "--listen 127.0.0.1:0 --tls-cert cert.pem --tls-key key.pem");
    far.world.start("job", "sleep 600");
    let token = far.token("viewer");
    // One that never shakes hands holds nobody up.
    let _mute = std::net::TcpStream::connect(far.address()).unwrap();
    near.write("state/old.pem", far.world.read("ca.pem"));
    attach_with_token(&near, "old", &far.url, &token, "ca_file = 'old.pem'");
    assert_eq!(sessions(&near.snapshot()), ["old job"]);

    certify(&far.world);
    near.write("state/new.pem", far.world.read("ca.pem"));
    attach_with_token(&near, "new", &far.url, &token, "ca_file = 'new.pem'");
    attach(&near, "lost", &far.url, "token_file = 'nowhere'");
    let snapshot = near.snapshot();
    assert_eq!(sessions(&snapshot), ["new job"]);
    assert_fails_with(&snapshot, "old", "certificate");
    assert_fails_with(&snapshot, "lost", "nowhere");
}
