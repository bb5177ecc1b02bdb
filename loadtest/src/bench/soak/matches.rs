//! The matchmaker, which retries as the manual says, and the games, which play for a while and then leave.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use rig::{ApiError, Code, Kind, Namespace, PATIENCE, Request, Value, eventually, fixtures, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;

use super::{
    ledger::{Finding, Ledger, Place, compare, matches_on},
    region::{ARENA, LOBBY, NAMESPACE, ROOMS},
    report_step,
    world::World,
};
use crate::{
    load::{Answer, Failure, Outcome, fresh_key},
    terminal::one_line,
};

/// The label that an arena's allocation sets to its key.
pub const MATCH_LABEL: &str = "match";
const ARENA_SHARE: f64 = 0.3;
const REPEATED_SHARE: f64 = 0.2;
const DEADLINE: Duration = Duration::from_secs(5);
/// How long strays may take to go once every gateway is at rest.
const SETTLING: Duration = Duration::from_secs(5);

pub struct Matches {
    world: Arc<World>,
    ledger: Mutex<Ledger>,
    findings: Mutex<BTreeMap<Finding, usize>>,
    /// A line for each: when, the key, and why.
    retries: Mutex<Vec<String>>,
    games: TaskTracker,
    /// Why a game could not reach its API server, which leaves the books open.
    broken: Mutex<Option<anyhow::Error>>,
}

struct Match {
    key: String,
    routed: Request,
    /// The same, for the cluster of whichever gateway gets it.
    local: Request,
    /// How many matches its server has room for.
    capacity: u64,
}

impl Match {
    fn draw() -> Self {
        let key = fresh_key();
        let (capacity, wanted) = if rand::random_bool(ARENA_SHARE) {
            let selector = json!({"matchLabels": {"agones.dev/fleet": ARENA}});
            (1, json!({"gameServerSelectors": [selector], "metadata": {"labels": {MATCH_LABEL: key}}}))
        } else {
            let selectors = ["ALLOCATED", "READY"].map(|state| {
                let (labels, room) =
                    (json!({"agones.dev/fleet": LOBBY}), json!({"rooms": {"minAvailable": 1}}));
                json!({"matchLabels": labels, "gameServerState": state, "counters": room})
            });
            let action = json!({"rooms": {"action": "Increment", "amount": 1}});
            (ROOMS, json!({"gameServerSelectors": selectors, "counters": action}))
        };
        let [routed, local] = [true, false].map(|by_policy| {
            let whither = json!({"namespace": NAMESPACE, "multiClusterSetting": {"enabled": by_policy}});
            Request::new(&fixtures::merged(whither, &wanted)).key(&key).timeout(DEADLINE)
        });
        Self { key, routed, local, capacity }
    }
}

impl Matches {
    pub fn new(world: Arc<World>) -> Self {
        let (ledger, findings, retries, games, broken) = Default::default();
        Self { world, ledger, findings, retries, games, broken }
    }

    pub fn retries(&self) -> Vec<String> {
        self.retries.lock().clone()
    }

    pub fn count(&self, finding: Finding) -> usize {
        self.findings.lock().get(&finding).copied().unwrap_or(0)
    }

    fn found(&self, finding: Finding, (region, server): &Place, detail: impl std::fmt::Display) {
        report_step(format_args!("FOUND {finding:?}: {server} in {region}: {detail}"));
        *self.findings.lock().entry(finding).or_default() += 1;
    }

    /// Gets a server for one match, which then plays in the background.
    pub async fn make(self: Arc<Self>) -> Outcome {
        let game = Match::draw();
        let first = rand::random_range(0..self.world.regions.len());
        let place =
            self.ask(&game.key, game.routed.clone(), |tries| first + tries).await.inspect_err(|failure| {
                report_step(format_args!(
                    "UNSERVED key {}: {}: {}",
                    game.key,
                    failure.code,
                    one_line(&failure.message)
                ));
            })?;
        if let Some(finding) = self.ledger.lock().answered(&place, game.capacity) {
            self.found(finding, &place, format_args!("key {}", game.key));
        }
        let answer = Answer { source: place.0.clone(), server: place.1.clone(), ..Answer::default() };
        self.games.clone().spawn(async move {
            if let Err(error) = self.play(&game, &place).await {
                self.broken.lock().get_or_insert(error);
            }
        });
        Ok(answer)
    }

