//! Damages one state file or one server reply at a time. The source must still return exactly one source row.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::server::{Response, Server};
use super::{contents, sample, spec};
use crate::fuzz::{damage, for_any};
use crate::sources::ADAPTERS;

pub fn assert_survives_damage(kind: &str, folder: &Path) {
    // A server that drops every connection, so that no adapter tries its system's default port.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || server.incoming().for_each(drop));

    let files: Vec<(PathBuf, Vec<u8>)> =
        contents(folder).into_iter().filter_map(|(path, (_, bytes))| Some((path, bytes?))).collect();
    let system = ADAPTERS.iter().find(|system| system.kind == kind).unwrap();
    let mut source = (system.open)(spec(kind, folder, Some(&url)));
    assert!(source.read(crate::os::wall()).sources[0].ok);
    for_any(10, (0..files.len(), damage()), |(file, damage)| {
        let (path, original) = &files[file];
        std::fs::write(path, damage.apply(original)).unwrap();
        let snapshot = source.read(crate::os::wall());
        assert_eq!(snapshot.sources.len(), 1, "{}", path.display());
        snapshot.sessions.iter().take(5).for_each(|row| drop(source.detail(&row.name)));
        std::fs::write(path, original).unwrap();
    });
}

#[test]
#[ignore = "needs UNSTUCK_SAMPLES"]
fn recorded_state_survives_any_damage() {
    for name in [
        "openclaw/2026.6.11/dot-openclaw",
        "openclaw/2026.9.6/dot-openclaw",
        "hermes/0.19.0/dot-hermes",
        "netclaw/current",
        "dsh/home",
        "agmsg/v1.0.6",
        "agmsg/v1.2.1",
    ] {
        assert_survives_damage(name.split('/').next().unwrap(), sample(name).path());
    }
}

/// `file` is the marker that makes the folder a state folder of `kind`. Each of `replies` is a route suffix and the
/// reply to it.
fn survives_replies(kind: &str, (file, content): (&str, &str), replies: [(&'static str, &str); 3]) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join(file);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, content).unwrap();
    let valid = replies.map(|(route, reply)| (route, reply.as_bytes().to_vec()));
    let current = Arc::new(Mutex::new(valid.clone()));
    let served = Arc::clone(&current);
    let server = Server::start(move |request| {
        let reply = served.lock().unwrap().iter().find(|(route, _)| request.path.ends_with(route)).cloned();
        let json = reply.and_then(|(_, reply)| serde_json::from_slice(&reply).ok()).unwrap_or_default();
        if request.header("upgrade").is_some() { Response::Socket(vec![json]) } else { Response::Json(200, json) }
    });
    let system = ADAPTERS.iter().find(|system| system.kind == kind).unwrap();
    let read = || (system.open)(spec(kind, folder.path(), Some(&server.url()))).read(crate::os::wall());
    assert_eq!(read().sources[0].running, Some(true));
    for_any(3, (0..valid.len(), damage()), |(route, damage)| {
        let mut replies = valid.clone();
        let (_, reply) = &mut replies[route];
        *reply = damage.apply(reply);
        *current.lock().unwrap() = replies;
        assert!(read().sources[0].ok);
    });
}

#[test]
fn a_source_stays_readable_whatever_its_server_replies() {
    let definition = r#"{"id":"a","enabled":true,"schedule":{"intervalTicks":600000000}}"#;
    let daemon = [
        ("health/status", r#"{"build":{"version":"0.26.0"},"process":{"pid":1}}"#),
        ("a/status", r#"{"executing":true,"skippedDuplicates":3,"nextFire":"soon (2026-10-20 01:05:00Z)"}"#),
        ("reminders", "[]"),
    ];
    survives_replies("netclaw", ("schedules/reminders/a.json", definition), daemon);
    let host = [
        ("host.describe", r#"{"result":{"ok":true,"value":{"attachedSessions":1}}}"#),
        ("session.list", r#"{"result":{"ok":true,"value":{"items":[{"sessionId":"s","running":true}]}}}"#),
        ("events.mux", r#"{"payload":{"type":"session/subscribed","sessionId":"s"}}"#),
    ];
    survives_replies("dsh", ("sessions/p/s/session.jsonl", "{\"type\":\"session\",\"id\":\"s\"}\n"), host);
}
