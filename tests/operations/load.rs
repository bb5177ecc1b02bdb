//! Keyed calls that go on while something is done to the gateways. None is retried, so each failure shows.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rig::{Client, Code, Kind, Namespace, Request, Result, Usher, ensure, eventually, fixtures, json};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

const PAUSE: Duration = Duration::from_millis(100);

/// Shared servers of the Fleet `fleet`, in use from the start so that no undo shuts one down.
pub async fn stock(ns: &Namespace, fleet: &str) -> Result {
    let in_use = |server| fixtures::merged(server, &json!({"status": {"state": "Allocated"}}));
    ns.create_all(fixtures::shared_servers(fleet, 10, "rooms", 500).into_iter().map(in_use).collect())
        .await
        .map(drop)
}

/// A room in `fleet`, by policy. Only one region has that Fleet, so no other can hide a failure to reach it.
pub fn room(namespace: &str, fleet: &str) -> Request {
    let selector = json!({
        "matchLabels": {"agones.dev/fleet": fleet},
        "gameServerState": "ALLOCATED",
        "counters": {"rooms": {"minAvailable": 1}},
    });
    Request::new(&json!({
        "namespace": namespace,
        "multiClusterSetting": {"enabled": true},
        "gameServerSelectors": [selector],
        "counters": {"rooms": {"action": "Increment", "amount": 1}},
    }))
}

pub async fn rooms_taken(ns: &Namespace) -> Result<usize> {
    let servers = ns.list(Kind::GAME_SERVER).await?;
    Ok(servers
        .iter()
        .filter_map(|server| server["status"]["counters"]["rooms"]["count"].as_u64())
        .sum::<u64>() as usize)
}

/// Waits until `gateway` forwards to `cluster`, which it does a moment after a policy is written. Takes no room.
pub async fn await_route(gateway: &Usher, client: &Client, namespace: &str, cluster: &str) -> Result {
    let answers = async || {
        let labels = [("cluster", cluster), ("outcome", "full")];
        gateway.metrics().await.map(|metrics| metrics.sum("usher_cluster_calls_total", &labels))
    };
    let before = answers().await?;
    eventually(&format!("{cluster} is reached"), || async {
        let refusal = client.allocate(&room(namespace, "none")).await.expect_err("no such Fleet");
        ensure!(refusal.code == Code::ResourceExhausted && answers().await? > before, "{refusal}");
        Ok(())
    })
    .await
}

#[derive(Default)]
struct Tally {
    served: usize,
    failures: Vec<String>,
}

pub struct Load {
    client: Arc<Mutex<Client>>,
    tally: Arc<Mutex<Tally>>,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Load {
    pub fn start(client: Client, request: Request) -> Self {
        let (client, tally, stop) =
            (Arc::new(Mutex::new(client)), Arc::<Mutex<Tally>>::default(), CancellationToken::new());
        let (its_client, its_tally, its_stop) = (client.clone(), tally.clone(), stop.clone());
        let task = tokio::spawn(async move {
            for number in 0.. {
                let client = its_client.lock().clone();
                match client.allocate(&request.key(&format!("{:p}-{number}", Arc::as_ptr(&its_tally)))).await
                {
                    Ok(_) => its_tally.lock().served += 1,
                    Err(refusal) => its_tally.lock().failures.push(format!("call {number}: {refusal}")),
                }
                if its_stop.run_until_cancelled(tokio::time::sleep(PAUSE)).await.is_none() {
                    break;
                }
            }
        });
        Self { client, tally, stop, task: AbortOnDropHandle::new(task) }
    }

    /// Makes later calls on a new connection.
    pub fn switch_to(&self, client: Client) {
        *self.client.lock() = client;
    }

    /// Waits for some more calls, so that each stage of a test sees load. Fails if any call has.
    pub async fn goes_on(&self) -> Result {
        let made = || {
            let tally = self.tally.lock();
            tally.served + tally.failures.len()
        };
        let enough = made() + 5;
        eventually("more calls are made", || async {
            (made() >= enough).then_some(()).ok_or(rig::anyhow!("not yet"))
        })
        .await?;
        let failures = &self.tally.lock().failures;
        ensure!(failures.is_empty(), "calls failed: {failures:#?}");
        Ok(())
    }

    /// Fails unless every call was served, and `ns` counts exactly those rooms and `others` more.
    pub async fn finish(self, ns: &Namespace, others: usize) -> Result {
        self.stop.cancel();
        self.task.await?;
        let Tally { served, failures } = std::mem::take(&mut *self.tally.lock());
        ensure!(failures.is_empty(), "calls failed: {failures:#?}");
        println!("{served} calls were served from {}, and none failed", ns.name());
        eventually("the rooms taken are those given out", || async {
            let taken = rooms_taken(ns).await?;
            ensure!(taken == served + others, "{taken} are taken, for {served} answers and {others} more");
            Ok(())
        })
        .await
    }
}
