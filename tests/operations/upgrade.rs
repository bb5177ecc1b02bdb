//! A rolling upgrade and rollback under keyed load, with an earlier build as replica and as remote.
//!
//! `USHER_EARLIER` names that build, and `tests/upgrade` makes one. Without it, this build plays both parts.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use rig::{
    Client, ControlPlane, Kind, Namespace, Nodes, NodesOptions, Pki, Protocol, Request, Result, Store,
    TcpProxy, Usher, ensure, eventually, fixtures, json,
};

use crate::{
    USHER,
    load::{Load, await_route, room, stock},
};

/// Two replicas behind a load balancer.
struct Deployment {
    plane: ControlPlane,
    roles: &'static str,
    replicas: Vec<Usher>,
    balancer: TcpProxy,
}

impl Deployment {
    async fn start(plane: &ControlPlane, roles: &'static str, binary: &Path) -> Result<Self> {
        let mut deployment =
            Self { plane: plane.clone(), roles, replicas: Vec::new(), balancer: TcpProxy::start(&[])? };
        deployment.add(binary).await?;
        deployment.add(binary).await?;
        Ok(deployment)
    }

    async fn add(&mut self, binary: &Path) -> Result {
        self.replicas.push(Usher::serve(&self.plane, self.roles).binary(binary).start().await?);
        let newest: Vec<_> = self.replicas.iter().rev().take(2).map(Usher::address).collect();
        self.balancer.set_backends(&newest);
        Ok(())
    }

    /// As Kubernetes does: the successor is ready before the oldest replica gets SIGTERM.
    async fn replace_oldest(&mut self, binary: &Path) -> Result {
        self.add(binary).await?;
        let oldest = self.replicas.remove(0);
        ensure!(oldest.terminate().await?.success(), "it did not stop cleanly:\n{}", oldest.log());
        Ok(())
    }
}

/// Keys that have been served, each by one replica, and the server that each got.
#[derive(Default)]
struct Receipts(Vec<(Request, String)>);

impl Receipts {
    /// Each replica serves a new key, and then each must replay every key so far.
    async fn hold_across(&mut self, replicas: &[Usher], request: &Request) -> Result {
        for replica in replicas {
            let keyed = request.key(&format!("receipt-{}", self.0.len()));
            let server = replica.grpc().allocate(&keyed).await?;
            self.0.push((keyed, server.name));
        }
        // A replay adds a holder to the receipt, so each build also rewrites what the other has written.
        for gateway in replicas.iter().map(Usher::grpc) {
            for (keyed, server) in &self.0 {
                ensure!(gateway.allocate(&keyed.retry()).await?.name == *server, "a key got another server");
            }
        }
        Ok(())
    }
}

async fn apply_crds(plane: &ControlPlane, binary: &Path) -> Result {
    let crds = rig::run(Command::new(binary).arg("crds"), "").await?.success()?;
    plane
        .kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &crds)
        .await?
        .success()
        .map(drop)
}

async fn await_ready(ns: &Namespace, count: usize) -> Result<Vec<String>> {
    ns.patch(Kind::FLEET, "arena", &json!({"spec": {"replicas": count + 1}})).await?;
    ns.await_servers("Ready", count).await
}

#[test]
fn an_upgrade_and_a_rollback_fail_no_call_and_keep_every_receipt_and_server() {
    if rig::have(&["etcd", "kube-apiserver", "kubectl"]) {
        let earlier = std::env::var_os("USHER_EARLIER").map_or_else(|| USHER.into(), PathBuf::from);
        rig::block_on(upgrade_and_roll_back(&earlier, Path::new(USHER)));
    }
}

async fn upgrade_and_roll_back(earlier: &Path, current: &Path) -> Result {
    let real = || ControlPlane::start(Store::Real, earlier);
    let (eu_plane, us_plane) = tokio::try_join!(real(), real())?;
    let (eu, us) = (eu_plane.namespace_named("games").await?, us_plane.namespace_named("games").await?);
    // `eu` forwards every call to `us`, and runs the controllers for a Fleet with one match in play.
    let _nodes = Nodes::start(eu.api(), NodesOptions::default()).await?;
    let mut deployments = [
        Deployment::start(&eu_plane, "gateway,controllers", earlier).await?,
        Deployment::start(&us_plane, "gateway", earlier).await?,
    ];
    stock(&us, "us").await?;
    eu.create(&fixtures::client_secret(Pki::shared())).await?;
    eu.create(&fixtures::remote_policy("us", 1, 100, "games", &[deployments[1].balancer.address()])).await?;
    eu.create(&fixtures::fleet("arena", 1)).await?;
    let door = Client::local(Protocol::Grpc, deployments[0].balancer.address());
    let (whole_server, forwarded) = (Request::fleet("games", "arena").key("in play"), room("games", "us"));
    let in_play =
        eventually("the Fleet has a server", || async { Ok(door.allocate(&whole_server).await?.name) })
            .await?;
    let mut ready = await_ready(&eu, 1).await?;
    for replica in &deployments[0].replicas {
        await_route(replica, &replica.grpc(), "games", "us").await?;
    }
    let load = Load::start(door.clone(), forwarded.clone());
    let mut receipts = Receipts::default();

    // In this order, each build is in turn the other's fellow replica, front door and remote.
    for (region, binary) in [(0, current), (1, current), (0, earlier), (1, earlier)] {
        if binary == current && region == 0 {
            apply_crds(&eu_plane, current).await?;
        }
        for _ in 0..2 {
            deployments[region].replace_oldest(binary).await?;
            load.goes_on().await?;
            receipts.hold_across(&deployments[0].replicas, &forwarded).await?;
            assert_eq!(door.allocate(&whole_server).await?.name, in_play);
        }
        // The controllers are at work, and have replaced nothing.
        let grown = await_ready(&eu, ready.len() + 1).await?;
        assert!(ready.iter().all(|server| grown.contains(server)), "{ready:?} became {grown:?}");
        ready = grown;
    }

    assert_eq!(eu.servers_in("Allocated").await?, [in_play]);
    assert_eq!(eu.list(Kind::GAME_SERVER_SET).await?.len(), 1);
    load.finish(&us, receipts.0.len()).await
}
