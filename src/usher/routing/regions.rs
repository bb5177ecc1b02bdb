//! The regions that a request would rather have, by name or by its players' latencies.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use usher_allocation::{Cause, Violation};

use crate::wire::{pb::usher::Player, quote};

const MAX_PLAYERS: usize = 1000;
const MAX_REGIONS: usize = 100;

#[derive(Clone, Debug, Default)]
pub enum Preference {
    /// The policies alone decide.
    #[default]
    None,
    Order {
        /// What the request called the list, for errors.
        field: &'static str,
        regions: Vec<String>,
    },
    Players {
        players: Vec<Player>,
        cap: Option<i32>,
    },
}

/// Lower is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub worst_latency: Option<i32>,
    /// The sum of the latencies, or the place in the order.
    rest: i64,
}

/// For each region: its rank, or why it may not be tried.
pub type Ratings<'a> = BTreeMap<&'a str, Result<Rank, String>>;

impl Preference {
    pub fn order(field: &'static str, regions: Vec<String>) -> Result<Self, Violation> {
        if regions.len() > MAX_REGIONS {
            Err(too_many(field, MAX_REGIONS))
        } else if regions.iter().any(|region| region.trim().is_empty()) {
            Err(Violation::new(field, Cause::Invalid, "must be names of regions, and none of them empty"))
        } else {
            Ok(if regions.is_empty() { Self::None } else { Self::Order { field, regions } })
        }
    }

    pub fn players(players: Vec<Player>, cap: Option<i32>) -> Result<Self, Violation> {
        if players.len() > MAX_PLAYERS {
            return Err(too_many("players", MAX_PLAYERS));
        }
        for (i, Player { latency_ms: latencies, .. }) in players.iter().enumerate() {
            let field = || format!("players[{i}].latencyMs");
            if latencies.is_empty() {
                return Err(Violation::new(field(), Cause::Required, "must name at least one region"));
            } else if latencies.len() > MAX_REGIONS {
                return Err(too_many(field(), MAX_REGIONS));
            } else if let Some((region, latency)) = latencies.iter().find(|(_, latency)| **latency < 0) {
                let message = format!("{} has {latency}, but a latency cannot be negative", quote(region));
                return Err(Violation::new(field(), Cause::Invalid, message));
            }
        }
        match cap {
            Some(..=0) => Err(Violation::new("maxLatencyMs", Cause::Invalid, "must be at least 1")),
            Some(_) if players.is_empty() => {
                Err(Violation::new("players", Cause::Required, "maxLatencyMs needs them"))
            }
            _ if players.is_empty() => Ok(Self::None),
            cap => Ok(Self::Players { players, cap }),
        }
    }

    /// The part of the request that is at fault if no region can be tried. None if there is no preference.
    pub fn field(&self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Order { field, .. } => Some(field),
            Self::Players { cap: None, .. } => Some("players"),
            Self::Players { cap: Some(_), .. } => Some("maxLatencyMs"),
        }
    }

    /// Empty unless it is an order.
    pub fn named(&self) -> &[String] {
        if let Self::Order { regions, .. } = self { regions } else { &[] }
    }

    /// The same, without the names of regions that are not `known`.
    pub fn among(&self, known: &BTreeSet<&str>) -> Self {
        let mut preference = self.clone();
        if let Self::Order { regions, .. } = &mut preference {
            regions.retain(|name| find(known, name).is_ok());
        }
        preference
    }

    /// Roughly the memory that it holds, in bytes.
    pub fn size(&self) -> usize {
        let names =
            |names: &mut dyn Iterator<Item = &String>| names.map(|name| 32 + name.len()).sum::<usize>();
        match self {
            Self::None => 0,
            Self::Order { regions, .. } => names(&mut regions.iter()),
            Self::Players { players, .. } => {
                names(&mut players.iter().flat_map(|player| player.latency_ms.keys().chain([&player.id])))
            }
        }
    }

    /// Rates each of the `known` regions. Naming any other is an error.
    pub fn rate<'a>(&self, known: &BTreeSet<&'a str>) -> Result<Ratings<'a>, Violation> {
        match self {
            Self::None => Ok(known.iter().map(|region| (*region, Ok(Rank::default()))).collect()),
            Self::Order { field, regions } => {
                let unlisted = || Err("its region is not among the request's".to_owned());
                let mut ratings: Ratings<'_> = known.iter().map(|region| (*region, unlisted())).collect();
                for (place, name) in (0..).zip(regions).collect::<Vec<_>>().into_iter().rev() {
                    let region =
                        find(known, name).map_err(|why| Violation::new(*field, Cause::NotSupported, why))?;
                    ratings.insert(region, Ok(Rank { worst_latency: None, rest: place }));
                }
                Ok(ratings)
            }
            Self::Players { players, cap } => {
                let measured = players.iter().enumerate().map(|(i, player)| measurements(i, player, known));
                let measured: Vec<_> = measured.collect::<Result<_, _>>()?;
                Ok(known.iter().map(|region| (*region, rate_by_latency(region, &measured, *cap))).collect())
            }
        }
    }
}

/// What to call a player, and their latency to each region by its true name.
type Measured<'a> = (String, BTreeMap<&'a str, i32>);

fn measurements<'a>(i: usize, player: &Player, known: &BTreeSet<&'a str>) -> Result<Measured<'a>, Violation> {
    let refuse = |cause, why| Violation::new(format!("players[{i}].latencyMs"), cause, why);
    let mut latencies = BTreeMap::new();
    for (name, latency) in &player.latency_ms {
        let region = find(known, name).map_err(|why| refuse(Cause::NotSupported, why))?;
        if latencies.insert(region, *latency).is_some() {
            return Err(refuse(Cause::Duplicate, format!("names {} twice", quote(region))));
        }
    }
    let name =
        if player.id.is_empty() { format!("players[{i}]") } else { format!("player {}", quote(&player.id)) };
    Ok((name, latencies))
}

fn rate_by_latency(region: &str, players: &[Measured<'_>], cap: Option<i32>) -> Result<Rank, String> {
    let (mut worst, mut sum) = ((0, ""), 0);
    for (player, latencies) in players {
        let latency = *latencies.get(region).ok_or_else(|| format!("{player} has no latency to it"))?;
        worst = if latency > worst.0 { (latency, player) } else { worst };
        sum += i64::from(latency);
    }
    match (worst, cap) {
        ((latency, player), Some(cap)) if latency > cap => {
            Err(format!("{player} is {latency} ms away, over the cap of {cap} ms"))
        }
        ((latency, _), _) => Ok(Rank { worst_latency: Some(latency), rest: sum }),
    }
}

/// Letter case and blanks around a name do not count, unless they are all that tells two regions apart.
fn find<'a>(known: &BTreeSet<&'a str>, name: &str) -> Result<&'a str, String> {
    if let Some(exact) = known.get(name.trim()) {
        return Ok(exact);
    }
    let mut alike = known.iter().filter(|region| region.eq_ignore_ascii_case(name.trim()));
    match (alike.next(), alike.next()) {
        (Some(only), None) => Ok(only),
        (Some(one), Some(other)) => {
            Err(format!("{} could be {} or {}", quote(name), quote(one), quote(other)))
        }
        (None, _) => {
            let regions: Vec<_> = known.iter().take(20).map(|region| quote(region)).collect();
            Err(format!("no policy has the region {}; they have {}", quote(name), regions.join(", ")))
        }
    }
}

fn too_many(field: impl Into<String>, limit: usize) -> Violation {
    Violation::new(field, Cause::TooLong, format!("must have no more than {limit} entries"))
}
