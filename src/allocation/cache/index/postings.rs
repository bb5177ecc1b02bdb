//! The inverted index: which servers have a label, a list value, a counter, a namespace or a node.

use std::collections::{BTreeSet, HashMap, hash_map::Entry};

use smallvec::{SmallVec, smallvec};
use smol_str::SmolStr;

use super::{
    FEW, Id,
    nodes::{NodeId, node_id},
};
use crate::{
    Operator, Selector,
    cache::{Server, Table},
    stable_hash,
};

/// Something that a server can have, by hash. A collision only adds a server to be tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Term {
    Value(u64),
    /// The name of a label, counter or list, whatever its value.
    Name(u64),
}

impl Term {
    pub fn namespace(namespace: &str) -> Self {
        Self::Value(stable_hash(&[namespace]))
    }

    /// Set apart from the term of a namespace that has the node's name.
    pub fn node(node: NodeId) -> Self {
        Self::Value(!node)
    }

    pub fn label_key(namespace: &str, key: &str) -> Self {
        Self::Name(stable_hash(&[namespace, key]))
    }

    /// That of a counter or a list.
    pub fn name(namespace: &str, name: &str) -> Self {
        Self::Name(!stable_hash(&[namespace, name]))
    }

    fn label(namespace: &str, key: &str, value: &str) -> Self {
        Self::Value(stable_hash(&[namespace, key, value]))
    }

    fn member(namespace: &str, list: &str, value: &str) -> Self {
        Self::Value(!stable_hash(&[namespace, list, value]))
    }

    pub fn all_of(server: &Server) -> impl Iterator<Item = Self> {
        let namespace = server.key().namespace.as_str();
        Self::of_labels(namespace, &server.labels)
            .chain(Self::of_status(server))
            .chain([Self::namespace(namespace)])
    }

    pub fn of_labels(namespace: &str, labels: &Table<SmolStr>) -> impl Iterator<Item = Self> {
        labels.iter().flat_map(move |(key, value)| {
            [Self::label(namespace, key, value), Self::label_key(namespace, key)]
        })
    }

    pub fn of_status(server: &Server) -> impl Iterator<Item = Self> {
        let namespace = server.key().namespace.as_str();
        let names =
            server.counters.iter().map(|(name, _)| name).chain(server.lists.iter().map(|(name, _)| name));
        let members = server.lists.iter().flat_map(move |(name, list)| {
            list.values.iter().map(move |value| Self::member(namespace, name, value))
        });
        names.map(move |name| Self::name(namespace, name)).chain(members).chain([Self::node(node_id(server))])
    }
}

/// Terms of which every server that a selector matches has at least one.
pub type Clause = SmallVec<[Term; 1]>;

/// Most names are on every server of a Fleet, so only a rare one's servers are listed.
struct Named {
    count: usize,
    ids: Option<Vec<Id>>,
}

#[derive(Default)]
pub struct Postings {
    /// Most values, such as a player or a match's label, are on one server, and a set would take five times the room.
    unique: HashMap<u64, Id>,
    shared: HashMap<u64, BTreeSet<Id>>,
    names: HashMap<u64, Named>,
}

impl Postings {
    /// Exchanges some of a server's terms for others.
    pub fn replace(&mut self, id: Id, mut before: Vec<Term>, mut after: Vec<Term>) {
        for terms in [&mut before, &mut after] {
            terms.sort_unstable();
            terms.dedup();
        }
        for term in before.iter().filter(|term| after.binary_search(term).is_err()) {
            self.remove(*term, id);
        }
        for term in after.iter().filter(|term| before.binary_search(term).is_err()) {
            self.insert(*term, id);
        }
    }

    fn insert(&mut self, term: Term, id: Id) {
        match term {
            Term::Name(name) => {
                let named = self.names.entry(name).or_insert(Named { count: 0, ids: Some(Vec::new()) });
                named.count += 1;
                named.ids.take_if(|ids| ids.len() == FEW);
                named.ids.iter_mut().for_each(|ids| ids.push(id));
            }
            Term::Value(value) => {
                if let Some(ids) = self.shared.get_mut(&value) {
                    ids.insert(id);
                } else if let Some(other) = self.unique.insert(value, id).filter(|other| *other != id) {
                    self.unique.remove(&value);
                    self.shared.insert(value, [other, id].into());
                }
            }
        }
    }

    fn remove(&mut self, term: Term, id: Id) {
        match term {
            Term::Name(name) => {
                let Entry::Occupied(mut named) = self.names.entry(name) else { return };
                let Named { count, ids } = named.get_mut();
                *count = count.saturating_sub(1);
                ids.iter_mut().for_each(|ids| ids.retain(|held| *held != id));
                if *count == 0 {
                    named.remove();
                }
            }
            Term::Value(value) if self.unique.get(&value) == Some(&id) => drop(self.unique.remove(&value)),
            Term::Value(value) => {
                if self.shared.get_mut(&value).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                    self.shared.remove(&value);
                }
            }
        }
    }

    /// How many servers have `term`. None for a name that is too common for them to be listed.
    pub fn count(&self, term: Term) -> Option<usize> {
        match term {
            Term::Name(name) => {
                self.names.get(&name).map_or(Some(0), |named| named.ids.as_ref().map(Vec::len))
            }
            Term::Value(value) => Some(
                self.shared
                    .get(&value)
                    .map_or_else(|| self.unique.contains_key(&value).into(), BTreeSet::len),
            ),
        }
    }

    /// The servers that have any term of `clause`, oldest first.
    pub fn servers(&self, clause: &[Term]) -> Vec<Id> {
        let mut ids = Vec::new();
        for term in clause {
            match term {
                Term::Name(name) => {
                    ids.extend(self.names.get(name).iter().flat_map(|named| &named.ids).flatten());
                }
                Term::Value(value) => {
                    ids.extend(self.shared.get(value).into_iter().flatten().chain(self.unique.get(value)));
                }
            }
        }
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// The clause of `selector` that the fewest servers meet, and at most how many do. It has at most `longest` terms.
    pub fn rarest(&self, namespace: &str, selector: &Selector, longest: usize) -> (Clause, usize) {
        let members = selector.lists.iter().filter(|(_, list)| !list.contains_value.is_empty());
        let members = members.map(|(name, list)| Term::member(namespace, name, &list.contains_value));
        let labels = selector.match_labels.iter().map(|(key, value)| Term::label(namespace, key, value));
        let names =
            selector.counters.keys().chain(selector.lists.keys()).map(|name| Term::name(namespace, name));
        let tests = selector.match_expressions.iter().filter_map(|test| match test.operator {
            Operator::In if test.values.len() <= longest => {
                Some(test.values.iter().map(|value| Term::label(namespace, &test.key, value)).collect())
            }
            Operator::In | Operator::Exists => Some(smallvec![Term::label_key(namespace, &test.key)]),
            Operator::NotIn | Operator::DoesNotExist => None,
        });
        let terms =
            members.chain(labels).chain(names).chain(std::iter::once_with(|| Term::namespace(namespace)));
        let mut rarest = (Clause::new(), usize::MAX);
        for clause in terms.map(|term| Clause::from_buf([term])).chain(tests) {
            match clause.iter().map(|term| self.count(*term)).sum() {
                Some(0) => return (clause, 0),
                Some(count) if count < rarest.1 => rarest = (clause, count),
                _ => {}
            }
        }
        rarest
    }
}
