//! Conformance mode, with which the author of an SDK shows that it makes every call.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::ensure;
use parking_lot::Mutex;

/// The calls made so far, by the names that `--test` takes. Clones share them.
#[derive(Clone, Default)]
pub struct Checklist(Arc<Mutex<BTreeSet<&'static str>>>);

impl Checklist {
    pub(super) fn tick(&self, call: &'static str) {
        self.0.lock().insert(call);
    }

    /// Compares with a comma-separated list. Order and repeats do not matter.
    pub fn compare(&self, list: &str) -> anyhow::Result<()> {
        let names = list.split(',').map(|name| name.trim().to_ascii_lowercase());
        let expected: BTreeSet<_> = names.filter(|name| !name.is_empty()).collect();
        let made: BTreeSet<_> = self.0.lock().iter().map(|&name| name.to_owned()).collect();
        let missing = Vec::from_iter(expected.difference(&made));
        let unexpected = Vec::from_iter(made.difference(&expected));
        ensure!(
            made == expected,
            "the calls differ from the list: missing {missing:?}, unexpected {unexpected:?}"
        );
        Ok(())
    }
}
