//! A preferred region of several replicas, a fallback, and a front door.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures::{StreamExt as _, TryStreamExt as _, future::try_join_all, stream};
use rig::{Client, Launch, Namespace, Pki, Request, Result, Usher, ensure, eventually, fixtures};

const CALLERS: usize = 6;

pub struct Region {
    pub ns: Namespace,
    pub replicas: Vec<Usher>,
}

impl Region {
    pub async fn start(home: &Namespace, replicas: usize, servers: usize) -> Result<Self> {
        let ns = home.elsewhere().await?;
        ns.create_all(fixtures::fleet_servers("arena", servers)).await?;
        let launch = Usher::gateway(ns.plane());
        Ok(Self { replicas: try_join_all((0..replicas).map(|_| launch.start())).await?, ns })
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.replicas.iter().map(Usher::address).collect()
    }

    /// How many requests each replica has served.
    pub async fn served(&self) -> Result<Vec<usize>> {
        let name = "agones_gameserver_allocations_duration_seconds_count";
        let metrics = try_join_all(self.replicas.iter().map(Usher::metrics)).await?;
        Ok(metrics.iter().map(|metrics| metrics.sum(name, &[("status", "Allocated")]) as usize).collect())
    }
}

/// It prefers `eu` to `us`.
pub struct FrontDoor {
    pub gateway: Usher,
    pub request: Request,
    client: Client,
    served_by_eu: AtomicUsize,
    _us: Region,
}

impl FrontDoor {
    pub async fn start(ns: &Namespace, eu: &Region, endpoint: impl ToString) -> Result<Self> {
        Self::start_with(Usher::gateway(ns.plane()), ns, eu, endpoint).await
    }

    pub async fn start_with(
        launch: Launch,
        ns: &Namespace,
        eu: &Region,
        endpoint: impl ToString,
    ) -> Result<Self> {
        let us = Region::start(ns, 1, 40).await?;
        ns.create_all(vec![
            fixtures::client_secret(Pki::shared()),
            fixtures::remote_policy("eu", 1, 100, eu.ns.name(), &[endpoint]),
            fixtures::remote_policy("us", 2, 100, us.ns.name(), &us.addresses()),
        ])
        .await?;
        let (gateway, request) = (launch.start().await?, Request::routed(ns.name(), "arena"));
        let door = Self { client: gateway.grpc(), gateway, request, served_by_eu: 0.into(), _us: us };
        eventually("both regions answer", || async {
            let refusal = door.client.allocate(&Request::routed(ns.name(), "none")).await.unwrap_err();
            ensure!(refusal.code == rig::Code::ResourceExhausted, "{refusal}");
            Ok(())
        })
        .await?;
        Ok(door)
    }

    /// Returns whether `eu` served it.
    pub async fn call(&self, request: &Request) -> Result<bool> {
        let is_eu = self.client.allocate(request).await?.cluster() == Some("eu");
        self.served_by_eu.fetch_add(is_eu.into(), Relaxed);
        Ok(is_eu)
    }

    /// Makes `count` calls, several at a time, none of which may fail. Returns how many `eu` served.
    pub async fn load(&self, count: usize) -> Result<usize> {
        let calls = stream::iter(0..count).map(|_| self.call(&self.request)).buffer_unordered(CALLERS);
        Ok(calls.try_collect::<Vec<_>>().await?.into_iter().filter(|is_eu| *is_eu).count())
    }

    /// Waits until as many servers are Allocated in `eu` as it has given out.
    pub async fn books_balance(&self, eu: &[&Namespace]) -> Result {
        eventually("the Allocated servers are those given out", || async {
            let allocated =
                try_join_all(eu.iter().map(|ns| ns.servers_in("Allocated"))).await?.concat().len();
            let given = self.served_by_eu.load(Relaxed);
            ensure!(allocated == given, "{allocated} are Allocated, and {given} were given out");
            Ok(())
        })
        .await
    }
}
