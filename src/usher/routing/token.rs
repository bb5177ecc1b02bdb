//! The secret with which a matchmaker can release an allocation, through any front door that has the same policies.

use std::{fmt, str::FromStr};

use usher_allocation::{Attempt, Cause, Violation};
use usher_api::syntax;

/// Matchmakers keep tokens across an upgrade, so a new form needs a new prefix.
const PREFIX: &str = "r1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReleaseToken {
    pub attempt: Attempt,
    /// That of the policy that led to the server. None if it is in the gateway's own cluster.
    pub destination: Option<u64>,
    /// That of the request.
    pub namespace: String,
}

impl fmt::Display for ReleaseToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let destination = self.destination.map_or_else(|| "here".to_owned(), |hash| format!("{hash:x}"));
        write!(f, "{PREFIX}.{}.{destination}.{}", self.namespace, self.attempt.secret())
    }
}

impl FromStr for ReleaseToken {
    type Err = Violation;

    fn from_str(text: &str) -> Result<Self, Violation> {
        let read = || {
            let parts: Vec<_> = text.trim().splitn(4, '.').collect();
            let [PREFIX, namespace, destination, attempt] = parts[..] else { return None };
            syntax::dns_label(namespace).ok()?;
            Some(Self {
                attempt: Attempt::parse(attempt.as_bytes())?,
                destination: match destination {
                    "here" => None,
                    hash => Some(u64::from_str_radix(hash, 16).ok()?),
                },
                namespace: namespace.to_owned(),
            })
        };
        read().ok_or_else(|| {
            Violation::new("releaseToken", Cause::Invalid, "must be as an allocation returned it")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_keeps_its_form() {
        let secret = "0123456789abcdef0123456789abcdef";
        for (place, destination) in [("here", None), ("2a", Some(42))] {
            let text = format!("r1.games.{place}.{secret}");
            let token: ReleaseToken = format!(" {text}\r\n").parse().unwrap();
            assert_eq!((token.to_string(), token.destination), (text, destination));
        }
        for head in ["r2.games.here", "r1..here", "r1.games.there", "r1.games", "r1.games.here.0"] {
            assert!(format!("{head}.{secret}").parse::<ReleaseToken>().is_err(), "{head}");
        }
    }
}
