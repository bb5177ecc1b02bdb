//! The audit's judgements, as pure functions of the answers and of the servers before and after.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rig::{
    Request, Value, json,
    pb::allocation::{AllocationRequest, game_server_selector::GameServerState},
};
use serde::{Deserialize, Serialize};

use crate::load::Answer;

pub const RUN_LABEL: &str = "usher.dev/loadtest";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum GiveBack {
    /// Shut the servers down, so that their Fleets replace them
    Shutdown,
    /// Put them back to Ready, for games that do nothing on being allocated
    Ready,
}

/// The part of a GameServer that the audit reads.
#[derive(Clone, Debug, Deserialize)]
pub struct Server {
    #[serde(skip)]
    pub cluster: usize,
    pub metadata: Metadata,
    #[serde(default)]
    spec: Contents,
    #[serde(default)]
    status: Contents,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    resource_version: String,
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Contents {
    state: String,
    counters: Option<BTreeMap<String, Counter>>,
    lists: Value,
    players: Value,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Counter {
    count: i64,
    capacity: i64,
}

impl Contents {
    fn count(&self, counter: &str) -> Option<i64> {
        Some(self.counters.as_ref()?.get(counter)?.count)
    }
}

/// Names of servers, by what is wrong with them.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Findings {
    /// Given to more than one call that asked for a Ready server.
    pub duplicates: Vec<String>,
    /// Allocated by this run, but named in no answer.
    pub leaked: Vec<String>,
    /// Named in an answer, but showing no trace of it.
    pub unrecorded: Vec<String>,
    /// With a counter that did not move by the sum of its answers.
    pub miscounted: Vec<String>,
    /// Named in an answer, but in no audited cluster. No fault: its match may have ended.
    pub gone: Vec<String>,
}

impl Findings {
    pub fn faults(&self) -> [(&'static str, &[String]); 4] {
        [
            ("given out twice", &self.duplicates),
            ("leaked", &self.leaked),
            ("answered but not recorded", &self.unrecorded),
            ("miscounted", &self.miscounted),
        ]
    }

    /// Whether a gateway that is still revoking could clear some of this.
    pub fn may_settle(&self) -> bool {
        !self.leaked.is_empty() || !self.miscounted.is_empty()
    }
}

#[derive(Default)]
struct Answered<'a> {
    /// The answers to requests that accept only a Ready server, by node and address: clusters may share names.
    exclusive: HashMap<(&'a str, &'a str), usize>,
    counted: BTreeMap<&'a str, i64>,
}

/// What the answers say that the run did.
pub struct Claims<'a> {
    run: &'a str,
    answered: BTreeMap<&'a str, Answered<'a>>,
    before: HashMap<&'a str, &'a Server>,
    /// Whether some request accepts an Allocated server, so that real matches may have joined ours.
    shares: bool,
    changes_lists: bool,
}

