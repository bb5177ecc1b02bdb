//! Regions, front doors, and a matchmaker that remembers what it was told.

use std::{collections::BTreeSet, net::SocketAddr};

use parking_lot::Mutex;
use rig::{
    Allocation, Client, HttpProxy, Launch, Namespace, Pki, Refusal, Request, Result, TcpProxy, Usher, Value,
    ensure, eventually, fixtures, json,
};

/// Servers of one match each.
pub const ARENA: &str = "arena";
/// One server with rooms enough for a test that repeats a call until something changes.
pub const LOBBY: &str = "lobby";

/// Stocks `ns` with both fleets. Server names begin with `region`, so that an answer says where it came from.
pub async fn stock(ns: &Namespace, region: &str, servers: usize) -> Result {
    let mut stock =
        [fixtures::fleet_servers(ARENA, servers), fixtures::shared_servers(LOBBY, 1, "rooms", 900)].concat();
    // In use from the start, so that revoking its first room does not shut the lobby down.
    stock[servers]["status"]["state"] = "Allocated".into();
    for server in &mut stock {
        let name = &mut server["metadata"]["name"];
        *name = format!("{region}-{}", name.as_str().unwrap_or_default()).into();
    }
    ns.create_all(stock).await.map(drop)
}

/// Front door → `link` → `calls` → `gateway` → `api` → an API server other than the front door's.
pub struct Region {
    pub name: &'static str,
    pub ns: Namespace,
    pub link: TcpProxy,
    pub calls: HttpProxy,
    pub gateway: Usher,
    pub api: HttpProxy,
}

impl Region {
    pub async fn start(home: &Namespace, name: &'static str, servers: usize) -> Result<Self> {
        let ns = home.elsewhere().await?;
        stock(&ns, name, servers).await?;
        let api = HttpProxy::api_server(ns.plane(), "gateway").await?;
        let gateway = Usher::gateway(ns.plane()).flag("--kubeconfig", api.kubeconfig()).start().await?;
        let calls = HttpProxy::gateway(gateway.address()).await?;
        Ok(Self { name, ns, link: TcpProxy::start(&[calls.address()])?, calls, gateway, api })
    }

    /// The preferred region, `eu`, and its fallback, `us`.
    pub async fn pair(home: &Namespace) -> Result<(Self, Self)> {
        tokio::try_join!(Self::start(home, "eu", 20), Self::start(home, "us", 20))
    }

    pub fn policy(&self, priority: u32) -> Value {
        policy(self.name, priority, self.ns.name(), self.link.address())
    }
}

/// A policy with the label `to: NAME`.
pub fn policy(name: &str, priority: u32, namespace: &str, endpoint: SocketAddr) -> Value {
    fixtures::merged(
        fixtures::remote_policy(name, priority, 100, namespace, &[endpoint]),
        &json!({"metadata": {"labels": {"to": name}}}),
    )
}

/// A gateway in `ns` with `policies`, and a matchmaker that calls it.
pub async fn front_door(ns: &Namespace, policies: Vec<Value>) -> Result<(Usher, Matchmaker)> {
    front_door_with(Usher::gateway(ns.plane()), ns, policies).await
}

pub async fn front_door_with(
    launch: Launch,
    ns: &Namespace,
    policies: Vec<Value>,
) -> Result<(Usher, Matchmaker)> {
    ns.create(&fixtures::client_secret(Pki::shared())).await?;
    ns.create_all(policies).await?;
    let door = launch.start().await?;
    let matchmaker = Matchmaker::new(door.grpc(), ns);
    Ok((door, matchmaker))
}

pub fn served_by(server: &Allocation, region: &str) -> bool {
    server.name.starts_with(&format!("{region}-"))
}

/// Waits until `count` arenas in `ns` are Allocated, and returns their names.
pub async fn await_arenas(ns: &Namespace, count: usize) -> Result<Vec<String>> {
    let mut names = ns.await_servers("Allocated", count + 1).await?;
    names.retain(|name| name.contains(ARENA));
    Ok(names)
}

/// Waits until the metric's series add up to at least `least`.
pub async fn await_metric(gateway: &Usher, name: &str, labels: &[(&str, &str)], least: f64) -> Result {
    eventually(&format!("{name}{labels:?} reaches {least}"), || async {
        let value = gateway.metrics().await?.sum(name, labels);
        ensure!(value >= least, "it is {value}");
        Ok(())
    })
    .await
}

pub struct Matchmaker {
    client: Client,
    namespace: String,
    given: Mutex<Vec<String>>,
}

impl Matchmaker {
    pub fn new(client: Client, ns: &Namespace) -> Self {
        Self { client, namespace: ns.name().to_owned(), given: Mutex::default() }
    }

    /// A whole server, by policy.
    pub fn server(&self) -> Request {
        Request::routed(&self.namespace, ARENA)
    }

    /// A room in a lobby, by the policies that have `labels`.
    pub fn room_in(&self, labels: &Value) -> Request {
        Request::new(&json!({
            "namespace": self.namespace,
            "multiClusterSetting": {"enabled": true, "policySelector": {"matchLabels": labels}},
            "gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": LOBBY}, "gameServerState": "ALLOCATED"}],
            "counters": {"rooms": {"action": "Increment", "amount": 1}},
        }))
    }

    pub fn room(&self) -> Request {
        self.room_in(&json!({}))
    }

    pub async fn ask(&self, request: &Request) -> Result<Allocation, Refusal> {
        self.ask_at(&self.client, request).await
    }

    pub async fn ask_at(&self, gateway: &Client, request: &Request) -> Result<Allocation, Refusal> {
        let server = gateway.allocate(request).await?;
        self.given.lock().push(server.name.clone());
        Ok(server)
    }

    /// Asks for a server, which must come from `region`.
    pub async fn expect_from(&self, region: &str) -> Result<Allocation> {
        let server = self.ask(&self.server()).await?;
        ensure!(served_by(&server, region), "expected a server of {region}, got {}", server.name);
        Ok(server)
    }

    /// Asks for rooms until `region` serves one.
    pub async fn until_served_by(&self, region: &str) -> Result {
        eventually(&format!("{region} gets the traffic"), || async {
            let server = self.ask(&self.room()).await?;
            ensure!(served_by(&server, region), "it goes to {}", server.name);
            Ok(())
        })
        .await
    }

    /// Waits until the Allocated arenas are exactly those given out, and each lobby counts its answers.
    pub async fn books_balance(&self, regions: &[&Namespace]) -> Result {
        let given = self.given.lock().clone();
        let arenas: BTreeSet<_> = given.iter().filter(|name| name.contains(ARENA)).cloned().collect();
        eventually("the Allocated servers are those given out", || async {
            let mut allocated = BTreeSet::new();
            for ns in regions {
                for server in ns.list(rig::Kind::GAME_SERVER).await? {
                    let name = server["metadata"]["name"].as_str().unwrap_or_default().to_owned();
                    let status = &server["status"];
                    if name.contains(LOBBY) {
                        ensure!(
                            status["state"] == "Allocated",
                            "{name} had matches, but is {}",
                            status["state"]
                        );
                        let (rooms, answers) = (
                            &status["counters"]["rooms"]["count"],
                            given.iter().filter(|given| **given == name).count(),
                        );
                        ensure!(*rooms == answers, "{name} counts {rooms} rooms for {answers} answers");
                    } else if status["state"] == "Allocated" {
                        allocated.insert(name);
                    }
                }
            }
            ensure!(allocated == arenas, "Allocated: {allocated:?}; given out: {arenas:?}");
            Ok(())
        })
        .await
    }
}
