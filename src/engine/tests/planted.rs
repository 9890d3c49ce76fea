//! Keeps the table of planted bugs from rotting. `.ci/planted-bugs` plants them.

use std::path::Path;

#[test]
fn each_planted_bug_still_has_exactly_one_place_to_go() {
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
