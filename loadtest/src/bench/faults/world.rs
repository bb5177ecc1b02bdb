//! The regions and front doors of one row, and the calls that are made to them.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use futures::future::try_join_all;
use rig::{Client, ControlPlane, HttpProxy, Namespace, Pki, Request, TcpProxy, Value, fixtures, json};

use crate::{
    bench::gateway::{Gateway, Make},
    load::{self, Outcome},
    terminal,
};

const FLEET: &str = "arena";
const ROOMS: usize = 50;
/// Longer than Agones takes to give up on a silent region.
const CALL_LIMIT: Duration = Duration::from_secs(45);

/// Where the rows of one column run.
#[derive(Clone)]
pub struct Stage {
    pub doors: ControlPlane,
    pub regions: ControlPlane,
    pub front: Make,
    pub remote: Vec<Make>,
}

/// What a region holds.
#[derive(Clone, Copy)]
pub enum Stock {
    /// This many servers of one match each.
    Servers(usize),
    /// Shared servers with this many rooms, which are far cheaper to create.
    Rooms(usize),
}

/// Front door → `link` → each of `replicas` in turn → `api` → the API server.
pub struct Region {
    pub ns: Namespace,
    pub link: TcpProxy,
    pub replicas: Vec<Gateway>,
    pub api: HttpProxy,
}

impl Region {
    pub fn served(&self, outcome: &Outcome) -> bool {
        outcome.as_ref().is_ok_and(|answer| answer.source == self.link.address().to_string())
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.replicas.iter().map(|replica| replica.address).collect()
    }

    pub async fn allocated(&self) -> Result<usize> {
        Ok(self.ns.servers_in("Allocated").await?.len())
    }

    /// Puts a proxy that sees whole calls in front of each replica, for connections made from now on.
    pub async fn intercept(&self) -> Result<Vec<HttpProxy>> {
        let proxies =
            try_join_all(self.replicas.iter().map(|replica| HttpProxy::gateway(replica.address))).await?;
        self.link.set_backends(&proxies.iter().map(HttpProxy::address).collect::<Vec<_>>());
        Ok(proxies)
    }
}

pub struct World<'a> {
    stage: &'a Stage,
    unserved: Arc<AtomicUsize>,
}

impl<'a> World<'a> {
    pub fn new(stage: &'a Stage) -> Self {
        Self { stage, unserved: Arc::default() }
    }

    pub fn unserved(&self) -> usize {
        self.unserved.load(Relaxed)
    }

    /// A region with at least `replicas` gateways, and one of every make that the column has.
    pub async fn region(&self, stock: Stock, replicas: usize) -> Result<Region> {
        let ns = self.stage.regions.namespace().await?;
        ns.create_all(match stock {
            Stock::Servers(count) => fixtures::fleet_servers(FLEET, count),
            Stock::Rooms(count) => fixtures::shared_servers(FLEET, count.div_ceil(ROOMS), "rooms", ROOMS),
        })
        .await?;
        let api = HttpProxy::api_server(ns.plane(), "gateway").await?;
        let replicas =
            try_join_all((0..replicas.max(self.stage.remote.len())).map(|index| self.replica(&api, index)))
                .await?;
        let link = TcpProxy::start(&replicas.iter().map(|replica| replica.address).collect::<Vec<_>>())?;
        Ok(Region { ns, link, replicas, api })
    }

    pub async fn replica(&self, api: &HttpProxy, index: usize) -> Result<Gateway> {
        self.stage.remote[index % self.stage.remote.len()]
            .start_with(&self.stage.regions, api.kubeconfig())
            .await
    }

    /// The preferred region and its fallback.
    pub async fn two_regions(&self, stock: Stock) -> Result<[Region; 2]> {
        Ok(tokio::try_join!(self.region(stock, 1), self.region(stock, 1))?.into())
    }

