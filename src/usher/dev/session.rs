//! One run of `usher dev`, from its manifests to the last process gone.

use std::{fs, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use futures::future::{join_all, select_all};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    Game,
    banner::{Banner, example_request},
    control::Control,
    directory::{self, AUTHORITY, CLIENT_CERTIFICATE, CLIENT_KEY, Directory},
    event_log::{self, EventLog},
    manifests::{Manifests, Source},
    page_controls::{Links, PageControls},
    ports,
    region::{Region, RegionConfig},
    topology::{self, Name},
    traffic::{Matchmaker, Traffic},
};
use crate::{
    dev::store::{Kind, Store},
    runtime::{Signals, single_threaded},
    terminal::print,
    tls::{Authority, client_config},
};

const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(90 * 86_400);
/// A game may be slow to start, or never start; the banner does not wait for it longer than this.
const READY_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Config {
    /// With none, the example Fleets.
    pub sources: Vec<Source>,
    /// The first gateway's.
    pub port: Option<u16>,
    pub dir: Option<PathBuf>,
    pub verbose: bool,
    pub game: Game,
}

/// A region before it starts. Each has threads of its own, whose name says where a log line came from.
struct PendingRegion {
    name: Name,
    store: Store,
    threads: Handle,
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
    let (mut pending, mut runtimes) = (Vec::new(), Vec::<Runtime>::new());
    for name in Name::ALL {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name(name.as_str()).enable_all().build()?;
        let store = manifests.new_store(name, config.game.feature_gates)?;
        pending.push(PendingRegion { name, store, threads: runtime.handle().clone() });
        runtimes.push(runtime);
    }
    manifests.skipped.iter().for_each(|notice| event_log::line(None, notice));

    let directory = Directory::claim(directory::locate(config.dir.as_deref())?)?;
    let session = Session { config, manifests, directory, log };
    let outcome = single_threaded(session.run(&pending));
    // Before the directory goes, so that nothing writes to it afterwards.
    runtimes.into_iter().for_each(|runtime| runtime.shutdown_timeout(Duration::from_secs(1)));
    outcome
}

impl Session<'_> {
    async fn run(&self, pending: &[PendingRegion]) -> anyhow::Result<()> {
        let (mut signals, mut hang_up) = (Signals::listen()?, signal(SignalKind::hangup())?);
        let mut regions = Vec::new();
        let outcome = tokio::select! {
            outcome = self.start_and_serve(pending, &mut regions) => outcome,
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

    async fn start_and_serve(
        &self,
        pending: &[PendingRegion],
        regions: &mut Vec<Region>,
    ) -> anyhow::Result<()> {
        let control = Control::listen(self.directory.path())?;
        for (region, plan) in pending.iter().zip(self.plan(pending).await?) {
            let started = region.threads.spawn(Region::start(plan)).await?;
            regions.push(started.with_context(|| format!("cannot start region {}", region.name))?);
        }
        let links = Links::of(regions);
        let _matchmakers = self.add_controls(regions, &links)?;
        let execute = |command| links.execute(command);
        let failures = select_all(regions.iter().map(|region| Box::pin(region.context.supervisor.failed())));
        tokio::select! {
            Err(error) = self.announce(regions) => Err(error),
            error = control.serve(execute, |usage| event_log::line(None, usage)) => Err(anyhow!(error).context("cannot accept commands")),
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
            let clusters = regions.iter().map(|region| region.context.cluster.clone()).collect();
            let matchmaker =
                Matchmaker::new((region.name, region.inner_gateway), tls.clone(), &request, clusters)?;
            let traffic = Traffic::default();
            matchmakers.spawn(matchmaker.run(traffic.clone()));
            region.context.admin.add_controls(PageControls { links: links.clone(), traffic });
        }
        Ok(matchmakers)
    }

    /// Gives each region its port, its certificates and its routes to the others.
    async fn plan(&self, pending: &[PendingRegion]) -> anyhow::Result<Vec<RegionConfig>> {
        let listeners = ports::for_gateways(self.config.port).await?;
        let addresses = pending
            .iter()
            .zip(&listeners)
            .map(|(region, listener)| Ok((region.name, listener.local_addr()?)));
        let gateways = addresses.collect::<anyhow::Result<Vec<_>>>()?;

        let authority = Authority::new("usher dev", CERTIFICATE_LIFETIME)?;
        fs::write(self.directory.path().join(AUTHORITY), &authority.own().certificate)?;
        authority.client("matchmaker", CERTIFICATE_LIFETIME)?.write(self.directory.path(), "client")?;

        let plan = |(region, listener): (&PendingRegion, _)| {
            let directory = self.directory.of_region(region.name);
            authority.server(&["localhost", "127.0.0.1"], CERTIFICATE_LIFETIME)?.write(&directory, "tls")?;
            self.add_routes(region, &gateways, &authority)?;
            Ok(RegionConfig {
                name: region.name,
                store: region.store.clone(),
                listener,
                directory,
                shared_directory: self.directory.path().to_owned(),
                port_ranges: self.manifests.port_ranges(),
                game: self.config.game.clone(),
            })
        };
        pending.iter().zip(listeners).map(plan).collect()
    }

    /// A namespace that has policies of the user's own is left to them.
    fn add_routes(
        &self,
        region: &PendingRegion,
        gateways: &[(Name, SocketAddr)],
        authority: &Authority,
    ) -> anyhow::Result<()> {
        let client = authority.client(region.name.as_str(), CERTIFICATE_LIFETIME)?;
        let own = region.store.list(Kind::GameServerAllocationPolicy);
        for namespace in self.manifests.namespaces() {
            if own.iter().all(|policy| policy["metadata"]["namespace"] != namespace) {
                for object in
                    topology::routes(region.name, namespace, gateways, &client, &authority.own().certificate)
                {
                    region.store.create(object)?;
                }
            }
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
            regions: regions.iter().map(|region| (region.name, region.gateway, region.admin)).collect(),
            fleet: self.manifests.first_fleet(),
            is_example_game: self.config.game.is_example(),
        };
        regions.iter().for_each(|region| self.log.follow(region.name, &region.store));
        print(banner.render())?;
        for region in regions.iter().filter(|region| !region.has_all_servers()) {
            event_log::line(
                Some(region.name),
                "has servers that are not Ready yet; has the game called the SDK's Ready?",
            );
        }
        Ok(())
    }
}
