//! Parses a box's address. Errors never quote it, since it may hold a secret by mistake.

use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::model::{Error, Result, text};

const SSH_OPTIONS: [&str; 7] = [
    "BatchMode=yes",
    "ConnectTimeout=15",
    "LogLevel=ERROR",
    // Reuse an existing control master, but never start one: it could outlive this process.
    "ControlMaster=no",
    // Turn off the forwardings and commands that the user's ssh config may add.
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
];

pub(super) fn is_url(address: &str) -> bool {
    address.split_once("://").is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_lowercase()))
}

/// Parses an engine's URL. Fails if it is not safe to send a token there.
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
    let invalid_address = |what: &str| {
        Error::invalid(format!("{what}; write [user@]host, ssh://[user@]host[:port][/home] or https://host:port"))
    };
    let address = address.strip_prefix("ssh://").unwrap_or(address);
    if address.contains("://") {
        return Err(invalid_address("its scheme is not known"));
    }
    let (login, home) = address.split_at(address.find('/').unwrap_or(address.len()));
    let (user, host_port) = login.rsplit_once('@').map_or((None, login), |(user, host_port)| (Some(user), host_port));
    let (host, port) = match host_port.rsplit_once(':') {
        Some((host, port)) if !host_port.ends_with(']') => (host, Some(port)),
        _ => (host_port, None),
    };
    let ipv6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let ipv6 = ipv6.filter(|host| host.parse::<Ipv6Addr>().is_ok());
    let host =
        ipv6.or(is_shell_safe(host, "").then_some(host)).ok_or_else(|| invalid_address("its host is not valid"))?;

    let mut arguments = vec!["-T", "-x"];
    arguments.extend(SSH_OPTIONS.iter().flat_map(|option| ["-o", option]));
    match user {
        Some(user) if !is_shell_safe(user, "@") => return Err(invalid_address("its user is not valid")),
        user => arguments.extend(user.iter().flat_map(|user| ["-l", user])),
    }
    match port {
        Some(port) if port.parse::<std::num::NonZeroU16>().is_err() => {
            return Err(invalid_address("its port is not valid"));
        }
        port => arguments.extend(port.iter().flat_map(|port| ["-p", port])),
    }
    let command = remote_command(program.unwrap_or("unstuck"), home)?;
    Ok(arguments.into_iter().chain(["--", host, &command]).map(str::to_owned).collect())
}

/// Needed because ssh puts the user and the host into shell commands from its config, such as `ProxyCommand`.
fn is_shell_safe(word: &str, also_allowed: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || "._-".contains(c) || also_allowed.contains(c);
    !word.is_empty() && !word.starts_with('-') && word.chars().all(is_allowed)
}

/// The command line for the remote shell, which starts in the remote user's home folder.
fn remote_command(program: &str, home: &str) -> Result<String> {
    let without_tilde =
        |path: &str| path.strip_prefix("~/").map_or_else(|| path.to_owned(), |rest| format!("./{rest}"));
    let home = percent_decode_str(home).decode_utf8().map_err(|_| Error::invalid("its home is not UTF-8"))?;
    if program.is_empty() || program.starts_with(['-', '+']) {
        return Err(Error::invalid("its program must be the name or the path of unstuck on that box"));
    }
    let mut words = vec![without_tilde(program), "bridge".to_owned()];
    if home.len() > 1 {
        words.extend(["--home".to_owned(), without_tilde(if home.starts_with("/~/") { &home[1..] } else { &home })]);
    }
    let line =
        shlex::try_join(words.iter().map(String::as_str)).ok().filter(|line| !line.contains(text::is_terminal_control));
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
