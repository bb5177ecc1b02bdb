//! A small map for the records of which there are many.

use std::{fmt, mem};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use smol_str::SmolStr;

/// A map in one sorted allocation of exactly its size. A `BTreeMap` takes room for eleven entries at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table<V>(Box<[(SmolStr, V)]>);

impl<V> Table<V> {
    pub fn get(&self, key: &str) -> Option<&V> {
        self.position(key).ok().map(|at| &self.0[at].1)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut V> {
        self.position(key).ok().map(|at| &mut self.0[at].1)
    }

    pub fn insert(&mut self, key: &str, value: V) {
        match self.position(key) {
            Ok(at) => self.0[at].1 = value,
            Err(at) => {
                let mut entries = mem::take(&mut self.0).into_vec();
                entries.reserve_exact(1);
                entries.insert(at, (key.into(), value));
                self.0 = entries.into();
            }
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<V> {
        let at = self.position(key).ok()?;
        let mut entries = mem::take(&mut self.0).into_vec();
        let (_, value) = entries.remove(at);
        self.0 = entries.into();
        Some(value)
    }

    pub fn map<W>(self, mut convert: impl FnMut(V) -> W) -> Table<W> {
        Table(self.0.into_iter().map(|(key, value)| (key, convert(value))).collect())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &V)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(held, _)| held.as_str().cmp(key))
    }
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self(Box::default())
    }
}

/// Reads a JSON object, or null as an empty one.
impl<'de, V: Deserialize<'de>> Deserialize<'de> for Table<V> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default())
    }
}

impl<'de, V: Deserialize<'de>> Visitor<'de> for Table<V> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Self, A::Error> {
        let mut entries: Vec<(SmolStr, V)> = Vec::new();
        while let Some(entry) = input.next_entry()? {
            entries.push(entry);
        }
        entries.sort_by(|(left, _), (right, _)| left.cmp(right));
        Ok(Self(entries.into()))
    }
}