    /// A namespace of policies. Those labelled `order: N` prefer the regions in the order of `orders[N]`.
    pub async fn policies(&self, orders: &[Vec<&Region>]) -> Result<Policies> {
        let ns = self.stage.doors.namespace().await?;
        ns.create(&fixtures::client_secret(Pki::shared())).await?;
        for (order, regions) in orders.iter().enumerate() {
            for (priority, region) in (1..).zip(regions) {
                let name = region.ns.name();
                let mut policy = fixtures::remote_policy(name, priority, 100, name, &[region.link.address()]);
                policy["metadata"] =
                    json!({"name": format!("{name}-{order}"), "labels": {"order": order.to_string()}});
                ns.create(&policy).await?;
            }
        }
        Ok(Policies { ns })
    }

    /// A front door that has been in touch with every region.
    pub async fn door(&self, policies: &Policies) -> Result<Gateway> {
        let door = self.stage.front.start(&self.stage.doors).await?;
        door.warm_up(
            &policies
                .request(0, json!({"gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": "none"}}]})),
        )
        .await?;
        Ok(door)
    }

    /// A front door that prefers `regions` in this order, and its policies.
    pub async fn door_to(&self, regions: &[Region]) -> Result<(Gateway, Policies)> {
        let policies = self.policies(&[regions.iter().collect()]).await?;
        Ok((self.door(&policies).await?, policies))
    }

    pub fn caller(&self, client: &Client) -> Caller {
        Caller { client: client.clone(), unserved: self.unserved.clone() }
    }
}

/// Removes its policies at the end of a row, so that later front doors do not probe ports that have closed.
pub struct Policies {
    ns: Namespace,
}

impl Policies {
    fn request(&self, order: usize, rest: Value) -> Request {
        let routing =
            json!({"enabled": true, "policySelector": {"matchLabels": {"order": order.to_string()}}});
        Request::new(&fixtures::merged(
            rest,
            &json!({"namespace": self.ns.name(), "multiClusterSetting": routing}),
        ))
    }

    /// For [`Stock::Servers`].
    pub fn one_server(&self, order: usize) -> Request {
        self.request(order, json!({}))
    }

    /// For [`Stock::Rooms`].
    pub fn one_room(&self, order: usize) -> Request {
        let selector = |state| json!({"gameServerState": state, "counters": {"rooms": {"minAvailable": 1}}});
        let action = json!({"rooms": {"action": "Increment", "amount": 1}});
        self.request(
            order,
            json!({"gameServerSelectors": [selector("ALLOCATED"), selector("READY")], "counters": action}),
        )
    }
}

impl Drop for Policies {
    fn drop(&mut self) {
        let (api, path) = (self.ns.api().clone(), rig::Kind::POLICY.collection(Some(self.ns.name())));
        tokio::spawn(async move { api.delete(&path, &Value::Null).await });
    }
}

/// Makes calls that ought to be served, and counts those that are not.
#[derive(Clone)]
pub struct Caller {
    client: Client,
    unserved: Arc<AtomicUsize>,
}

impl Caller {
    pub fn call(&self, request: &Request) -> impl Future<Output = Outcome> + use<> {
        let (call, unserved) =
            (load::allocate(self.client.clone(), request.clone(), CALL_LIMIT), self.unserved.clone());
        async move {
            let outcome = call.await;
            if let Err(failure) = &outcome
                && unserved.fetch_add(1, Relaxed) == 0
            {
                terminal::note(format_args!(
                    "  unserved: {}: {}",
                    failure.code,
                    terminal::one_line(&failure.message)
                ));
            }
            outcome
        }
    }

    /// The same call again and again, for a [`load::Load`].
    pub fn repeat(
        &self,
        request: &Request,
    ) -> impl Fn(usize) -> futures::future::BoxFuture<'static, Outcome> + use<> {
        let (caller, request) = (self.clone(), request.clone());
        move |_| Box::pin(caller.call(&request))
    }
}
