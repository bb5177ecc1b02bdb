//! A selector as geometry. Each thing that it tests is an axis, a server is a point, and its values mark out a region.

use std::{
    collections::BTreeMap,
    ops::{Range, RangeInclusive},
};

use smol_str::SmolStr;
use usher_api::{Counter, List, node::NodeHealth};

use super::{Search, nodes::Placement, ranking::Ranking};
use crate::{ListSelector, Operator, Selector, cache::Server, stable_hash};

/// Each takes room for every server. Whatever else a selector tests is left to be tested on each candidate.
const MAX_AXES: usize = 8;
/// The coordinate of a server that lacks the label, counter or list. Numbers lie one above their value.
const MISSING: u64 = 0;

/// In the order in which points are sorted, so that what selects most sharply comes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Axis {
    Namespace,
    Label(SmolStr),
    HasLabel(SmolStr),
    Count(SmolStr),
    CounterRoom(SmolStr),
    ListRoom(SmolStr),
    FreePlayers,
    /// A label that is only tested by `NotIn`, and so may differ on every server that matches.
    ExcludedLabel(SmolStr),
}

impl Axis {
    fn is_number(&self) -> bool {
        matches!(self, Self::Count(_) | Self::CounterRoom(_) | Self::ListRoom(_) | Self::FreePlayers)
    }

    fn coordinate(&self, server: &Server) -> u64 {
        let number = |value: Option<i64>| {
            value.filter(|value| *value >= 0).map_or(MISSING, |it| it.unsigned_abs() + 1)
        };
        match self {
            Self::Namespace => text(&server.key().namespace),
            Self::Label(key) | Self::ExcludedLabel(key) => {
                server.labels.get(key).map_or(MISSING, |value| text(value))
            }
            Self::HasLabel(key) => server.labels.get(key).is_some().into(),
            Self::Count(name) => number(server.counters.get(name).map(|counter| counter.count)),
            Self::CounterRoom(name) => number(server.counters.get(name).map(Counter::room)),
            Self::ListRoom(name) => number(server.lists.get(name).map(List::room)),
            Self::FreePlayers => number(server.free_players.map(|free| free.max(0))),
        }
    }
}

fn text(value: &str) -> u64 {
    stable_hash(&[value]).clamp(MISSING + 1, u64::MAX - 1)
}

/// Sorted, and apart from each other.
type Intervals = Vec<RangeInclusive<u64>>;

fn one_of<'a>(values: impl IntoIterator<Item = &'a str>) -> Intervals {
    let mut points: Vec<_> = values.into_iter().map(text).collect();
    points.sort_unstable();
    points.dedup();
    points.into_iter().map(|point| point..=point).collect()
}

fn none_of<'a>(values: impl IntoIterator<Item = &'a str>) -> Intervals {
    let points = one_of(values);
    let starts = [MISSING].into_iter().chain(points.iter().map(|point| point.end() + 1));
    let ends = points.iter().map(|point| point.start() - 1).chain([u64::MAX]);
    starts.zip(ends).map(|(start, end)| start..=end).filter(|gap| !gap.is_empty()).collect()
}

/// A maximum of zero means none.
fn between(min: i64, max: i64) -> RangeInclusive<u64> {
    min.unsigned_abs() + 1..=if max == 0 { u64::MAX } else { max.unsigned_abs() + 1 }
}

/// What searches have in common that differ only in their namespace, label values and bounds.
#[derive(Clone, PartialEq, Eq)]
pub struct Shape {
    health: NodeHealth,
    pub ranking: Ranking<'static>,
    axes: Vec<Axis>,
    /// What is no axis: the state, and list values, of which a server has many.
    base: Selector,
}

impl Shape {
    /// A label whose key `is_rare` is no axis. It rules out few servers, and its key may be the request's own.
    pub fn of(search: Search<'_>, is_rare: impl Fn(&str) -> bool) -> (Self, Region) {
        let Search { health, namespace, selector, ranking } = search;
        let mut tests = BTreeMap::<Axis, Vec<Intervals>>::new();
        let mut test = |axis, intervals| tests.entry(axis).or_default().push(intervals);
        let mut base = Selector { game_server_state: selector.game_server_state, ..Selector::default() };

        test(Axis::Namespace, one_of([namespace]));
        for (key, value) in &selector.match_labels {
            test(Axis::Label(key.into()), one_of([value.as_str()]));
        }
        for expression in selector.match_expressions.iter().filter(|expression| !is_rare(&expression.key)) {
            let (key, values) =
                (SmolStr::from(&expression.key), expression.values.iter().map(String::as_str));
            match expression.operator {
                Operator::In => test(Axis::Label(key), one_of(values)),
                Operator::NotIn => test(Axis::ExcludedLabel(key), none_of(values)),
                Operator::Exists => test(Axis::HasLabel(key), vec![1..=1]),
                Operator::DoesNotExist => test(Axis::HasLabel(key), vec![0..=0]),
            }
        }
        for (name, wanted) in &selector.counters {
            // Count and room mostly move together, so a second axis that tests nothing would only spoil the order.
            let bounds_count = (wanted.min_count, wanted.max_count) != (0, 0);
            if bounds_count {
                test(Axis::Count(name.into()), vec![between(wanted.min_count, wanted.max_count)]);
            }
            if !bounds_count || (wanted.min_available, wanted.max_available) != (0, 0) {
                test(
                    Axis::CounterRoom(name.into()),
                    vec![between(wanted.min_available, wanted.max_available)],
                );
            }
        }
        for (name, wanted) in &selector.lists {
            test(Axis::ListRoom(name.into()), vec![between(wanted.min_available, wanted.max_available)]);
            if !wanted.contains_value.is_empty() {
                let contains_value = wanted.contains_value.clone();
                base.lists.insert(name.clone(), ListSelector { contains_value, ..ListSelector::default() });
            }
        }
        if selector.players != base.players {
            let free = between(selector.players.min_available, selector.players.max_available);
            test(Axis::FreePlayers, vec![MISSING..=MISSING, free]);
        }

        let (axes, region) = tests.into_iter().take(MAX_AXES).unzip();
        (Self { health, ranking: ranking.to_static(), axes, base }, Region(region))
    }

    /// Whether some search of this shape could find `server`.
    pub fn covers(&self, server: &Server, at: Placement) -> bool {
        at.health == Some(self.health) && self.base.matches(server)
    }

    pub fn point(&self, server: &Server) -> impl Iterator<Item = u64> {
        self.axes.iter().map(|axis| axis.coordinate(server))
    }

    /// The positions of the axes that are numbers.
    pub fn numbers(&self) -> Range<usize> {
        let first = self.axes.iter().position(Axis::is_number).unwrap_or(0);
        first..first + self.axes.iter().filter(|axis| axis.is_number()).count()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overlap {
    None,
    Partial,
    Full,
}

/// For each axis, its tests. Every server that the selector matches lies inside.
pub struct Region(Vec<Vec<Intervals>>);

impl Region {
    /// With a box, given as the least and the greatest coordinate on each axis.
    pub fn overlap(&self, sides: impl Iterator<Item = (u64, u64)>) -> Overlap {
        let mut overlap = Overlap::Full;
        for (tests, (least, most)) in self.0.iter().zip(sides) {
            for intervals in tests {
                match intervals.get(intervals.partition_point(|interval| *interval.end() < least)) {
                    Some(next) if *next.start() <= least && most <= *next.end() => {}
                    Some(next) if *next.start() <= most => overlap = Overlap::Partial,
                    _ => return Overlap::None,
                }
            }
        }
        overlap
    }
}
