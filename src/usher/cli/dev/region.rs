//! One region: the roles of `usher serve`, a node, and a port on which kubectl can reach its store.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context as _;
use clap::{Args, FromArgMatches};
use futures::FutureExt;
use serde_json::json;
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use usher_api::{DEFAULT_PORT_RANGE, State};
use usher_kube::Cluster;

use super::{
    directory::{AUTHORITY, CLIENT_CERTIFICATE, CLIENT_KEY},
    game::Game,
    link::Link,
    ports::{self, Block},
    topology::Name,
};
use crate::{
    cli::serve::{self, context::Context},
    embedded::{Kind, Store, processes},
    telemetry::{Metrics, observe_process},
    tls::{Clients, ServerTls},
};

pub const KUBECONFIG: &str = "kubeconfig";
/// The file that holds its address.
pub const STATUS_PAGE: &str = "status-page";
pub const LOGS: &str = "logs";
/// Nothing here outlives the process, so there is little worth waiting for.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

/// What a region is made from.
pub struct Plan {
    pub name: Name,
    pub store: Store,
    /// Where the rest of the world reaches its gateway.
    pub entrance: TcpListener,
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
    /// The gateway's own port, behind the link.
    pub inner_gateway: SocketAddr,
    pub admin: SocketAddr,
    pub link: Link,
    pub context: Context,
    node: JoinHandle<()>,
    stop_node: CancellationToken,
}

impl Region {
    pub async fn start(plan: Plan) -> anyhow::Result<Self> {
        let Plan { name, store, entrance, directory, shared_directory, port_ranges, game } = plan;
        let context = Context::new(Cluster::new(store.client()), Metrics::new()?, game.feature_gates);
        observe_process(&context.meter);
        let trusted = directory.join("client-ca");
        fs::create_dir_all(&trusted)?;
        fs::copy(shared_directory.join(AUTHORITY), trusted.join(AUTHORITY))?;

        let mut flags = vec![
            flag("roles", "gateway,controllers"),
            flag("cluster-name", name.as_str()),
            flag("leader-election", "false"),
            flag("listen", ports::ANY.to_string()),
            flag("admin-listen", ports::ANY.to_string()),
            flag("tls-dir", &directory),
            flag("client-ca-dir", &trusted),
        ];
        flags.extend(reserve_ports(port_ranges, &context)?);
        serve::start(&settings(flags)?, &context).await?;
        let bound =
            |listener| context.address_of(listener).with_context(|| format!("it has no {listener} port"));

        let tls = ServerTls::load(&directory, Clients::TrustedBy(&trusted))?;
        let served = store.clone();
        let handler = move |request| served.clone().oneshot(request).map(|Ok(response)| response);
        let api = context.listen("store", ports::ANY, Some(tls), handler).await?;
        fs::write(directory.join(KUBECONFIG), kubeconfig(name, api, &shared_directory))?;

        fs::write(directory.join(STATUS_PAGE), format!("http://{}/\n", bound("admin")?))?;

        let (options, stop_node) = (game.on(name.node(), directory.join(LOGS))?, CancellationToken::new());
        let (running, supervisor) =
            (processes::run(context.cluster.clone(), options, stop_node.clone()), context.clone());
        Ok(Self {
            name,
            store,
            gateway: entrance.local_addr()?,
            inner_gateway: bound("gateway")?,
            admin: bound("admin")?,
            link: Link::open(entrance, bound("gateway")?),
            node: tokio::spawn(
                running.map(move |outcome| outcome.unwrap_or_else(|error| supervisor.fail(error.into()))),
            ),
            stop_node,
            context,
        })
    }

    /// Whether every Fleet has as many servers as it wants, each Ready or in use.
    pub fn is_stocked(&self) -> bool {
        let (fleets, servers) = (self.store.list(Kind::Fleet), self.store.list(Kind::GameServer));
        let wanted: u64 = fleets.iter().filter_map(|fleet| fleet["spec"]["replicas"].as_u64()).sum();
        let is_up = |state: &serde_json::Value| {
            [State::Ready, State::Reserved, State::Allocated].iter().any(|up| state == up.as_str())
        };
        servers.len() as u64 >= wanted && servers.iter().all(|server| is_up(&server["status"]["state"]))
    }

    /// Returns once its games are dead. The controllers stop first, or they would replace them.
    pub async fn stop(self) {
        drop(self.link);
        self.context.stop.cancel();
        self.stop_node.cancel();
        let _ = tokio::join!(self.context.shut_down(Duration::ZERO, DRAIN_LIMIT), self.node);
    }
}

fn flag(name: &str, value: impl Into<OsString>) -> OsString {
    [format!("--{name}=").into(), value.into()].into_iter().collect()
}

/// Holds a block of free ports for each named range, and returns the flags that give them to the controllers.
fn reserve_ports(names: BTreeSet<String>, context: &Context) -> anyhow::Result<[OsString; 3]> {
    let mut ranges = BTreeMap::new();
    for name in names {
        let block = Block::reserve()?;
        ranges.insert(name, block.ports.clone().into_inner());
        context.keep(block);
    }
    let (first, last) = ranges.remove(DEFAULT_PORT_RANGE).context("there is no default port range")?;
    Ok([
        flag("min-port", first.to_string()),
        flag("max-port", last.to_string()),
        flag("additional-port-ranges", json!(ranges).to_string()),
    ])
}

/// The settings of `usher serve` with these flags. Variables meant for a real deployment do not apply.
fn settings(flags: Vec<OsString>) -> Result<serve::Args, clap::Error> {
    let command = serve::Args::augment_args(clap::Command::new("serve")).mut_args(|flag| flag.env(None));
    serve::Args::from_arg_matches(&command.no_binary_name(true).try_get_matches_from(flags)?)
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
