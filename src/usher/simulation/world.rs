//! The clusters, their gateway replicas, and the faults that strike them.

use std::sync::{Arc, Weak};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use http::StatusCode;
use opentelemetry::metrics::{MeterProvider as _, noop::NoopMeterProvider};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use usher_api::{Gate, Gates};
use usher_kube::Cluster;

use super::{
    STORM, api,
    audit::{Audit, Breach},
    below, chance, games, millis,
    network::SimulatedNetwork,
    sidecars::{self, Claimed},
    up_to,
};
use crate::{
    dev::store::{Kind, Store},
    gateway::{Access, Gateway},
    routing::{Router, Settings},
};

pub const NAMESPACE: &str = "default";

/// Until when each kind of outage lasts.
#[derive(Clone, Copy)]
pub struct Outages {
    pub api_down: Instant,
    pub api_hung: Instant,
    pub watches_stalled: Instant,
    pub refusing: Instant,
    pub silent: Instant,
}

pub struct Region {
    pub store: Store,
    pub outages: Mutex<Outages>,
    replicas: Mutex<Vec<Replica>>,
}

#[derive(Clone)]
pub struct Replica {
    /// Replicas hold connections to each other, which would otherwise keep them all alive.
    gateway: Weak<Gateway>,
    pub crashed: CancellationToken,
}

impl Replica {
    pub fn gateway(&self) -> Gateway {
        Gateway::clone(&self.gateway.upgrade().unwrap())
    }
}

pub struct World {
    pub regions: Vec<Region>,
    pub audit: Arc<Mutex<Audit>>,
    pub claimed: Mutex<Claimed>,
    /// Those that have crashed too.
    gateways: Mutex<Vec<Arc<Gateway>>>,
    /// Whether its matchmakers wait, want acknowledgements, and release.
    pub has_options: bool,
    /// The chance that any one message meets a fault. It is zero before and after the storm.
    fault_rate: Mutex<f64>,
    /// The same for the messages of reports, which meet faults in a calm too.
    report_fault_rate: f64,
}

impl World {
    pub async fn start(seed: u64) -> Arc<Self> {
        let (audit, count) = (Arc::new(Mutex::new(Audit::new())), 2 + below(2));
        let (has_options, (changed, changes)) = (chance(0.5), futures::channel::mpsc::unbounded());
        let regions = (0..count).map(|region| {
            let (store, now) = (Store::seeded(seed), Instant::now());
            let (observer, changed) = (audit.clone(), changed.clone());
            store.on_change(move |kind, old, new| {
                observer.lock().stored(region, kind, old, new);
                if let Some(server) = new.filter(|_| has_options && kind == Kind::GameServer) {
                    let _ = changed
                        .unbounded_send((region, server["metadata"]["name"].as_str().unwrap().to_owned()));
                }
            });
            games::stock(&store, region);
            add_policies(&store, region, count);
            let outages =
                Outages { api_down: now, api_hung: now, watches_stalled: now, refusing: now, silent: now };
            Region { store, outages: Mutex::new(outages), replicas: Mutex::default() }
        });
        let (regions, (claimed, gateways, fault_rate)) = (regions.collect(), Default::default());
        let report_fault_rate = [0.0, 0.1, 0.5][below(3)];
        audit.lock().reports_are_faulty = report_fault_rate > 0.0;
        let world =
            Arc::new(Self { regions, audit, claimed, gateways, has_options, fault_rate, report_fault_rate });
        tokio::spawn(sidecars::run(world.clone(), changes));
        for (index, region) in world.regions.iter().enumerate() {
            *region.replicas.lock() = (0..2 + usize::from(index == 0)).map(|_| world.launch(index)).collect();
        }
        sleep(millis(1500)).await;
        world
    }