impl<'a> Claims<'a> {
    pub fn new(run: &'a str, requests: &'a [Request], answers: &[&'a Answer], before: &'a [Server]) -> Self {
        let mut answered: BTreeMap<_, Answered> = BTreeMap::new();
        for answer in answers {
            let (server, request) =
                (answered.entry(answer.server.as_str()).or_default(), requests[answer.request].message());
            if !accepts_allocated(request) {
                *server.exclusive.entry((&answer.node, &answer.address)).or_default() += 1;
            }
            for (name, change) in &request.counters {
                let amount = change.amount.unwrap_or(0);
                let total = server.counted.entry(name).or_default();
                let down =
                    change.action.as_deref().is_some_and(|action| action.eq_ignore_ascii_case("Decrement"));
                *total = if down { total.saturating_sub(amount) } else { total.saturating_add(amount) };
            }
        }
        Self {
            run,
            answered,
            before: before.iter().map(|server| (server.metadata.uid.as_str(), server)).collect(),
            shares: requests.iter().any(|request| accepts_allocated(request.message())),
            changes_lists: requests.iter().any(|request| !request.message().lists.is_empty()),
        }
    }

    pub fn duplicates(&self) -> Vec<String> {
        let twice =
            self.answered.iter().filter(|(_, answered)| answered.exclusive.values().any(|count| *count > 1));
        twice.map(|(name, _)| (*name).to_owned()).collect()
    }

    pub fn compare(&self, after: &[Server]) -> Findings {
        let mut findings = Findings { duplicates: self.duplicates(), ..Findings::default() };
        for server in after.iter().filter(|server| self.holds(server)) {
            let name = &server.metadata.name;
            if !self.answered.contains_key(name.as_str()) && !self.was_in_use(server) {
                findings.leaked.push(name.clone());
            } else if !self.counts_agree(server) {
                findings.miscounted.push(name.clone());
            }
        }
        let present: BTreeSet<_> = after.iter().map(|server| server.metadata.name.as_str()).collect();
        let marked: BTreeSet<_> =
            after.iter().filter(|s| self.marks(s)).map(|s| s.metadata.name.as_str()).collect();
        for name in self.answered.keys().filter(|name| !marked.contains(*name)) {
            if present.contains(name) { &mut findings.unrecorded } else { &mut findings.gone }
                .push((*name).to_owned());
        }
        findings.leaked.sort();
        findings.miscounted.sort();
        findings
    }

    /// Whether there were answers, and the audited clusters had none of their servers either before or after.
    pub fn are_all_elsewhere(&self, findings: &Findings) -> bool {
        let was_answered = |server: &&Server| self.answered.contains_key(server.metadata.name.as_str());
        !self.answered.is_empty()
            && findings.gone.len() == self.answered.len()
            && !self.before.values().any(was_answered)
    }

    /// Whether this run allocated `server`, and it is still Allocated.
    pub fn holds(&self, server: &Server) -> bool {
        self.marks(server) && server.status.state == "Allocated"
    }

    /// The conditional patch that undoes the run's use of `server`, or `None` if someone else may be on it.
    pub fn give_back(&self, server: &Server, how: GiveBack) -> Option<Value> {
        let start = self.start_of(server);
        let has_players = server.status.players["count"].as_i64().unwrap_or(0) > 0;
        let leaked_alone = !self.shares && !self.answered.contains_key(server.metadata.name.as_str());
        // Changes to a shared list cannot be told apart from other people's.
        let lists_ours = server.status.lists == start.lists || (self.changes_lists && !self.shares);
        if !(self.counts_agree(server) || leaked_alone) || !lists_ours {
            return None;
        }
        let mut status = match how {
            _ if self.was_in_use(server) => json!({}),
            _ if has_players || !self.opened(server) => return None,
            GiveBack::Shutdown => json!({"state": "Shutdown"}),
            GiveBack::Ready if server.status.lists == start.lists => json!({"state": "Ready"}),
            GiveBack::Ready => json!({"state": "Ready", "lists": with_values(&start.lists)}),
        };
        if let Some(counters) = &start.counters {
            status["counters"] = json!(counters);
        }
        let metadata =
            json!({"resourceVersion": server.metadata.resource_version, "labels": {RUN_LABEL: null}});
        Some(json!({"metadata": metadata, "status": status}))
    }

    fn marks(&self, server: &Server) -> bool {
        server
            .metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get(RUN_LABEL))
            .is_some_and(|run| run == self.run)
    }

    /// Whether this run took `server` from Ready, rather than join a match that began during the run. Either a request
    /// that accepts nothing else got it, or its occupants are counted, and the count is all ours.
    fn opened(&self, server: &Server) -> bool {
        let shows_it = |answered: &Answered| {
            let is_counted =
                |(name, total): (&&str, &i64)| *total != 0 && server.status.count(name).is_some();
            !answered.exclusive.is_empty() || answered.counted.iter().any(is_counted)
        };
        !self.shares || self.answered.get(server.metadata.name.as_str()).is_some_and(shows_it)
    }

    fn was_in_use(&self, server: &Server) -> bool {
        self.start_of(server).state == "Allocated"
    }

    /// Its status before the run or, if it was made since, the spec that its status began as.
    fn start_of<'s>(&'s self, server: &'s Server) -> &'s Contents {
        self.before.get(server.metadata.uid.as_str()).map_or(&server.spec, |before| &before.status)
    }

    fn counts_agree(&self, server: &Server) -> bool {
        let counted = self.answered.get(server.metadata.name.as_str()).map(|answered| &answered.counted);
        server.status.counters.iter().flatten().all(|(name, now)| {
            let ours = counted.and_then(|counted| counted.get(name.as_str())).copied().unwrap_or(0);
            self.start_of(server).count(name).unwrap_or(0).saturating_add(ours) == now.count
        })
    }
}

/// Lists with `values` spelled out, since a merge patch leaves alone what it does not name.
fn with_values(lists: &Value) -> Value {
    let mut lists = lists.clone();
    for list in lists.as_object_mut().into_iter().flatten().filter_map(|(_, list)| list.as_object_mut()) {
        list.entry("values").or_insert(json!([]));
    }
    lists
}

#[allow(deprecated, reason = "a scenario may use the old selector fields")]
fn accepts_allocated(request: &AllocationRequest) -> bool {
    let old_style =
        request.preferred_game_server_selectors.iter().chain(&request.required_game_server_selector);
    let mut selectors = request.game_server_selectors.iter().chain(old_style);
    selectors.any(|selector| selector.game_server_state() == GameServerState::Allocated)
}
