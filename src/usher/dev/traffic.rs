//! A pretend matchmaker: it asks one gateway for servers, and puts each back after a very short match.

use std::{collections::HashMap, error::Error as _, sync::Arc, time::Duration};

use anyhow::Context as _;
use futures::{StreamExt as _, stream::FuturesUnordered};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::ClientConfig;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until, timeout},
};
use usher_api::{GameServer, State, keys};
use usher_kube::{ApiError, Cluster, ObjectKey, ObjectPath};

use super::{event_log, region::Region, topology::Name};
use crate::routing::Router;
use crate::wire::{
    json,
    pb::allocation::{
        AllocationRequest, AllocationResponse, allocation_service_client::AllocationServiceClient,
    },
};

/// At ten requests a second, the example Fleet then has to grow, and stays within its maximum.
const MATCH: Duration = Duration::from_millis(600);
const TIMEOUT: Duration = Duration::from_secs(10);
/// How much longer than that the gateway has to answer.
const GRACE: Duration = Duration::from_secs(1);
const HIGHEST_RATE: u32 = 50;
const MAX_MATCHES: usize = 256;

/// The handle by which a matchmaker is told what to send.
#[derive(Clone, Default)]
pub struct Traffic {
    rate: watch::Sender<u32>,
    one: Arc<Notify>,
}

impl Traffic {
    /// In requests a second.
    pub fn rate(&self) -> u32 {
        *self.rate.borrow()
    }

    /// Takes `once`, or a rate.
    pub fn execute(&self, command: &str) -> Result<(), String> {
        match command.parse() {
            _ if command == "once" => self.one.notify_one(),
            Ok(rate @ 0..=HIGHEST_RATE) => _ = self.rate.send_replace(rate),
            _ => return Err(format!("the rate must be from 0 to {HIGHEST_RATE}")),
        }
        Ok(())
    }
}

pub struct Matchmaker {
    region: Name,
    /// Of that region, whose page shows the requests that do not reach it too.
    router: Router,
    gateway: AllocationServiceClient<Client<HttpsConnector<HttpConnector>, tonic::body::Body>>,
    request: AllocationRequest,
    /// Those of all regions, by the name of their node.
    clusters: HashMap<String, Cluster>,
}

impl Matchmaker {
    /// It calls the gateway of `home`, one of `all` regions. `request` is a REST body.
    pub fn new(home: &Region, all: &[Region], tls: ClientConfig, request: &Value) -> anyhow::Result<Self> {
        let (region, gateway) = (home.name, home.gateway);
        let clusters =
            all.iter().map(|region| (region.name.node(), region.context.cluster.clone())).collect();
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http2().build();
        let transport = Client::builder(TokioExecutor::new()).http2_only(true).build(connector);
        let gateway = AllocationServiceClient::with_origin(transport, format!("https://{gateway}").parse()?);
        let request = json::decode(request.to_string().as_bytes())?;
        Ok(Self { region, router: home.router.clone(), gateway, request, clusters })
    }

    /// Never returns.
    pub async fn run(self, traffic: Traffic) {
        let (mut rates, mut matches, mut sent) =
            (traffic.rate.subscribe(), FuturesUnordered::new(), Instant::now());
        loop {
            let rate = *rates.borrow_and_update();
            tokio::select! {
                _ = rates.changed() => continue,
                Some(played) = matches.next() => {
                    if let Err(error) = played {
                        traffic.rate.send_replace(0);
                        event_log::line(Some(self.region), &format!("stopped the traffic: {error:#}"));
                    }
                    continue;
                }
                () = traffic.one.notified() => {}
                () = sleep_until(sent + Duration::from_secs(1) / rate.max(1)), if rate > 0 => sent = Instant::now(),
            }
            if matches.len() < MAX_MATCHES {
                matches.push(self.play());
            }
        }
    }

    /// A refusal is no error here: the page and the terminal show it.
    async fn play(&self) -> anyhow::Result<()> {
        let mut request = tonic::Request::new(self.request.clone());
        request.set_timeout(TIMEOUT);
        let (began, mut gateway) = (Instant::now(), self.gateway.clone());
        let fault = match timeout(TIMEOUT + GRACE, gateway.allocate(request)).await {
            Ok(Ok(reply)) => {
                sleep(MATCH).await;
                return self.put_back(reply.get_ref()).await;
            }
            // Only an error of the transport has a source.
            Ok(Err(status)) if status.source().is_none() => return Ok(()),
            Ok(Err(_)) => "the connection was closed",
            Err(_) => "it did not answer",
        };
        self.router.record_lost_request(
            &format!("the caller could not reach {}: {fault}", self.region),
            began.elapsed(),
        );
        Ok(())
    }

    /// Does what the SDK's Ready does, unless someone else has been given the server meanwhile.
    async fn put_back(&self, reply: &AllocationResponse) -> anyhow::Result<()> {
        let name = &reply.game_server_name;
        let stamp =
            reply.metadata.as_ref().and_then(|metadata| metadata.annotations.get(keys::LAST_ALLOCATED));
        let path = ObjectPath::of::<GameServer>(&ObjectKey::new(&self.request.namespace, name));
        // A policy of the user's own may lead to a real cluster, which must not be emptied.
        let cluster = self.clusters.get(&reply.node_name);
        let cluster = cluster.with_context(|| format!("{name} is not in usher dev, and stays Allocated"))?;
        loop {
            let Ok(server) = cluster.get::<Value>(&path).await else { return Ok(()) };
            let (metadata, state) = (&server["metadata"], &server["status"]["state"]);
            let is_ours = metadata["annotations"][keys::LAST_ALLOCATED].as_str() == stamp.map(String::as_str);
            if !is_ours || state != State::Allocated.as_str() {
                return Ok(());
            }
            let ready = json!({
                "metadata": {"resourceVersion": metadata["resourceVersion"]},
                "status": {"state": State::RequestReady.as_str()},
            });
            match cluster.merge_patch::<Value>(&path, &ready).await {
                Err(ApiError::Conflict(_)) => {}
                _ => return Ok(()),
            }
        }
    }
}
