//! The latest keys to gain or lose their receipt, for any number of readers that each keep a cursor.

use std::collections::{BTreeMap, VecDeque};

use smol_str::SmolStr;
use usher_api::receipt::Digest;

/// A reader that falls further behind starts again from all the keys.
const MAX_ENTRIES: usize = 1 << 14;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct KeyChanges {
    /// `added` is then all that there are.
    pub is_snapshot: bool,
    pub added: Vec<Digest>,
    pub removed: Vec<Digest>,
    pub cursor: u64,
}

#[derive(Default)]
pub struct KeyLog {
    /// Each with its namespace, and whether it has a receipt now.
    entries: VecDeque<(SmolStr, Digest, bool)>,
    /// How many there have ever been.
    end: u64,
    is_read: bool,
}

impl KeyLog {
    /// Nothing need be logged before the first snapshot.
    pub fn is_read(&self) -> bool {
        self.is_read
    }

    pub fn push(&mut self, namespace: &SmolStr, key: Digest, has_receipt: bool) {
        if self.entries.len() == MAX_ENTRIES {
            self.entries.pop_front();
        }
        self.entries.push_back((namespace.clone(), key, has_receipt));
        self.end += 1;
    }

    pub fn snapshot(&mut self, mut all: Vec<Digest>) -> KeyChanges {
        self.is_read = true;
        all.sort_unstable();
        all.dedup();
        KeyChanges { is_snapshot: true, added: all, removed: Vec::new(), cursor: self.end }
    }

    /// None if the log no longer reaches back to `cursor`.
    pub fn since(&self, namespace: &str, cursor: u64) -> Option<KeyChanges> {
        let first = self.entries.len().checked_sub(self.end.checked_sub(cursor)?.try_into().ok()?)?;
        let mut net = BTreeMap::new();
        for (_, key, has_receipt) in self.entries.range(first..).filter(|entry| entry.0 == namespace) {
            // A key's entries alternate, so each undoes the one before.
            if net.remove(key).is_none() {
                net.insert(*key, *has_receipt);
            }
        }
        let those = |wanted| net.iter().filter(|(_, has)| **has == wanted).map(|(key, _)| *key).collect();
        Some(KeyChanges { is_snapshot: false, added: those(true), removed: those(false), cursor: self.end })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_the_net_change_in_its_namespace_until_it_falls_too_far_behind() {
        let (mut log, [a, b, c]) = (KeyLog::default(), [b"a", b"b", b"c"].map(|key| Digest::of(&[key])));
        let cursor = log.snapshot(vec![a]).cursor;
        for (namespace, key, has_receipt) in
            [("eu", a, false), ("eu", b, true), ("eu", c, true), ("eu", c, false), ("us", c, true)]
        {
            log.push(&namespace.into(), key, has_receipt);
        }
        let expected = KeyChanges { is_snapshot: false, added: vec![b], removed: vec![a], cursor: 5 };
        assert_eq!(log.since("eu", cursor), Some(expected));

        (0..MAX_ENTRIES).for_each(|at| log.push(&"us".into(), c, at % 2 == 1));
        assert_eq!([4, 5].map(|cursor| log.since("eu", cursor).is_some()), [false, true]);
    }
}