    /// Each retry is marked. `door` says which front door to call, from the number of tries so far.
    async fn ask(
        &self,
        key: &str,
        mut request: Request,
        door: impl Fn(usize) -> usize,
    ) -> Result<Place, Failure> {
        let (start, mut tries, mut pause) = (Instant::now(), 0, Duration::from_millis(100));
        let mut retrying = None;
        loop {
            let door = self.world.door(door(tries));
            let (code, message) = match timeout(DEADLINE + Duration::from_secs(1), door.allocate(&request))
                .await
            {
                Ok(Ok(server)) => return Ok((server.cluster().unwrap_or_default().to_owned(), server.name)),
                Ok(Err(refusal)) => (refusal.code, refusal.message),
                Err(_) => (Code::DeadlineExceeded, "no answer".to_owned()),
            };
            let may_pass =
                [Code::Unavailable, Code::DeadlineExceeded, Code::Aborted, Code::ResourceExhausted];
            if !may_pass.contains(&code) || start.elapsed() > PATIENCE {
                return Err(Failure::new(format!("{code:?}"), message));
            }
            self.retries.lock().push(format!(
                "{} {key} {code:?}: {}\n",
                jiff::Timestamp::now(),
                one_line(&message)
            ));
            retrying.get_or_insert_with(|| self.world.retrying.token());
            sleep(pause).await;
            (request, tries, pause) = (request.retry(), tries + 1, (pause * 2).min(Duration::from_secs(2)));
        }
    }

    async fn play(&self, game: &Match, place: &Place) -> Result<()> {
        let half_time = Duration::from_millis(rand::random_range(1000..3000));
        sleep(half_time).await;
        let region = self.world.index_of(&place.0)?;
        // In its own cluster a key holds through any fault. Across clusters that is best effort.
        if rand::random_bool(REPEATED_SHARE) {
            let again = self.ask(&game.key, game.local.retry(), |_| region).await;
            if !again.as_ref().is_ok_and(|(_, server)| *server == place.1) {
                self.found(Finding::Forgotten, place, format_args!("key {} then got {again:?}", game.key));
            }
        }
        sleep(half_time).await;

        let ns = &self.world.regions[region].ns;
        let Some(answers) = self.ledger.lock().over(place, game.capacity) else { return Ok(()) };
        let server = eventually("a game reads its server", || stored(ns, &place.1)).await?;
        let is_ours =
            |server: &Value| game.capacity > 1 || server["metadata"]["labels"][MATCH_LABEL] == *game.key;
        for finding in compare(answers, if is_ours(&server) { matches_on(&server) } else { 0 }) {
            self.found(
                finding,
                place,
                format_args!(
                    "after {answers} answers it is {} with {}",
                    server["status"]["state"], server["status"]["counters"]
                ),
            );
        }
        let next = if game.capacity == 1 && rand::random() { "Ready" } else { "Shutdown" };
        eventually("a game leaves its server", || async {
            let server = stored(ns, &place.1).await?;
            if is_ours(&server) && matches_on(&server) > 0 {
                let unchanged = json!({"resourceVersion": server["metadata"]["resourceVersion"]});
                let patch = json!({"metadata": unchanged, "status": {"state": next}});
                ns.patch(Kind::GAME_SERVER, &place.1, &patch).await?;
            }
            Ok(())
        })
        .await
    }

    /// Waits for the last game, and then counts every difference between the clusters and the answers.
    pub async fn close_books(&self) -> Result<()> {
        self.games.close();
        self.games.wait().await;
        let at_rest = self.world.comes_to_rest().await;
        let start = Instant::now();
        let differences = loop {
            let held = self.held().await?;
            let differences = self.ledger.lock().audit(&held);
            if differences.is_empty() || start.elapsed() > SETTLING {
                break differences;
            }
            sleep(Duration::from_millis(500)).await;
        };
        for (finding, place) in differences {
            let ns = &self.world.regions[self.world.index_of(&place.0)?].ns;
            let metadata = &stored(ns, &place.1).await?["metadata"];
            self.found(finding, &place, format_args!("{} {}", metadata["labels"], metadata["annotations"]));
        }
        self.broken.lock().take().map_or(at_rest, Err)
    }

    async fn held(&self) -> Result<BTreeMap<Place, u64>> {
        let mut held = BTreeMap::new();
        for region in &self.world.regions {
            let servers = region.ns.list(Kind::GAME_SERVER).await?;
            ensure!(!servers.is_empty(), "{} has no servers left", region.name);
            for server in servers {
                let name = server["metadata"]["name"].as_str().unwrap_or_default();
                held.insert((region.name.clone(), name.to_owned()), matches_on(&server));
            }
        }
        Ok(held)
    }
}

/// Null for a server that is gone.
async fn stored(ns: &Namespace, name: &str) -> Result<Value> {
    match ns.get(Kind::GAME_SERVER, name).await {
        Err(error) if ApiError::code_of(&error) == Some(404) => {
            // An API server that has just started says the same of a kind that it does not serve yet.
            ensure!(format!("{error:#}").contains(&format!("\"{name}\" not found")), error);
            Ok(Value::Null)
        }
        other => other,
    }
}
