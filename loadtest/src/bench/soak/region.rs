//! One region: two API servers, simulated nodes, two Fleets, and two replicas that run every role.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use rig::{
    ApiServer, Balancer, ControlPlane, Kind, Launch, Metrics, Namespace, Nodes, NodesOptions, Pki, TcpProxy,
    Tuning, Usher, eventually, fixtures, http_get, json, scratch_dir,
};

use super::{
    Args,
    api_route::ApiRoute,
    certificates::{Certificates, replace, replace_pair},
};

pub const NAMESPACE: &str = "games";
/// Servers of one match each.
pub const ARENA: &str = "arena";
/// Servers that [`ROOMS`] matches share.
pub const LOBBY: &str = "lobby";
pub const ROOMS: u64 = 20;
const ROLES: &str = "gateway,controllers,extensions";

pub struct Replica {
    pub usher: Usher,
    pub gateway: SocketAddr,
    extensions: SocketAddr,
    pub admin: SocketAddr,
}

impl Replica {
    async fn start(launch: &Launch, api: &ApiRoute) -> Result<Self> {
        let usher = launch.clone().flag("--kubeconfig", api.kubeconfig()).start().await?;
        let (extensions, admin) = (usher.listener("extensions").await?, usher.listener("admin").await?);
        Ok(Self { gateway: usher.address(), extensions, admin, usher })
    }

    /// Fails while it has anything to take back, or holds a cluster to be failing.
    async fn is_at_rest(&self) -> Result<()> {
        let metrics = scrape(self.admin).await?;
        for pending in ["usher_revocations_pending", "usher_undos_pending"] {
            ensure!(metrics.sum(pending, &[]) == 0.0, "{pending} is {}", metrics.sum(pending, &[]));
        }
        for line in metrics.text.lines() {
            let is_health =
                ["usher_cluster_healthy", "usher_api_server_healthy"].iter().any(|n| line.starts_with(n));
            ensure!(!(is_health && line.ends_with(" 0")), "{line}");
        }
        Ok(())
    }
}

pub async fn scrape(admin: SocketAddr) -> Result<Metrics> {
    Ok(Metrics { text: http_get(&format!("http://{admin}/metrics")).await?.text() })
}

/// The folders that both replicas read their certificates from.
struct Mounts {
    tls: PathBuf,
    client_ca: PathBuf,
    extensions: PathBuf,
}

impl Mounts {
    fn write(&self, certificates: &Certificates) -> Result<()> {
        replace(&self.client_ca, "ca.crt", &certificates.trusted)?;
        replace_pair(&self.tls, &certificates.server)?;
        replace_pair(&self.extensions, &Pki::shared().ca.server(&["127.0.0.1", "usher.default.svc"])?)
    }
}

/// Matchmakers → `front`, and other regions → `link` → haproxy; then a replica → its `api` → an API server.
pub struct Region {
    pub name: String,
    pub ns: Namespace,
    pub front: TcpProxy,
    pub link: TcpProxy,
    webhooks: TcpProxy,
    /// haproxy's back end for the replica that is replaced, whose port changes.
    replaceable_port: TcpProxy,
    _haproxy: Balancer,
    /// That of the steady replica, and of the other.
    pub api: [ApiRoute; 2],
    pub second_api_server: ApiServer,
    /// Never restarted, so that whatever it leaks adds up.
    pub steady: Replica,
    replaceable: Mutex<Arc<Replica>>,
    launch: Launch,
    mounts: Mounts,
    _nodes: Nodes,
}

