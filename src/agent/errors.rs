//! Tells an API error that passes by itself from one that needs a person.

/// These outrank the passing ones, since a spent balance also comes with status 429.
const LASTING: [&str; 19] = [
    "400",
    "401",
    "402",
    "403",
    "404",
    "api key",
    "auth",
    "billing",
    "credential",
    "credit balance",
    "forbidden",
    "insufficient",
    "log in",
    "login",
    "out of credit",
    "sign in",
    "spend",
    "too long",
    "unauthorized",
];
const PASSING: [&str; 22] = [
    "408",
    "429",
    "500",
    "502",
    "503",
    "504",
    "529",
    "at capacity",
    "connection",
    "econn",
    "high demand",
    "hit your",
    "internal server error",
    "overloaded",
    "rate limit",
    "rate_limit",
    "resource_exhausted",
    "stream disconnected",
    "timed out",
    "timeout",
    "unable to connect",
    "usage limit",
];

/// Whether the same request may succeed later. An error that is not recognised does not count as passing.
pub(crate) fn is_passing_error(error: &str) -> bool {
    let error = error.to_lowercase();
    let mentions = |term: &&str| {
        let is_status = term.starts_with(|c: char| c.is_ascii_digit());
        error.match_indices(term).any(|(at, _)| {
            let continues_a_word = error[..at].ends_with(|c: char| c.is_alphanumeric() || (is_status && c == ':'));
            let is_part_of_a_number = is_status && error[at + term.len()..].starts_with(char::is_alphanumeric);
            !continues_a_word && !is_part_of_a_number
        })
    };
    !LASTING.iter().any(mentions) && PASSING.iter().any(mentions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_passing_error_passes() {
        for error in [
            "API Error: 529 Overloaded",
            "You've hit your limit · resets 4pm (UTC)",
            "You've hit your usage limit. Try again at 5:15 PM.",
            "stream disconnected before completion: error sending request for url (http://127.0.0.1:401/v1)",
            "exceeded retry limit, last status: 429 Too Many Requests, request id: 8401ab",
            "API Error: Unable to connect to API (ECONNREFUSED)",
        ] {
            assert!(is_passing_error(error), "{error}");
        }
        for error in [
            "Please run /login · API Error: 401 OAuth token has expired",
            "unexpected status 401 Unauthorized: connection closed",
            "429: insufficient_quota, check your plan and billing details",
            "Credit balance is too low",
            "You've hit your monthly spend limit",
            "Prompt is too long",
            "something new went wrong in 5003 ms",
            "",
        ] {
            assert!(!is_passing_error(error), "{error}");
        }
    }
}
