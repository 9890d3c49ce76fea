//! The messages to and from a keeper. Keepers outlive upgrades, so a release may add to these types but must still read
//! what every earlier one wrote.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use crate::model::RunMessage;
use crate::model::{Awake, BootId, Evidence, Exit, Launch, Leftovers, ProcessId, Report, RunId, Span};

const VERSION: u32 = 1;

/// The first message, on the keeper's standard input, so that the environment touches no file or command line.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StartRequest {
    pub launch: Launch,
    /// The path of the program to execute, resolved from the command's first word.
    pub program: String,
    pub term_grace: Span,
    pub watch_files: Vec<String>,
    pub descriptor_limit: Option<u64>,
    #[serde(default)]
    pub tty: bool,
    #[serde(default)]
    pub leftovers: Leftovers,
    /// A later run may continue its conversation.
    #[serde(default)]
    pub is_resumable: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// Asks for the current state, and for every message from now on.
    Follow,
    Probe,
    Stop {
        grace: Span,
    },
    Say(RunMessage),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeeperMessage {
    Started(Leader),
    Evidence(Evidence),
    /// Answers `Say`.
    Heard,
    /// Answers `Stop`.
    Stopping,
    Unkillable(Vec<u32>),
    Ended(Ending),
}

/// The run's command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Leader {
    pub process: ProcessId,
    pub at: Awake,
}

/// How a run ended. Its whole tree is gone, unless its leftovers were to be kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub exit: Exit,
    /// The command was still running when a stop reached it.
    pub stopped: bool,
    pub boot: BootId,
    pub at: Option<Awake>,
    pub evidence: Option<Evidence>,
}

impl Ending {
    pub fn report(self, run: RunId) -> Report {
        let at = self.at.filter(|_| self.boot == crate::os::boot());
        Report::Gone { run, exit: self.exit, stopped: self.stopped, at, evidence: self.evidence }
    }

    /// An ending for a run whose command was never seen to exit.
    pub fn unseen(exit: Exit) -> Self {
        Self { exit, stopped: false, boot: crate::os::boot(), at: None, evidence: None }
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    body: T,
}

/// One line, for a socket or a file.
pub(crate) fn encode(body: &impl Serialize) -> Vec<u8> {
    // Serializing fails only for a map with non-string keys, and these types have none.
    let mut line = serde_json::to_vec(&Envelope { version: VERSION, body }).unwrap_or_default();
    line.push(b'\n');
    line
}

/// `None` for a line that is damaged, of an unknown kind or of a later version.
pub(crate) fn decode<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    let envelope: Envelope<T> = serde_json::from_slice(line).ok()?;
    (envelope.version <= VERSION).then_some(envelope.body)
}

/// Removes and returns the first complete message, skipping any that can't be decoded.
pub(crate) fn take<T: DeserializeOwned>(received: &mut Vec<u8>) -> Option<T> {
    loop {
        let end = received.iter().position(|&byte| byte == b'\n')?;
        let message = decode(&received[..end]);
        received.drain(..=end);
        if message.is_some() {
            return message;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_one_keeps_its_spelling() {
        let requests = [
            (Request::Follow, r#""follow""#),
            (Request::Probe, r#""probe""#),
            (Request::Stop { grace: Span::secs(5) }, r#"{"stop":{"grace":"5s"}}"#),
            (Request::Say(RunMessage::Beat(None)), r#"{"say":{"beat":null}}"#),
            (Request::Say(RunMessage::Waiting(Some("why".into()))), r#"{"say":{"waiting":"why"}}"#),
            (Request::Say(RunMessage::Done { ok: true }), r#"{"say":{"done":{"ok":true}}}"#),
        ];
        for (request, body) in requests {
            assert_eq!(String::from_utf8(encode(&request)).unwrap(), format!("{{\"version\":1,\"body\":{body}}}\n"));
        }
    }

    #[test]
    fn a_start_request_from_the_first_release_gets_a_pipe_and_ends_its_leftovers() {
        let launch = r#"{"command":["true"],"cwd":"/","env":{}}"#;
        let rest = r#""program":"/bin/true","term_grace":"5s","watch_files":[],"descriptor_limit":null"#;
        let request: StartRequest =
            decode(format!(r#"{{"version":1,"body":{{"launch":{launch},{rest}}}}}"#).as_bytes()).unwrap();
        assert!(!request.tty);
        assert_eq!(request.leftovers, Leftovers::End);
    }

    #[test]
    fn what_cannot_be_read_is_passed_over_and_half_a_message_waits() {
        let mut received = b"junk\n{\"version\":2,\"body\":\"follow\"}\n{\"version\":1,\"body\":\"dance\"}\n".to_vec();
        received.extend(encode(&Request::Probe));
        received.extend(b"{\"vers");
        assert_eq!(take(&mut received), Some(Request::Probe));
        assert_eq!(take::<Request>(&mut received), None);
        assert_eq!(received, b"{\"vers");
    }
}
