//! A server's annotations, packed. Every server has values of its own, but under the same keys as the rest.

use std::{borrow::Cow, collections::BTreeMap, ops::Range, sync::Arc};

use serde::Deserialize;

use super::{intern::Recent, table::Table};

static LAYOUTS: Recent<Table<Range<u32>>> = Recent::new();
/// A longer layout is most likely one match's own, and should not outlive its server.
const MOST_KEYS_TO_SHARE: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Annotations {
    /// Where each key's value is in `values`. Servers whose values are equally long share it.
    layout: Arc<Table<Range<u32>>>,
    values: Arc<str>,
}

/// A value on its way into [`Annotations`], borrowed from the JSON where it can be.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Annotations {
    pub fn pack<V>(entries: Table<V>, text: impl Fn(&V) -> &str) -> Self {
        let mut values = String::with_capacity(entries.iter().map(|(_, value)| text(value).len()).sum());
        // An object is at most a few megabytes, so the offsets fit.
        let layout = entries.map(|value| {
            let start = values.len() as u32;
            values.push_str(text(&value));
            start..values.len() as u32
        });
        let is_short = layout.iter().len() <= MOST_KEYS_TO_SHARE;
        Self {
            layout: if is_short { LAYOUTS.share(layout) } else { Arc::new(layout) },
            values: values.into(),
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.layout.get(key).map(|place| self.at(place))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.layout.iter().map(|(key, place)| (key, self.at(place)))
    }

    pub fn insert(&mut self, key: &str, value: &str) {
        if self.layout.get(key).is_none_or(|place| self.at(place) != value) {
            let mut entries = Table::clone(&self.layout).map(|place| self.at(&place));
            entries.insert(key, value);
            *self = Self::pack(entries, |value| value);
        }
    }

    /// Packs once, however many there are.
    pub fn extend(&mut self, added: &BTreeMap<String, String>) {
        if !added.is_empty() {
            let mut entries = Table::clone(&self.layout).map(|place| self.at(&place));
            added.iter().for_each(|(key, value)| entries.insert(key, value));
            *self = Self::pack(entries, |value| value);
        }
    }

    fn at(&self, place: &Range<u32>) -> &str {
        self.values.get(place.start as usize..place.end as usize).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn packed_annotations_read_back_like_a_map(
            mut map in btree_map("[a-z]{1,2}", "(?s).{0,5}", 0..24),
            added in btree_map("[a-z]", "(?s).{0,5}", 0..6),
            (key, value) in ("[a-z]", ".{0,5}"),
        ) {
            let json = serde_json::to_string(&map).unwrap();
            let mut packed = Annotations::pack(serde_json::from_str(&json).unwrap(), |text: &Text<'_>| &text.0);
            packed.extend(&added);
            packed.insert(&key, &value);
            map.extend(added.into_iter().chain([(key, value)]));

            prop_assert!(packed.iter().eq(map.iter().map(|(key, value)| (key.as_str(), value.as_str()))));
            prop_assert!(map.iter().all(|(key, value)| packed.get(key) == Some(value.as_str())));
            prop_assert_eq!(packed.get("absent"), None);
        }
    }
}
