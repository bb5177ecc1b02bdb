//! Which certificates are in use, and until when, so that an operator hears of each before it expires.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;

use super::identity;

const LONGEST_SUBJECT: usize = 100;
const MAX_CALLERS: usize = 256;
/// So that a caller which opens a connection for each call does not come and go.
const CALLER_MEMORY: Duration = Duration::from_mins(15);

/// What a certificate does for whoever uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Own,
    /// It vouches for our own.
    Issuer,
    /// It pins or vouches for peers.
    Trusted,
    /// A peer has presented it.
    Peer,
}

/// One certificate's dates, in Unix seconds.
#[derive(Clone, Debug)]
pub struct Expiry {
    pub role: Role,
    pub subject: String,
    pub begins: i64,
    pub expires: i64,
}

impl Expiry {
    pub fn of(role: Role, certificate: &CertificateDer<'_>) -> Option<Self> {
        let parsed = identity::parse(certificate).ok()?;
        let mut subject = parsed.subject().to_string();
        subject.truncate(subject.floor_char_boundary(LONGEST_SUBJECT));
        let validity = parsed.validity();
        let (begins, expires) = (validity.not_before.timestamp(), validity.not_after.timestamp());
        Some(Self { role, subject, begins, expires })
    }

    /// Those of a PEM bundle. After our own certificate come its issuers.
    pub fn in_pem(role: Role, pem: &[u8]) -> Vec<Self> {
        Self::in_chain(role, &identity::certificates(pem).unwrap_or_default())
    }

    pub(super) fn in_chain(role: Role, chain: &[CertificateDer<'_>]) -> Vec<Self> {
        let role_at = |position: usize| if role == Role::Own && position > 0 { Role::Issuer } else { role };
        chain.iter().enumerate().filter_map(|(position, each)| Self::of(role_at(position), each)).collect()
    }
}

/// The certificates of one client: those that it was given, and the last that a server showed it.
#[derive(Clone, Debug, Default)]
pub struct InUse {
    given: Arc<[Expiry]>,
    server: Arc<Mutex<Option<Expiry>>>,
}

impl InUse {
    pub(super) fn new(roots_pem: &[&[u8]], chain_pem: &[u8]) -> Self {
        let trusted = roots_pem.iter().flat_map(|pem| Expiry::in_pem(Role::Trusted, pem));
        Self { given: trusted.chain(Expiry::in_pem(Role::Own, chain_pem)).collect(), server: Arc::default() }
    }

    pub(super) fn note_server(&self, leaf: &CertificateDer<'_>) {
        *self.server.lock() = Expiry::of(Role::Peer, leaf);
    }

    pub fn expiries(&self) -> Vec<Expiry> {
        let server = self.server.lock().clone();
        self.given.iter().cloned().chain(server).collect()
    }
}

/// The verified certificates of a listener's callers: those that are connected, or lately were.
#[derive(Default)]
pub(super) struct Callers(Mutex<HashMap<Vec<u8>, LastSeen>>);

type LastSeen = (Arc<Expiry>, Instant);

impl Callers {
    /// The caller counts as connected for as long as the result is held.
    pub fn note(&self, leaf: &CertificateDer<'_>) -> Option<Arc<Expiry>> {
        let mut callers = self.0.lock();
        if let Some((expiry, seen)) = callers.get_mut(&leaf[..]) {
            *seen = Instant::now();
            return Some(expiry.clone());
        }
        callers.retain(|_, (expiry, seen)| is_current(expiry, *seen));
        if callers.len() >= MAX_CALLERS {
            return None;
        }
        let expiry = Arc::new(Expiry::of(Role::Peer, leaf)?);
        callers.insert(leaf.to_vec(), (expiry.clone(), Instant::now()));
        Some(expiry)
    }

    pub fn expiries(&self) -> Vec<Expiry> {
        let callers = self.0.lock();
        let current = callers.values().filter(|(expiry, seen)| is_current(expiry, *seen));
        current.map(|(expiry, _)| Expiry::clone(expiry)).collect()
    }
}

fn is_current(caller: &Arc<Expiry>, seen: Instant) -> bool {
    Arc::strong_count(caller) > 1 || seen.elapsed() < CALLER_MEMORY
}