    fn launch(self: &Arc<Self>, region: usize) -> Replica {
        let crashed = CancellationToken::new();
        let cluster = Cluster::new(api::client(self.clone(), region, crashed.clone()));
        let settings = Settings {
            cluster_name: region.to_string().into(),
            max_in_flight: 1024,
            max_waiting: 1024,
            gates: Gates::default().with(Gate::PlayerAllocationFilter, true),
            ..Settings::default()
        };
        let meter = NoopMeterProvider::new().meter("simulation");
        let wires = Arc::new(SimulatedNetwork { world: self.clone(), crashed: crashed.clone() });
        let router = Router::start(&cluster, settings, wires, &meter, &Default::default(), crashed.clone());
        let gateway = Gateway::new(
            router,
            Access::default(),
            StatusCode::TOO_MANY_REQUESTS,
            &meter,
            crashed.clone(),
            crashed.clone(),
        );
        Replica { gateway: Arc::downgrade(self.gateways.lock().push_mut(Arc::new(gateway))), crashed }
    }

    /// Whichever one a load balancer picks.
    pub fn any_replica(&self, region: usize) -> Replica {
        let replicas = self.regions[region].replicas.lock();
        replicas[below(replicas.len())].clone()
    }

    pub fn fault(&self) -> bool {
        chance(*self.fault_rate.lock())
    }

    pub fn report_fault(&self) -> bool {
        chance(self.report_fault_rate)
    }

    /// Returns once every outage has ended.
    pub async fn storm(self: &Arc<Self>) {
        // Only in a calm can it be said how soon something must happen.
        let is_calm = chance(0.3);
        *self.fault_rate.lock() = if is_calm { 0.0 } else { [0.0, 0.03, 0.08, 0.15][below(4)] };
        let (strikes, may_crash) = (if is_calm { 0 } else { below(6) }, chance(0.3));
        self.audit.lock().is_calm = is_calm;
        let mut healed = Instant::now() + STORM;
        for _ in 0..strikes {
            sleep(up_to(STORM / 3)).await;
            let index = below(self.regions.len());
            let (region, until) = (&self.regions[index], Instant::now() + up_to(millis(5000)));
            healed = healed.max(until);
            let outages = &mut *region.outages.lock();
            let (what, outage) = match below(7) {
                0 => ("its API server goes down", &mut outages.api_down),
                1 => ("its API server hangs", &mut outages.api_hung),
                2 => ("its watches stall", &mut outages.watches_stalled),
                3 => ("it refuses connections", &mut outages.refusing),
                4 => ("it goes silent", &mut outages.silent),
                5 if may_crash => {
                    self.crash(index);
                    continue;
                }
                _ => {
                    self.audit.lock().note(format_args!("region {index}: its watches expire"));
                    region.store.expire_history();
                    continue;
                }
            };
            *outage = until;
            self.audit.lock().note(format_args!("region {index}: {what} for {:?}", until - Instant::now()));
        }
        tokio::time::sleep_until(healed).await;
        *self.fault_rate.lock() = 0.0;
    }

    fn crash(self: &Arc<Self>, region: usize) {
        let (successor, mut replicas) = (self.launch(region), self.regions[region].replicas.lock());
        let victim = below(replicas.len());
        std::mem::replace(&mut replicas[victim], successor).crashed.cancel();
        self.audit.lock().crashed(region);
    }

    /// Also breaks the cycle from the world to its replicas and back.
    pub fn finish(&self) -> (Vec<Breach>, Vec<String>) {
        for region in &self.regions {
            let replicas = std::mem::take(&mut *region.replicas.lock());
            replicas.iter().for_each(|replica| replica.crashed.cancel());
        }
        drop(std::mem::take(&mut *self.gateways.lock()));
        self.audit.lock().findings()
    }
}

/// A policy for every region, this one included. A remote region's host name is its number.
fn add_policies(store: &Store, home: usize, regions: usize) {
    let data = json!({ "tls.crt": STANDARD.encode("certificate"), "tls.key": STANDARD.encode("key") });
    store.create(json!({ "kind": "Secret", "metadata": { "name": "client" }, "data": data })).unwrap();
    for region in 0..regions {
        let mut info =
            json!({ "clusterName": region.to_string(), "namespace": NAMESPACE, "secretName": "client" });
        if region != home {
            info["allocationEndpoints"] =
                (0..=below(2)).map(|port| format!("{region}:{}", 443 + port)).collect();
        }
        let spec = json!({ "priority": below(2), "weight": 1 + below(9), "connectionInfo": info });
        let metadata = json!({ "name": format!("to-{region}") });
        store
            .create(json!({ "kind": "GameServerAllocationPolicy", "metadata": metadata, "spec": spec }))
            .unwrap();
    }
}
