//! Interning, so that records share their equal parts, such as a Fleet's labels and a node's addresses.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use parking_lot::Mutex;

const SLOTS: usize = 2048;

/// Recently seen values, one to a slot. It is bounded and needs no sweeping, and a collision only costs a copy.
pub struct Recent<T>(Mutex<Vec<Option<Arc<T>>>>);

impl<T: Hash + Eq> Recent<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn share(&self, value: T) -> Arc<T> {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        let mut slots = self.0.lock();
        slots.resize(SLOTS, None);
        match &mut slots[hasher.finish() as usize % SLOTS] {
            Some(seen) if **seen == value => seen.clone(),
            slot => slot.insert(Arc::new(value)).clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_shared_and_a_collision_never_swaps_one() {
        let recent = Recent::new();
        assert!(Arc::ptr_eq(&recent.share(7), &recent.share(7)));
        assert!((0..SLOTS * 3).all(|value| *recent.share(value) == value));
    }
}