impl Region {
    pub async fn start(name: String, usher: &Path, args: &Args, certificates: &Certificates) -> Result<Self> {
        let plane = ControlPlane::real(usher, Tuning::Cheap).await?;
        let nodes = NodesOptions { count: 2 + usize::from(args.rate) / 4, ..NodesOptions::default() };
        let _nodes = Nodes::start(plane.api(), nodes).await?;
        let mounts = Mounts {
            tls: scratch_dir("tls")?,
            client_ca: scratch_dir("ca")?,
            extensions: scratch_dir("tls")?,
        };
        mounts.write(certificates)?;
        let launch = Usher::serve(&plane, ROLES)
            .flag("--tls-dir", &mounts.tls)
            .flag("--client-ca-dir", &mounts.client_ca)
            .flag("--extensions-tls-dir", &mounts.extensions)
            // Short enough for a fault to cost the leader its Lease, and for what expires to level off early.
            .args(["--lease-duration=6s", "--receipt-lifetime=3m"])
            .args(&args.serve);
        let api = [ApiRoute::start(&plane, ROLES).await?, ApiRoute::start(&plane, ROLES).await?];
        let steady = Replica::start(&launch, &api[0]).await?;
        let replaceable = Mutex::new(Arc::new(Replica::start(&launch, &api[1]).await?));
        let replaceable_port = TcpProxy::start(&[])?;
        let haproxy =
            Balancer::haproxy(&[steady.gateway, replaceable_port.address()], Duration::from_secs(60)).await?;
        let region = Self {
            name,
            ns: plane.namespace_named(NAMESPACE).await?,
            front: TcpProxy::start(&[])?,
            link: TcpProxy::start(&[haproxy.address()])?,
            webhooks: TcpProxy::start(&[])?,
            replaceable_port,
            _haproxy: haproxy,
            api,
            second_api_server: plane.add_api_server().await?,
            steady,
            replaceable,
            launch,
            mounts,
            _nodes,
        };
        region.balance();
        plane.register_webhooks(region.webhooks.address()).await?;
        plane.register_allocation_api(region.webhooks.address()).await?;
        region
            .ns
            .create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": fixtures::SECRET}}))
            .await?;
        region.install(certificates).await?;
        region.stock(args.rate.into()).await?;
        Ok(region)
    }

    /// Buffers that last about ten seconds without controllers, with every region's calls.
    async fn stock(&self, rate: usize) -> Result<()> {
        let rooms = json!({"spec": {"template": {"spec": {"counters": {"rooms": {"capacity": ROOMS}}}}}});
        let fleets = [(ARENA, 4 + rate * 2, json!({})), (LOBBY, 3 + rate / 3, rooms)];
        for (name, buffer, change) in &fleets {
            self.ns.create(&fixtures::merged(fixtures::fleet(name, *buffer), change)).await?;
            let policy =
                json!({"type": "Buffer", "buffer": {"bufferSize": buffer, "maxReplicas": buffer * 10}});
            let sync = json!({"type": "FixedInterval", "fixedInterval": {"seconds": 2}});
            let autoscaler = json!({
                "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": name},
                "spec": {"fleetName": name, "policy": policy, "sync": sync},
            });
            self.ns.create(&autoscaler).await?;
        }
        for (name, buffer, _) in fleets {
            self.ns.await_field(Kind::FLEET, name, "/status/readyReplicas", buffer).await?;
        }
        Ok(())
    }

    /// Gives this region an equal share for each of `regions`, so that every front door draws alike.
    pub async fn route_to(&self, regions: &[Self]) -> Result<()> {
        for Self { name, link, .. } in regions {
            let policy = if *name == self.name {
                fixtures::local_policy(name, 1, 100, NAMESPACE)
            } else {
                fixtures::remote_policy(name, 1, 100, NAMESPACE, &[link.address()])
            };
            self.ns.create(&policy).await?;
        }
        Ok(())
    }

    pub async fn install(&self, certificates: &Certificates) -> Result<()> {
        self.mounts.write(certificates)?;
        let Certificates { trusted, client, .. } = certificates;
        let [ca, certificate, key] =
            [trusted, &client.certificate, &client.key].map(|pem| BASE64_STANDARD.encode(pem));
        let patch = json!({"data": {"ca.crt": ca, "tls.crt": certificate, "tls.key": key}});
        self.ns.patch(Kind::SECRET, fixtures::SECRET, &patch).await.map(drop)
    }

    pub fn replaceable(&self) -> Arc<Replica> {
        self.replaceable.lock().clone()
    }

    /// Starts a successor, puts it behind the load balancers, and returns the replica that it replaces.
    pub async fn replace_replica(&self) -> Result<Arc<Replica>> {
        let successor = Arc::new(Replica::start(&self.launch, &self.api[1]).await?);
        let old = std::mem::replace(&mut *self.replaceable.lock(), successor);
        self.balance();
        Ok(old)
    }

    fn balance(&self) {
        let (steady, other) = (&self.steady, self.replaceable());
        self.front.set_backends(&[steady.gateway, other.gateway]);
        self.replaceable_port.set_backends(&[other.gateway]);
        self.webhooks.set_backends(&[steady.extensions, other.extensions]);
    }

    pub fn heal(&self) -> Result<()> {
        self.api.iter().for_each(|api| api.proxy.heal());
        self.front.heal().and(self.link.heal())
    }

    pub async fn comes_to_rest(&self) -> Result<()> {
        eventually(&format!("{} has recovered", self.name), || async {
            self.steady.is_at_rest().await?;
            self.replaceable().is_at_rest().await
        })
        .await
    }
}
