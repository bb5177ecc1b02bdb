//! The two names that a request can have: the caller's key, and one gateway's attempt.

use usher_api::{Cause, Violation, receipt::Digest};
use usher_kube::random;

const LONGEST_KEY: usize = 256;
const GENERATED_PREFIX: &str = "usher-";

/// The caller's name for a request, unique within the namespace where it is allocated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key(String);

impl Key {
    /// Keys travel in a header, so they are printable ASCII, and blanks around them do not count.
    pub fn parse(text: &[u8]) -> Result<Self, Violation> {
        let text = text.trim_ascii();
        let refuse = |cause, message: String| Err(Violation::new("idempotency-key", cause, message));
        if text.is_empty() {
            refuse(Cause::Required, "must not be empty".into())
        } else if text.len() > LONGEST_KEY {
            refuse(Cause::TooLong, format!("must be no more than {LONGEST_KEY} characters"))
        } else if !text.iter().all(|byte| matches!(byte, b' '..=b'~')) {
            refuse(Cause::Invalid, "must be printable ASCII".into())
        } else {
            Ok(Self(String::from_utf8_lossy(text).into_owned()))
        }
    }

    /// For a forward whose caller gave no key: it still needs a receipt, to be revoked by.
    pub fn random() -> Self {
        Self(format!("{GENERATED_PREFIX}{:032x}", random::draw::<u128>()))
    }

    /// Whether it has the form of a [random](Self::random) key, which is all that a remote can go by.
    pub fn is_generated(&self) -> bool {
        self.0.strip_prefix(GENERATED_PREFIX).is_some_and(|rest| Attempt::parse(rest.as_bytes()).is_some())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn digest(&self, namespace: &str) -> Digest {
        Digest::of(&[b"key", namespace.as_bytes(), self.0.as_bytes()])
    }
}

/// One try at one cluster. Whoever knows the secret can revoke it, so only its digest is stored or logged.
#[derive(Clone, Copy, PartialEq, Eq, Hash, derive_more::Debug)]
#[debug("Attempt(..)")]
pub struct Attempt(u128);

impl Attempt {
    pub fn random() -> Self {
        Self(random::draw())
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let is_secret = text.len() == 32 && text.iter().all(u8::is_ascii_hexdigit);
        u128::from_str_radix(str::from_utf8(text).ok().filter(|_| is_secret)?, 16).ok().map(Self)
    }

    pub fn secret(self) -> String {
        format!("{:032x}", self.0)
    }

    pub fn digest(self, namespace: &str) -> Digest {
        Digest::of(&[b"attempt", namespace.as_bytes(), &self.0.to_be_bytes()])
    }
}
