//! Holds the order of imports that `docs/architecture.md` describes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The folders of `src/`, lowest first. Each may use only those before it.
const LAYERS: [&str; 14] = [
    "model",
    "os",
    "agent",
    "verdict",
    "engine",
    "config",
    "export",
    "store",
    "supervisor",
    "sources",
    "fleet",
    "client",
    "daemon",
    "ui",
];
/// These have no I/O and no clock.
const PURE: [&str; 3] = ["model", "verdict", "engine"];

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each file under the folder with its code, leaving out tests and comments.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match path.file_stem().unwrap().to_str().unwrap() {
        "tests" | "testing" => Vec::new(),
        _ if path.is_dir() => sources(&path),
        _ => {
            let text = std::fs::read_to_string(&path).unwrap();
            let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let code: Vec<_> = before_tests.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            vec![(path, code.join("\n"))]
        }
    };
    paths.flat_map(read).collect()
}

/// The first segment of each path that follows `prefix`, as `a` and `b` in `crate::{a::X, b}`.
fn named_after(prefix: &str, code: &str) -> BTreeSet<String> {
    let first_word =
        |text: &str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().map(str::to_owned);
    let mut names = BTreeSet::new();
    for rest in code.split(prefix).skip(1) {
        names.extend(first_word(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => names.extend(first_word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

#[test]
fn every_folder_is_a_layer_and_uses_only_those_below_it() {
    let entries = std::fs::read_dir(src()).unwrap().map(|entry| entry.unwrap().path());
    for folder in entries.filter(|path| path.is_dir() && !path.ends_with("bin") && !path.ends_with("fuzz")) {
        let layer = LAYERS.iter().position(|layer| folder.ends_with(layer));
        let above = &LAYERS[layer.unwrap_or_else(|| panic!("{} has no place in LAYERS", folder.display())) + 1..];
        for (path, code) in sources(&folder) {
            let used = named_after("crate::", &code);
            let upward: Vec<_> = above.iter().filter(|layer| used.contains(**layer)).collect();
            assert!(upward.is_empty(), "{} uses {upward:?}, which is above it", path.display());
        }
    }
}

#[test]
fn the_rules_have_no_io_and_no_clock() {
    for (path, code) in PURE.iter().flat_map(|layer| sources(&src().join(layer))) {
        assert!(!named_after("crate::", &code).contains("os"), "{} uses os", path.display());
        for word in ["tokio", "std::fs", "std::io", "std::net", "std::thread", "std::process", "::now()"] {
            assert!(!code.contains(word), "{} uses {word}", path.display());
        }
    }
}

/// A folder's `mod.rs` joins its files, so it is left out.
#[test]
fn the_files_of_a_folder_do_not_import_each_other_in_a_circle() {
    for folder in ["agent", "daemon/alerts", "daemon/driver", "ui/cli"] {
        let files =
            sources(&src().join(folder)).into_iter().filter(|(path, _)| path.parent().unwrap().ends_with(folder));
        let mut left: Vec<_> = files
            .map(|(path, code)| (path.file_stem().unwrap().to_str().unwrap().to_owned(), named_after("super::", &code)))
            .collect();
        // Takes away the files that import none of the rest, for as long as there are any.
        while !left.is_empty() {
            let names: BTreeSet<_> = left.iter().map(|(name, _)| name.clone()).collect();
            left.retain(|(_, used)| !used.is_disjoint(&names));
            assert!(left.len() < names.len(), "{folder} has a circle among {names:?}");
        }
    }
}
