//! One region: the roles of `usher serve`, a node, and a port on which kubectl can reach its store.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    net::SocketAddr,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context as _;
use futures::FutureExt;
use http::StatusCode;
use serde_json::json;
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use usher_api::State;
use usher_kube::Cluster;

use super::{
    control,
    directory::{self, AUTHORITY, CLIENT_CERTIFICATE, CLIENT_KEY},
    game::Game,
    node,
    ports::{self, Block},
    proxy::FaultProxy,
    store::{Kind, Store},
    topology::Name,
};
use crate::{
    controllers,
    gateway::Protocols,
    serve::{
        Context,
        config::{ControllersConfig, GatewayConfig, Roles, default_routing},
        roles,
    },
    telemetry::{Metrics, observe_process},
    tls::{Clients, ServerTls},
};

pub const KUBECONFIG: &str = "kubeconfig";
/// The file that holds its address.
const STATUS_PAGE: &str = "status-page";
pub const LOGS: &str = "logs";
/// Nothing here outlives the process, so there is little worth waiting for.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

/// What a region is made from.
pub struct RegionConfig {
    pub name: Name,
    pub store: Store,
    /// Where the rest of the world reaches its gateway.
    pub listener: TcpListener,
    /// Holds its server certificate, and takes its other files.
    pub directory: PathBuf,
    /// Holds the CA and the user's certificate.
    pub shared_directory: PathBuf,
    pub port_ranges: BTreeSet<String>,
    pub game: Game,
}

pub struct Region {
    pub name: Name,
    pub store: Store,
    pub gateway: SocketAddr,
    /// The gateway's own port, behind the proxy.
    pub inner_gateway: SocketAddr,
    pub admin: SocketAddr,
    pub proxy: FaultProxy,
    pub context: Context,
    node: JoinHandle<()>,
    stop_node: CancellationToken,
}

impl Region {
    pub async fn start(plan: RegionConfig) -> anyhow::Result<Self> {
        let RegionConfig { name, store, listener, directory, shared_directory, port_ranges, game } = plan;
        let context = Context::new(Cluster::new(store.client()), Metrics::new()?, game.feature_gates);
        observe_process(&context.meter);
        let trusted = directory.join("client-ca");
        fs::create_dir_all(&trusted)?;
        fs::copy(shared_directory.join(AUTHORITY), trusted.join(AUTHORITY))?;

        let settings = controllers::Settings {
            gates: context.gates,
            port_ranges: reserve_ports(port_ranges, &context)?,
            ..Default::default()
        };
        let gateway = GatewayConfig {
            listeners: vec![("gateway", ports::ANY, Protocols::Both)],
            tls_dir: Some(directory.clone()),
            client_ca_dir: Some(trusted.clone()),
            access_rules: None,
            unallocated_status: StatusCode::TOO_MANY_REQUESTS,
        };
        let roles = Roles {
            admin_address: ports::ANY,
            expose_status: false,
            routing: default_routing(name.as_str(), context.gates),
            gateway: Some(gateway),
            controllers: Some(ControllersConfig { settings, election: None }),
            extensions: None,
        };
        roles::start(roles, &context).await?;
        let bound =
            |listener| context.address_of(listener).with_context(|| format!("it has no {listener} port"));

        let tls = ServerTls::load(&directory, Clients::TrustedBy(&trusted))?;
        let served = store.clone();
        let handler = move |request| served.clone().oneshot(request).map(|Ok(response)| response);
        let api = context.listen("store", ports::ANY, Some(tls), handler).await?;
        fs::write(directory.join(KUBECONFIG), kubeconfig(name, api, &shared_directory))?;

        fs::write(directory.join(STATUS_PAGE), format!("http://{}/\n", bound("admin")?))?;

        let (options, stop_node) =
            (game.node_options(name.node(), directory.join(LOGS))?, CancellationToken::new());
        let (running, supervisor) =
            (node::run(context.cluster.clone(), options, stop_node.clone()), context.supervisor.clone());
        Ok(Self {
            name,
            store,
            gateway: listener.local_addr()?,
            inner_gateway: bound("gateway")?,
            admin: bound("admin")?,
            proxy: FaultProxy::open(listener, bound("gateway")?),
            node: tokio::spawn(
                running.map(move |outcome| outcome.unwrap_or_else(|error| supervisor.fail(error.into()))),
            ),
            stop_node,
            context,
        })
    }

    /// Whether every Fleet has as many servers as it wants, each Ready or in use.
    pub fn has_all_servers(&self) -> bool {
        let (fleets, servers) = (self.store.list(Kind::Fleet), self.store.list(Kind::GameServer));
        let wanted: u64 = fleets.iter().filter_map(|fleet| fleet["spec"]["replicas"].as_u64()).sum();
        let is_up = |state: &serde_json::Value| {
            [State::Ready, State::Reserved, State::Allocated].iter().any(|up| state == up.as_str())
        };
        servers.len() as u64 >= wanted && servers.iter().all(|server| is_up(&server["status"]["state"]))
    }

    /// Returns once its games are dead. The controllers stop first, or they would replace them.
    pub async fn stop(self) {
        drop(self.proxy);
        self.context.shutdown.stop.cancel();
        self.stop_node.cancel();
        let _ = tokio::join!(self.context.shutdown.run(Duration::ZERO, DRAIN_LIMIT), self.node);
    }
}

/// The address of the front door's status page, if `usher dev` is running in `chosen` or in its default directory.
pub fn status_page(chosen: Option<&Path>) -> Option<String> {
    let directory = directory::locate(chosen).ok().filter(|path| control::is_listening(path))?;
    fs::read_to_string(directory.join(Name::FRONT_DOOR.as_str()).join(STATUS_PAGE)).ok()
}

/// Holds a block of free ports for each named range, until shutdown.
fn reserve_ports(
    names: BTreeSet<String>,
    context: &Context,
) -> anyhow::Result<BTreeMap<String, RangeInclusive<u16>>> {
    let mut ranges = BTreeMap::new();
    for name in names {
        let block = Block::reserve()?;
        ranges.insert(name, block.ports.clone());
        context.shutdown.keep(block);
    }
    Ok(ranges)
}

fn kubeconfig(region: Name, address: SocketAddr, certificates: &Path) -> String {
    let name = region.as_str();
    let file = |name| certificates.join(name).to_string_lossy().into_owned();
    let cluster = json!({"server": format!("https://{address}"), "certificate-authority": file(AUTHORITY)});
    let user = json!({"client-certificate": file(CLIENT_CERTIFICATE), "client-key": file(CLIENT_KEY)});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    });
    format!("{config:#}\n")
}
