//! The hashes by which receipts name keys, requests and attempts without revealing them.

use std::fmt;

use aws_lc_rs::digest::{Context, SHA256};
use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smol_str::SmolStr;

/// The first 96 bits of a SHA-256. Stored as base64url, and shown as hex, which is a valid label value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Debug)]
#[debug("{self}")]
pub struct Digest([u8; 12]);

impl Digest {
    /// Each part is hashed after its length, so that no two lists of parts run together alike.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut context = Context::new(&SHA256);
        for part in parts {
            context.update(&(part.len() as u64).to_be_bytes());
            context.update(part);
        }
        let mut digest = [0; 12];
        digest.copy_from_slice(&context.finish().as_ref()[..12]);
        Self(digest)
    }

    /// Its last 64 bits.
    pub fn as_seed(self) -> u64 {
        self.0.iter().fold(0, |seed, &byte| seed << 8 | u64::from(byte))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut digest = [0; 12];
        match URL_SAFE_NO_PAD.decode_slice(SmolStr::deserialize(input)?.as_bytes(), &mut digest) {
            Ok(12) => Ok(Self(digest)),
            _ => Err(de::Error::custom("expected a digest")),
        }
    }
}
