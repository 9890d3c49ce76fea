//! Compares another system's version with the newest that its adapter knows.

/// A warning if `version` is of a later series than `newest`, which is a major and a minor number.
pub fn warn_if_newer(version: Option<&str>, newest: (u32, u32)) -> Option<String> {
    let version = version?;
    let mut numbers = version.trim_start_matches('v').split(|c: char| !c.is_ascii_digit()).map(str::parse::<u32>);
    let series = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    let (major, minor) = newest;
    (series > newest).then(|| format!("version {version} is newer than {major}.{minor}, so its rows may be wrong"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_later_series_is_newer() {
        let versions = ["1.5.9", "1.6.0-rc.4", "v1.10.0-3-gabc", "2.0", "0.99.0", "dev"];
        let newer = versions.map(|version| super::warn_if_newer(Some(version), (1, 5)).is_some());
        assert_eq!(newer, [false, true, true, true, false, false]);
    }
}
