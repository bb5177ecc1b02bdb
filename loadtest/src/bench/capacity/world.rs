//! Two clusters with simulated nodes, each with a gateway and a Fleet called `arena`.

use std::{any::Any, path::Path, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use rig::{
    Allocation, ControlPlane, Event, Kind, Matches, Namespace, Nodes, NodesOptions, Pki, Refusal, Request,
    Tuning, Usher, Value, eventually, fixtures, json,
};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::bench::{
    Agones,
    gateway::{Gateway, Make},
    require,
};

pub const NAMESPACE: &str = "games";
const NODES: NodesOptions = NodesOptions { count: 20, pods_per_node: 110, bind: true };

/// A Buffer autoscaler.
pub struct Scaling {
    pub buffer: u32,
    pub maximum: u32,
    pub annotations: Value,
}

pub struct World {
    home: Namespace,
    far: Namespace,
    door: Gateway,
    far_gateway: Gateway,
    start_up: Duration,
    /// Agones' controller has a fixed port, so only `home` runs one.
    far_has_controllers: bool,
    running: Vec<Box<dyn Any>>,
}

impl World {
    /// If it is `without_nodes`, `home` has a real scheduler, which finds none until they are added.
    pub async fn start(
        usher: &Path,
        agones: Option<&Agones>,
        start_up: Duration,
        without_nodes: bool,
    ) -> Result<Self> {
        let cluster =
            || async { ControlPlane::real(usher, Tuning::Cheap).await?.namespace_named(NAMESPACE).await };
        let (home, far) = tokio::try_join!(cluster(), cluster())?;
        let mut running: Vec<Box<dyn Any>> = vec![Box::new(Nodes::start(far.api(), NODES).await?)];
        if without_nodes {
            require(&["kube-scheduler"])?;
            home.plane().start_scheduler().await?;
        } else {
            running.push(Box::new(Nodes::start(home.api(), NODES).await?));
        }
        let make =
            agones.map_or(Make::Usher, |programs| Make::Agones { programs: programs.clone(), tuned: false });
        if let Some(agones) = agones {
            home.plane().namespace_named("agones-system").await?;
            let (processes, webhooks) = agones.controllers(home.plane().kubeconfig()).await?;
            home.plane().register_webhooks(webhooks.address()).await?;
            running.push(Box::new((processes, webhooks)));
        } else {
            for region in [&home, &far] {
                running.push(Box::new(Usher::serve(region.plane(), "controllers").start().await?));
            }
        }
        let far_gateway = make.start(far.plane()).await?;
        let policies = [
            fixtures::remote_policy("far", 1, 100, NAMESPACE, &[far_gateway.address]),
            fixtures::local_policy("home", 2, 100, NAMESPACE),
        ];
        home.create_all([fixtures::client_secret(Pki::shared())].into_iter().chain(policies).collect())
            .await?;
        let door = make.start(home.plane()).await?;
        door.warm_up(&Request::routed(NAMESPACE, "none")).await?;
        Ok(Self { home, far, door, far_gateway, start_up, far_has_controllers: agones.is_none(), running })
    }

    /// Gives `far` so many Ready servers, which is also its maximum.
    pub async fn stock_far(&self, servers: u32) -> Result<()> {
        if !self.far_has_controllers {
            return self.far.create_all(fixtures::fleet_servers("arena", servers as usize)).await.map(drop);
        }
        self.scale(&self.far, &Scaling { buffer: servers, maximum: servers, annotations: json!({}) }).await
    }

    pub async fn scale_home(&self, scaling: &Scaling) -> Result<()> {
        self.scale(&self.home, scaling).await
    }

    /// Returns once the buffer is Ready.
    async fn scale(
        &self,
        region: &Namespace,
        Scaling { buffer, maximum, annotations }: &Scaling,
    ) -> Result<()> {
        region.create(&fixtures::slow_fleet("arena", 0, self.start_up)).await?;
        let policy = json!({"type": "Buffer", "buffer": {"bufferSize": buffer, "maxReplicas": maximum}});
        let autoscaler = json!({
            "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler",
            "metadata": {"name": "arena", "annotations": annotations},
            "spec": {"fleetName": "arena", "policy": policy},
        });
        region.create(&autoscaler).await?;
        let ready = if annotations["usher.dev/scale-to-zero"].is_null() { *buffer } else { 0 };
        region.await_field(Kind::AUTOSCALER, "arena", "/status/ableToScale", true).await?;
        eventually("the buffer is Ready", || async {
            let status = region.get(Kind::FLEET, "arena").await?["status"].take();
            ensure!(status["readyReplicas"] == ready, "the Fleet's status is {status}");
            Ok(())
        })
        .await
    }

    pub async fn add_nodes(&mut self) -> Result<()> {
        self.running
            .push(Box::new(Nodes::start(self.home.api(), NodesOptions { bind: false, ..NODES }).await?));
        Ok(())
    }

    /// Its gateway and its API server, so that nothing there answers or acts.
    pub fn kill_far(&self) -> Result<()> {
        self.far_gateway.process().kill();
        self.far.plane().stop_api_server()
    }

    pub fn request(&self) -> Request {
        Request::routed(NAMESPACE, "arena")
    }

    pub async fn allocate(&self, request: &Request) -> Result<Allocation, Refusal> {
        self.door.client.allocate(request).await
    }

    pub fn play(
        &self,
        request: Request,
        rate: impl Fn(Duration) -> f64 + Send + 'static,
        length: Duration,
    ) -> Matches {
        Matches::start(
            self.door.client.clone(),
            request,
            rate,
            length,
            vec![self.home.clone(), self.far.clone()],
        )
    }

    /// Of the Fleet in `home`, from now on.
    pub fn follow_size(&self) -> Sizes {
        let (seen, home) = (Arc::<Mutex<Vec<_>>>::default(), self.home.clone());
        let writer = seen.clone();
        let note = move |event| {
            let fleets = match event {
                Event::Listed(fleets) => fleets,
                Event::Applied(fleet) | Event::Deleted(fleet) => vec![fleet],
            };
            let sizes = fleets.iter().filter_map(|fleet| fleet["spec"]["replicas"].as_f64());
            writer.lock().extend(sizes.map(|size| (Instant::now(), size)));
        };
        let follow = async move { home.api().follow(&Kind::FLEET.collection(Some(NAMESPACE)), note).await };
        Sizes { seen, _watch: AbortOnDropHandle::new(tokio::spawn(follow)) }
    }
}

/// Each `spec.replicas` that a Fleet has had, and since when.
pub struct Sizes {
    seen: Arc<Mutex<Vec<(Instant, f64)>>>,
    _watch: AbortOnDropHandle<()>,
}

impl Sizes {
    pub fn largest(&self) -> f64 {
        self.seen.lock().iter().map(|(_, size)| *size).fold(f64::NAN, f64::max)
    }

    /// How often it shrank by more than a tenth.
    pub fn falls(&self) -> usize {
        self.seen.lock().windows(2).filter(|pair| pair[1].1 < 0.9 * pair[0].1).count()
    }

    /// In seconds, until it was first above zero.
    pub fn first_rise_after(&self, start: Instant) -> f64 {
        let risen = self.seen.lock().iter().find(|(_, size)| *size > 0.0).map(|(at, _)| *at);
        risen.map_or(f64::INFINITY, |at| (at - start).as_secs_f64())
    }
}
