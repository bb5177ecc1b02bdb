//! Conformance mode, with which the author of an SDK shows that it makes every call.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;

/// The calls made so far, by the names that `--test` takes. Clones share them.
#[derive(Clone, Default)]
pub struct Checklist(Arc<Mutex<BTreeSet<&'static str>>>);

#[derive(Debug, thiserror::Error)]
#[error("the calls differ from the list: missing {missing:?}, unexpected {unexpected:?}")]
pub struct Mismatch {
    missing: Vec<String>,
    unexpected: Vec<String>,
}

impl Checklist {
    pub(super) fn tick(&self, call: &'static str) {
        self.0.lock().insert(call);
    }

    /// Compares with a comma-separated list. Order and repeats do not matter.
    pub fn compare(&self, list: &str) -> Result<(), Mismatch> {
        let names = list.split(',').map(|name| name.trim().to_ascii_lowercase());
        let expected: BTreeSet<_> = names.filter(|name| !name.is_empty()).collect();
        let made: BTreeSet<_> = self.0.lock().iter().map(|&name| name.to_owned()).collect();
        if made == expected {
            return Ok(());
        }
        Err(Mismatch {
            missing: expected.difference(&made).cloned().collect(),
            unexpected: made.difference(&expected).cloned().collect(),
        })
    }
}
