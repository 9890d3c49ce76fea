//! Spoils one file of a recorded state folder at a time. The source must still give its one row.

use std::net::TcpListener;
use std::path::PathBuf;

use super::{contents, sample, spec};
use crate::sources::SYSTEMS;

fn survives(kind: &str, name: &str) {
    let Some(folder) = sample(name) else { return };
    // A server of our own that hangs up, so that no adapter tries its system's usual port.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || server.incoming().for_each(drop));

    let files: Vec<(PathBuf, Vec<u8>)> =
        contents(folder.path()).into_iter().filter_map(|(path, (_, bytes))| Some((path, bytes?))).collect();
    let system = SYSTEMS.iter().find(|system| system.kind == kind).unwrap();
    let mut source = (system.open)(spec(kind, folder.path(), Some(&url)));
    crate::fuzz::fewer_rounds(10, |dice| {
        let (path, original) = &files[dice.below(files.len())];
        std::fs::write(path, dice.mutate(original)).unwrap();
        let seen = source.read(crate::os::wall());
        assert_eq!(seen.sources.len(), 1, "{}", path.display());
        seen.sessions.get(dice.below(seen.sessions.len())).map(|row| source.detail(&row.name));
        std::fs::write(path, original).unwrap();
    });
}

#[test]
fn openclaw_survives_any_damage() {
    survives("openclaw", "openclaw/2026.6.11/dot-openclaw");
    survives("openclaw", "openclaw/2026.9.6/dot-openclaw");
}

#[test]
fn the_other_systems_survive_any_damage() {
    for (kind, name) in
        [("netclaw", "netclaw/current"), ("dsh", "dsh/home"), ("agmsg", "agmsg/v1.0.6"), ("agmsg", "agmsg/v1.2.1")]
    {
        survives(kind, name);
    }
}
