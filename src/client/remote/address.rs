//! Where a box is. No error here repeats the address, which may hold a secret by mistake.

use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::model::{Error, Result, text};

const SSH_OPTIONS: [&str; 7] = [
    "BatchMode=yes",
    "ConnectTimeout=15",
    "LogLevel=ERROR",
    // A master that is there is used. One that we started could outlive us.
    "ControlMaster=no",
    // What the user's config adds to a login has no place here.
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
];

pub(super) fn is_url(address: &str) -> bool {
    address.split_once("://").is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_lowercase()))
}

/// The URL of an engine, if a token may be sent there.
pub(super) fn url(address: &str, insecure: bool) -> Result<Url> {
    let url = Url::parse(address).map_err(|cause| Error::invalid(format!("its URL is not valid: {cause}")))?;
    if !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some() {
        return Err(Error::invalid(
            "its URL can't hold a user or a query; a token goes in token_file or UNSTUCK_TOKEN",
        ));
    }
    if url.scheme() == "http" && !crate::os::net::is_loopback(&url) && !insecure {
        return Err(Error::refused(
            "no token is sent over plain http off loopback; use https or ssh, or set insecure = true for this source",
        ));
    }
    Ok(url)
}

/// The arguments for `ssh`, from `ssh://[user@]host[:port][/home]`, with or without the scheme.
pub(super) fn ssh_arguments(address: &str, program: Option<&str>) -> Result<Vec<String>> {
    let wrong = |what: &str| {
        Error::invalid(format!("{what}; write [user@]host, ssh://[user@]host[:port][/home] or https://host:port"))
    };
    let address = address.strip_prefix("ssh://").unwrap_or(address);
    if address.contains("://") {
        return Err(wrong("its scheme is not known"));
    }
    let (login, home) = address.split_at(address.find('/').unwrap_or(address.len()));
    let (user, place) = login.rsplit_once('@').map_or((None, login), |(user, place)| (Some(user), place));
    let (host, port) = match place.rsplit_once(':') {
        Some((host, port)) if !place.ends_with(']') => (host, Some(port)),
        _ => (place, None),
    };
    let numeric = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let numeric = numeric.filter(|host| host.parse::<Ipv6Addr>().is_ok());
    let host = numeric.or(is_plain(host, "").then_some(host)).ok_or_else(|| wrong("its host is not valid"))?;

    let mut arguments = vec!["-T", "-x"];
    arguments.extend(SSH_OPTIONS.iter().flat_map(|option| ["-o", option]));
    match user {
        Some(user) if !is_plain(user, "@") => return Err(wrong("its user is not valid")),
        user => arguments.extend(user.iter().flat_map(|user| ["-l", user])),
    }
    match port {
        Some(port) if port.parse::<std::num::NonZeroU16>().is_err() => return Err(wrong("its port is not valid")),
        port => arguments.extend(port.iter().flat_map(|port| ["-p", port])),
    }
    let command = remote_command(program.unwrap_or("unstuck"), home)?;
    Ok(arguments.into_iter().chain(["--", host, &command]).map(str::to_owned).collect())
}

/// ssh puts a user and a host into the shell commands of its config, such as `ProxyCommand`.
fn is_plain(word: &str, also: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || "._-".contains(c) || also.contains(c);
    !word.is_empty() && !word.starts_with('-') && word.chars().all(is_allowed)
}

/// One line for the far user's shell, which starts in that user's home folder.
fn remote_command(program: &str, home: &str) -> Result<String> {
    let located = |path: &str| path.strip_prefix("~/").map_or_else(|| path.to_owned(), |rest| format!("./{rest}"));
    let home = percent_decode_str(home).decode_utf8().map_err(|_| Error::invalid("its home is not UTF-8"))?;
    if program.is_empty() || program.starts_with(['-', '+']) {
        return Err(Error::invalid("its program must be the name or the path of unstuck on that box"));
    }
    let mut words = vec![located(program), "bridge".to_owned()];
    if home.len() > 1 {
        words.extend(["--home".to_owned(), located(if home.starts_with("/~/") { &home[1..] } else { &home })]);
    }
    let line = shlex::try_join(words.iter().map(String::as_str)).ok().filter(|line| !line.contains(text::is_active));
    line.ok_or_else(|| Error::invalid("its home or program has a control character"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_options(address: &str, program: Option<&str>) -> Vec<String> {
        ssh_arguments(address, program).unwrap().split_off(2 + 2 * SSH_OPTIONS.len())
    }

    #[test]
    fn each_form_of_address_is_taken_apart() {
        assert_eq!(after_options("ops-2", None), ["--", "ops-2", "unstuck bridge"]);
        assert_eq!(after_options("ssh://[::1]/", None), ["--", "::1", "unstuck bridge"]);
        assert_eq!(
            after_options("ssh://a@corp@[::1]:2222/~/my%20home", Some("~/bin/unstuck")),
            ["-l", "a@corp", "-p", "2222", "--", "::1", "./bin/unstuck bridge --home './my home'"]
        );
    }

    #[test]
    fn nothing_becomes_an_option_or_shell_syntax() {
        for address in
            ["-V", "ssh://-oX=y", "-l@box", "a b", "a;b", "`a`@box", "box:x", "box:0", "", "ftp://box", "box/%0a"]
        {
            assert!(ssh_arguments(address, None).is_err(), "{address}");
        }
        assert!(ssh_arguments("box", Some("-c")).is_err());
        assert!(!ssh_arguments("ssh://ops:hunter2@box", None).unwrap_err().message.contains("hunter2"));
    }

    #[test]
    fn a_token_travels_in_the_clear_only_on_loopback_or_by_choice() {
        for address in ["http://127.0.0.2:1", "http://[::1]:1", "http://LOCALHOST:1/under", "https://box.invalid"] {
            assert!(url(address, false).is_ok(), "{address}");
        }
        for address in ["http://box.invalid", "http://127.0.0.1.invalid", "http://localhost.invalid"] {
            assert!(url(address, false).is_err() && url(address, true).is_ok(), "{address}");
        }
        for address in ["https://hunter2@box.invalid", "https://box.invalid/?token=hunter2"] {
            assert!(!url(address, true).unwrap_err().message.contains("hunter2"));
        }
    }
}
