//! A lock for each key. Requests with the same key take turns, so that only replicas can race.

use std::collections::HashSet;

use parking_lot::Mutex;
use tokio::sync::Notify;
use usher_api::receipt::Digest;

#[derive(Default)]
pub struct KeyLocks {
    held: Mutex<HashSet<Digest>>,
    released: Notify,
}

impl KeyLocks {
    pub async fn lock(&self, key: Digest) -> KeyGuard<'_> {
        loop {
            let released = self.released.notified();
            if self.held.lock().insert(key) {
                return KeyGuard { locks: self, key };
            }
            released.await;
        }
    }
}

pub struct KeyGuard<'a> {
    locks: &'a KeyLocks,
    key: Digest,
}

impl Drop for KeyGuard<'_> {
    fn drop(&mut self) {
        self.locks.held.lock().remove(&self.key);
        self.locks.released.notify_waiters();
    }
}
