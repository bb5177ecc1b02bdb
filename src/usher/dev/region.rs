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
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::task::AbortOnDropHandle;
use usher_api::State;
use usher_kube::Cluster;

use super::{
    control,
    directory::{self, AUTHORITY, CLIENT_CERTIFICATE, CLIENT_KEY},
    node::{Game, Host},
    ports::{self, Block},
    proxy::{self, LinkHandle},
    store::{self, Kind, Store},
    topology::Name,
};
use crate::{
    config::flag_defaults,
    routing::Router,
    serve::{
        Context,
        config::{Config, Role},
        roles,
    },
    telemetry::{Metrics, observe_process},
    tls::{Clients, ServerTls},
};

pub const KUBECONFIG: &str = "kubeconfig";
/// The file that holds its address.
const STATUS_PAGE: &str = "status-page";
pub const LOGS: &str = "logs";
/// As the example matchmaker sets it.
const MATCH_LABEL: &str = "match";
/// Nothing here outlives the process, so there is little worth waiting for.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

pub struct Region {
    pub name: Name,
    pub store: Store,
    pub gateway: SocketAddr,
    pub router: Router,
    pub admin: SocketAddr,
    pub link: LinkHandle,
    pub context: Context,
    proxy: AbortOnDropHandle<()>,
    node: JoinHandle<()>,
}

impl Region {
    /// The rest of the world reaches its gateway on `listener`. `shared_directory` holds the CA, the user's
    /// certificate, and this region's directory with its server certificate.
    pub async fn start(
        name: Name,
        store: Store,
        listener: TcpListener,
        shared_directory: PathBuf,
        port_ranges: BTreeSet<String>,
        game: Game,
    ) -> anyhow::Result<Self> {
        let directory = shared_directory.join(name.as_str());
        let context = Context::new(Cluster::new(store.client()), Metrics::new()?);
        observe_process(&context.meter);
        let trusted = directory.join("client-ca");
        fs::create_dir_all(&trusted)?;
        fs::copy(shared_directory.join(AUTHORITY), trusted.join(AUTHORITY))?;

        let mut config: Config = flag_defaults();
        config.roles = vec![Role::Gateway, Role::Controllers];
        config.feature_gates = game.gates;
        config.match_id_labels = MATCH_LABEL.parse().map_err(anyhow::Error::msg)?;
        config.admin_listen = ports::ANY;
        config.gateway.listen = Some(ports::ANY);
        config.gateway.tls_dir.clone_from(&directory);
        config.gateway.client_ca_dir.clone_from(&trusted);
        config.routing.cluster_name = name.as_str().into();
        config.controllers.leader_election = false;
        config.controllers.settings.port_ranges = reserve_ports(port_ranges, &context)?;
        let router = roles::start(&config, &context).await?.context("it has no gateway")?;
        let bound = |name| context.address_of(name).with_context(|| format!("it has no {name} port"));
        let (admin, inner_gateway) = (bound("admin")?, bound("gateway")?);

        let tls = ServerTls::load(&directory, Clients::TrustedBy(&trusted))?;
        let served = store.clone();
        let handler = move |request| store::answer(served.clone(), request);
        let api = context.listen("store", ports::ANY, Some(tls), handler).await?;
        let file = |name| shared_directory.join(name).to_string_lossy().into_owned();
        let cluster = json!({"server": format!("https://{api}"), "certificate-authority": file(AUTHORITY)});
        let user = json!({"client-certificate": file(CLIENT_CERTIFICATE), "client-key": file(CLIENT_KEY)});
        fs::write(directory.join(KUBECONFIG), kubeconfig(name.as_str(), &cluster, &user))?;
        fs::write(directory.join(STATUS_PAGE), format!("http://{admin}/\n"))?;

        let host = Host::new(context.cluster.clone(), name.node(), game, context.shutdown.stop.clone());
        let node = tokio::spawn(host.await?.run());
        let gateway = listener.local_addr()?;
        let (link, proxy) = proxy::open(listener, inner_gateway);
        Ok(Self { name, store, gateway, router, admin, link, context, proxy, node })
    }

    /// Whether every Fleet has as many servers as it wants, each Ready or in use.
    pub fn has_all_servers(&self) -> bool {
        let (fleets, servers) = (self.store.list(Kind::Fleet), self.store.list(Kind::GameServer));
        let wanted: u64 = fleets.iter().filter_map(|fleet| fleet["spec"]["replicas"].as_u64()).sum();
        let is_up = |state: &Value| {
            [State::Ready, State::Reserved, State::Allocated].iter().any(|up| state == up.as_str())
        };
        servers.len() as u64 >= wanted && servers.iter().all(|server| is_up(&server["status"]["state"]))
    }

    /// Returns once its games are dead. The controllers stop with the node, or they would replace them.
    pub async fn stop(self) {
        drop(self.proxy);
        self.context.shutdown.stop.cancel();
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

pub fn kubeconfig(name: &str, cluster: &Value, user: &Value) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    });
    format!("{config:#}\n")
}
