//! One run of `usher dev`, from its manifests to the last process gone.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use futures::future::{join_all, select_all};
use tokio::{
    net::TcpListener,
    runtime::{Builder, Runtime},
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    banner::{Banner, example_request},
    control,
    directory::{self, AUTHORITY, CLIENT_CERTIFICATE, CLIENT_KEY, Directory},
    event_log::{self, EventLog},
    manifests::{Manifests, Source},
    node::{Game, GameConfig},
    page_controls::{Links, PageControls, show_own_link},
    ports,
    region::{LOGS, Region},
    store::{Kind, Store},
    topology::{self, Name},
    traffic::{Matchmaker, Traffic},
};
use crate::{
    runtime::{Signals, single_threaded},
    terminal::print,
    tls::{Authority, client_config},
};

const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(90 * 86_400);
/// A game may be slow to start, or never start; the banner does not wait for it longer than this.
const READY_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[group(skip)]
pub struct Config {
    /// Load these manifests in place of the example Fleets: a file or a directory, for one region or all
    #[arg(short = 'f', long = "file", value_name = "[REGION=]PATH", num_args = 1.., value_parser = Source::parse)]
    sources: Vec<Source>,

    /// The first of the three gateways' ports; 0 for any [default: 8443, or any if that is taken]
    #[arg(long, value_parser = clap::value_parser!(u16).range(..=65533))]
    port: Option<u16>,

    /// Where certificates, kubeconfigs and game logs are kept while it runs [default: a temporary directory]
    #[arg(long, env = directory::VARIABLE, value_name = "DIR", global = true)]
    pub dir: Option<PathBuf>,

    /// Show everything that the regions log
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    game: GameConfig,
}

/// A region before it starts. Each has threads of its own, whose name says where a log line came from.
struct PendingRegion {
    name: Name,
    store: Store,
    runtime: Runtime,
}

struct Session<'a> {
    config: &'a Config,
    manifests: Manifests,
    directory: Directory,
    log: EventLog,
}

pub fn run(config: &Config) -> anyhow::Result<()> {
    let log = EventLog::install(config.verbose);
    let manifests = Manifests::read(&config.sources)?;
    let mut pending = Vec::new();
    for name in Name::ALL {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name(name.as_str()).enable_all().build()?;
        let store = manifests.new_store(name, config.game.feature_gates)?;
        pending.push(PendingRegion { name, store, runtime });
    }
    manifests.skipped.iter().for_each(|notice| event_log::line(None, notice));

    let path = directory::locate(config.dir.as_deref())?;
    let directory = Directory::claim(&path).with_context(|| format!("cannot use {}", path.display()))?;
    let session = Session { config, manifests, directory, log };
    let outcome = single_threaded(session.run(&pending));
    // Before the directory goes, so that nothing writes to it afterwards.
    pending.into_iter().for_each(|region| region.runtime.shutdown_timeout(Duration::from_secs(1)));
    outcome
}

