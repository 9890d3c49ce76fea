//! Which folders are found, and which settings apply to each.

use super::write;
use crate::sources::openclaw::discover::{Install, discover};
use crate::sources::openclaw::state::{Credential, Reader};

fn found(home: &std::path::Path, variables: &[(&str, &str)]) -> Vec<String> {
    let set = |key: &str| variables.iter().find(|(name, _)| *name == key).map(|(_, value)| value.to_string());
    let sources = discover(&|key| if key == "HOME" { Some(home.display().to_string()) } else { set(key) });
    sources.iter().map(|(name, path)| format!("{name}={}", path.strip_prefix(home).unwrap().display())).collect()
}

#[test]
fn folders_are_found_by_openclaws_rules() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path();
    assert_eq!(found(home, &[]), [""; 0]);
    write(&home.join(".clawdbot/clawdbot.json"), "{}");
    write(&home.join(".openclaw-notes/todo.txt"), "");
    assert_eq!(found(home, &[]), ["openclaw=.clawdbot"]);
    for root in [".openclaw", ".openclaw-work", "other/.openclaw"] {
        write(&home.join(root).join("openclaw.json"), "{}");
    }
    assert_eq!(found(home, &[("OPENCLAW_STATE_DIR", " ")]), ["openclaw=.openclaw", "openclaw-work=.openclaw-work"]);
    assert_eq!(found(home, &[("OPENCLAW_STATE_DIR", "~/.openclaw-work")]), ["openclaw=.openclaw-work"]);
    assert_eq!(found(home, &[("OPENCLAW_HOME", "~/other")]), ["openclaw=other/.openclaw"]);
}

#[test]
fn the_default_folders_variables_do_not_reach_a_profile() {
    let folder = tempfile::tempdir().unwrap();
    let env = |key: &str| match key {
        "HOME" => Some(folder.path().display().to_string()),
        "OPENCLAW_GATEWAY_PORT" => Some("4001".to_owned()),
        "OPENCLAW_GATEWAY_TOKEN" => Some("from the shell".to_owned()),
        _ => None,
    };
    for (name, port, token) in [(".openclaw", 4001, "from the shell"), (".openclaw-work", 4002, "from its file")] {
        let root = folder.path().join(name);
        let config = "// JSON5\n{gateway: {port: 4002, auth: {token: '${OPENCLAW_GATEWAY_TOKEN}',},},}";
        write(&root.join("openclaw.json"), config);
        write(&root.join(".env"), "export OPENCLAW_GATEWAY_TOKEN=\"from its file\"\n");
        let settings = Reader::new(Install::at(&root, &env)).read(crate::os::wall()).settings;
        assert_eq!(settings.port, Some(port));
        assert!(matches!(&settings.credential, Some(Credential::Token(found)) if found == token), "{name}");
    }
}

#[test]
fn a_token_that_is_rotated_in_the_env_file_is_reloaded() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("openclaw.json"), "{}");
    let mut reader = Reader::new(Install::at(folder.path(), &|_| None));
    for token in ["first", "the second"] {
        write(&folder.path().join(".env"), format!("OPENCLAW_GATEWAY_TOKEN={token}\n"));
        let settings = reader.read(crate::os::wall()).settings;
        assert!(matches!(&settings.credential, Some(Credential::Token(found)) if found == token), "{token}");
    }
}
