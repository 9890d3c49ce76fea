//! Checks that `.ci/planted-bugs.tsv` still matches the source.
//! `.ci/planted-bugs` injects those bugs to test the tests.

use std::path::Path;

#[test]
fn each_planted_bug_matches_its_file_exactly_once() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let table = std::fs::read_to_string(root.join(".ci/planted-bugs.tsv")).unwrap();
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    assert!(!rows.is_empty());
    for row in rows {
        let [rule, file, text, replacement, _tests] = row[..] else { panic!("{row:?} does not have five columns") };
        let source = std::fs::read_to_string(root.join(file)).unwrap();
        assert_eq!(source.matches(text).count(), 1, "{rule}: {text:?} in {file}");
        assert_ne!(text, replacement, "{rule}");
    }
}