impl Session<'_> {
    async fn run(&self, pending: &[PendingRegion]) -> anyhow::Result<()> {
        let (mut signals, mut hang_up) = (Signals::listen()?, signal(SignalKind::hangup())?);
        let mut regions = Vec::new();
        let outcome = tokio::select! {
            outcome = self.serve(pending, &mut regions) => outcome,
            () = signals.next() => Ok(()),
            _ = hang_up.recv() => Ok(()),
        };
        self.log.mute();
        tokio::select! {
            _ = join_all(regions.into_iter().map(Region::stop)) => {}
            // Dropping the regions' tasks kills their games.
            () = signals.next() => {}
        }
        outcome
    }

    async fn serve(&self, pending: &[PendingRegion], regions: &mut Vec<Region>) -> anyhow::Result<()> {
        let socket = control::listen(self.directory.path())?;
        self.start(pending, regions).await?;
        let links = Links::of(regions);
        let _matchmakers = self.add_controls(regions, &links)?;
        let execute = |command| links.execute(command);
        let failures = select_all(regions.iter().map(|region| Box::pin(region.context.failed())));
        tokio::select! {
            Err(error) = self.announce(regions) => Err(error),
            error = control::serve(&socket, execute) => Err(anyhow!(error).context("cannot accept commands")),
            (error, ..) = failures => Err(error),
        }
    }

    /// Gives each status page its buttons, and a matchmaker to send its traffic until the result is dropped.
    fn add_controls(&self, regions: &[Region], links: &Links) -> anyhow::Result<JoinSet<()>> {
        let read = |name| fs::read(self.directory.path().join(name));
        let tls =
            client_config(&[&read(AUTHORITY)?], Some((&read(CLIENT_CERTIFICATE)?, &read(CLIENT_KEY)?)))?;
        let request = example_request(self.manifests.first_fleet());
        let mut matchmakers = JoinSet::new();
        for region in regions {
            let matchmaker = Matchmaker::new(region, regions, tls.clone(), &request)?;
            let traffic = Traffic::default();
            matchmakers.spawn(matchmaker.run(traffic.clone()));
            region.context.admin.add_controls(PageControls { links: links.clone(), traffic });
            let link = region.link.clone();
            region.context.admin.report(move |status| show_own_link(&link, status));
        }
        Ok(matchmakers)
    }

    /// Gives each region its port, its certificates and its routes to the others, and starts it.
    async fn start(&self, pending: &[PendingRegion], regions: &mut Vec<Region>) -> anyhow::Result<()> {
        let listeners = ports::for_gateways(self.config.port).await?;
        let gateways = listeners.iter().map(TcpListener::local_addr).collect::<Result<Vec<_>, _>>()?;
        let authority = Authority::new("usher dev", CERTIFICATE_LIFETIME)?;
        let ca = &authority.own().certificate;
        fs::write(self.directory.path().join(AUTHORITY), ca)?;
        authority.client("matchmaker", CERTIFICATE_LIFETIME)?.write(self.directory.path(), "client")?;

        for (&PendingRegion { name, ref store, ref runtime }, listener) in pending.iter().zip(listeners) {
            let directory = self.directory.of_region(name);
            authority.server(&["localhost", "127.0.0.1"], CERTIFICATE_LIFETIME)?.write(&directory, "tls")?;
            let client = authority.client(name.as_str(), CERTIFICATE_LIFETIME)?;
            // A namespace that has policies of the user's own is left to them.
            let own = store.list(Kind::GameServerAllocationPolicy);
            let has_none = |namespace: &&str| own.iter().all(|it| it["metadata"]["namespace"] != *namespace);
            for namespace in self.manifests.namespaces().into_iter().filter(has_none) {
                for object in topology::routes(name, namespace, &gateways, &client, ca) {
                    store.create(object)?;
                }
            }
            let game = Game::new(&self.config.game, directory.join(LOGS))?;
            let (shared, port_ranges) = (self.directory.path().to_owned(), self.manifests.port_ranges());
            let starting =
                runtime.spawn(Region::start(name, store.clone(), listener, shared, port_ranges, game));
            regions.push(starting.await?.with_context(|| format!("cannot start region {name}"))?);
        }
        Ok(())
    }

    /// Prints the banner once its commands will work, and from then on what happens to each server.
    async fn announce(&self, regions: &[Region]) -> anyhow::Result<()> {
        let limit = Instant::now() + READY_TIMEOUT;
        let is_up = |region: &Region| region.context.admin.is_ready() && region.has_all_servers();
        while !regions.iter().all(is_up) && Instant::now() < limit {
            sleep(Duration::from_millis(25)).await;
        }
        let banner = Banner {
            directory: self.directory.path(),
            is_chosen_directory: self.config.dir.is_some(),
            regions,
            fleet: self.manifests.first_fleet(),
            is_example_game: self.config.game.is_example(),
        };
        regions.iter().for_each(|region| self.log.follow(region.name, &region.store));
        print(banner.render())?;
        for region in regions.iter().filter(|region| !region.has_all_servers()) {
            let hint = "has servers that are not Ready yet; has the game called the SDK's Ready?";
            event_log::line(Some(region.name), hint);
        }
        Ok(())
    }
}
