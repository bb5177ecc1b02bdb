//! A treap of points, in which each subtree knows its bounding box, its size and its best-ranked server.
//!
//! A search skips the subtrees that lie outside its region, and opens the others best first.

use std::{
    cmp::{Ordering, Reverse},
    collections::BinaryHeap,
    iter,
    ops::Range,
};

use super::{
    nodes::Load,
    ranking::Position,
    shape::{Overlap, Region},
};
use crate::mix;

/// Where an entry is stored, for as long as it is in the treap.
pub type Slot = u32;
const NONE: Slot = Slot::MAX;

/// On one axis: an entry's own coordinate, and the least and the greatest of its subtree.
#[derive(Clone, Copy)]
struct Side {
    own: u64,
    least: u64,
    most: u64,
}

struct Entry {
    position: Position,
    sides: Box<[Side]>,
    parent: Slot,
    children: [Slot; 2],
    best: Slot,
    size: u32,
}

impl Entry {
    fn is_in(&self, region: &Region) -> bool {
        region.overlap(self.sides.iter().map(|side| (side.own, side.own))) == Overlap::Full
    }

    fn subtree_overlap(&self, region: &Region) -> Overlap {
        region.overlap(self.sides.iter().map(|side| (side.least, side.most)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Entry(Slot),
    Subtree(Slot),
}

pub struct Treap {
    entries: Vec<Entry>,
    free: Vec<Slot>,
    root: Slot,
    /// These axes are sorted together, in Z-order, so that a bound on any one of them prunes.
    interleaved: Range<usize>,
}

/// Searching.
impl Treap {
    pub fn position(&self, slot: Slot) -> &Position {
        &self.at(slot).position
    }

    /// The servers in `region`, by their positions.
    pub fn best_first(&self, region: Region) -> impl Iterator<Item = &Position> {
        let subtree = |slot, region: &Region| {
            let top = self.get(slot).filter(|top| top.subtree_overlap(region) != Overlap::None)?;
            Some(Reverse((self.position(top.best), Part::Subtree(slot))))
        };
        let mut open = BinaryHeap::from_iter(subtree(self.root, &region));
        iter::from_fn(move || {
            loop {
                let slot = match open.pop()?.0 {
                    (position, Part::Entry(_)) => return Some(position),
                    (_, Part::Subtree(slot)) => slot,
                };
                let top = self.at(slot);
                open.extend(top.is_in(&region).then_some(Reverse((&top.position, Part::Entry(slot)))));
                open.extend(top.children.into_iter().filter_map(|child| subtree(child, &region)));
            }
        })
    }

    /// The servers in `region`, from the one that `draw` picks. Each is as likely to be first.
    pub fn starting_at(&self, region: &Region, draw: usize) -> impl Iterator<Item = &Position> + use<'_> {
        // Each with how many servers come before it.
        let (mut parts, mut total, mut open) = (Vec::new(), 0, vec![self.root]);
        while let Some(slot) = open.pop() {
            let Some(top) = self.get(slot) else { continue };
            match top.subtree_overlap(region) {
                Overlap::None => {}
                Overlap::Full => {
                    parts.push((total, Part::Subtree(slot)));
                    total += top.size as usize;
                }
                Overlap::Partial => {
                    open.extend(top.children);
                    if top.is_in(region) {
                        parts.push((total, Part::Entry(slot)));
                        total += 1;
                    }
                }
            }
        }
        let start = draw.checked_rem(total).unwrap_or(0);
        (start..total).chain(0..start).filter_map(move |nth| {
            match parts[..parts.partition_point(|(before, _)| *before <= nth)].last()? {
                (_, Part::Entry(slot)) => Some(self.position(*slot)),
                (before, Part::Subtree(slot)) => self.nth_under(*slot, nth - before),
            }
        })
    }

    fn nth_under(&self, slot: Slot, nth: usize) -> Option<&Position> {
        let Entry { children: [left, right], position, .. } = self.get(slot)?;
        let on_left = self.get(*left).map_or(0, |left| left.size as usize);
        match nth.cmp(&on_left) {
            Ordering::Less => self.nth_under(*left, nth),
            Ordering::Equal => Some(position),
            Ordering::Greater => self.nth_under(*right, nth - on_left - 1),
        }
    }

    fn get(&self, slot: Slot) -> Option<&Entry> {
        self.entries.get(slot as usize)
    }

    fn at(&self, slot: Slot) -> &Entry {
        &self.entries[slot as usize]
    }
}

/// Changing.
impl Treap {
    pub fn new(interleaved: Range<usize>) -> Self {
        Self { entries: Vec::new(), free: Vec::new(), root: NONE, interleaved }
    }

    pub fn insert(&mut self, point: impl Iterator<Item = u64>, position: Position) -> Slot {
        let slot = self.free.pop().unwrap_or(self.entries.len() as Slot);
        let sides = point.map(|own| Side { own, least: own, most: own }).collect();
        let entry = Entry { position, sides, parent: NONE, children: [NONE; 2], best: slot, size: 1 };
        match self.entries.get_mut(slot as usize) {
            Some(vacant) => *vacant = entry,
            None => self.entries.push(entry),
        }
        let root = self.insert_under(self.root, slot);
        self.set_root(root);
        slot
    }

    pub fn remove(&mut self, slot: Slot) {
        let Entry { mut parent, children: [left, right], .. } = *self.at(slot);
        let merged = self.merge(left, right);
        self.free.push(slot);
        if parent == NONE {
            return self.set_root(merged);
        }
        let children = &mut self.at_mut(parent).children;
        children[usize::from(children[1] == slot)] = merged;
        while parent != NONE {
            self.summarize(parent);
            parent = self.at(parent).parent;
        }
    }

    /// Ranks a server anew. Most are the best of only a small subtree, so this seldom goes far up.
    pub fn set_load(&mut self, slot: Slot, load: Load) {
        self.at_mut(slot).position.load = Reverse(load);
        let mut above = slot;
        while let Some(&Entry { best: before, parent, .. }) = self.get(above) {
            let best = self.best_under(above);
            if best == before && best != slot {
                break;
            }
            (self.at_mut(above).best, above) = (best, parent);
        }
    }

    /// Returns the subtree's new top.
    fn insert_under(&mut self, top: Slot, new: Slot) -> Slot {
        if top == NONE {
            return new;
        }
        let side = usize::from(self.compare(self.at(new), self.at(top)).is_gt());
        let child = self.insert_under(self.at(top).children[side], new);
        if self.priority(child) <= self.priority(top) {
            return self.with_child(top, side, child);
        }
        self.with_child(top, side, self.at(child).children[1 - side]);
        self.with_child(child, 1 - side, top)
    }

    fn merge(&mut self, left: Slot, right: Slot) -> Slot {
        if left == NONE || right == NONE {
            left.min(right)
        } else if self.priority(left) > self.priority(right) {
            let merged = self.merge(self.at(left).children[1], right);
            self.with_child(left, 1, merged)
        } else {
            let merged = self.merge(left, self.at(right).children[0]);
            self.with_child(right, 0, merged)
        }
    }

    fn with_child(&mut self, top: Slot, side: usize, child: Slot) -> Slot {
        self.at_mut(top).children[side] = child;
        self.summarize(top);
        top
    }

    fn set_root(&mut self, root: Slot) {
        self.root = root;
        if root != NONE {
            self.at_mut(root).parent = NONE;
        }
    }

    /// Works out what `slot` knows of its subtree, from its children.
    fn summarize(&mut self, slot: Slot) {
        let best = self.best_under(slot);
        let top = self.at_mut(slot);
        (top.best, top.size) = (best, 1);
        top.sides.iter_mut().for_each(|side| (side.least, side.most) = (side.own, side.own));
        for child in top.children {
            let Ok([top, child]) = self.entries.get_disjoint_mut([slot as usize, child as usize]) else {
                continue;
            };
            child.parent = slot;
            top.size += child.size;
            for (side, below) in top.sides.iter_mut().zip(&child.sides) {
                (side.least, side.most) = (side.least.min(below.least), side.most.max(below.most));
            }
        }
    }

    fn best_under(&self, slot: Slot) -> Slot {
        let below = self.at(slot).children.into_iter().filter_map(|child| Some(self.get(child)?.best));
        below.fold(slot, |best, other| if self.position(other) < self.position(best) { other } else { best })
    }

    fn compare(&self, left: &Entry, right: &Entry) -> Ordering {
        let pair = |axis: usize| (left.sides[axis].own, right.sides[axis].own);
        let difference = |axis: &usize| pair(*axis).0 ^ pair(*axis).1;
        let deciding = match (0..left.sides.len()).find(|axis| difference(axis) != 0) {
            Some(first) if self.interleaved.contains(&first) => {
                self.interleaved.clone().min_by_key(|axis| difference(axis).leading_zeros())
            }
            first => first,
        };
        deciding
            .map(pair)
            .map_or_else(|| left.position.id.cmp(&right.position.id), |(left, right)| left.cmp(&right))
    }

    /// As good as random, which keeps the treap balanced.
    fn priority(&self, slot: Slot) -> u64 {
        mix(self.position(slot).id.0)
    }

    fn at_mut(&mut self, slot: Slot) -> &mut Entry {
        &mut self.entries[slot as usize]
    }
}
