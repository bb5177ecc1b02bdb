//! One run of `usher dev`, from its manifests to the last process gone.

use std::{fs, net::SocketAddr, time::Duration};

use anyhow::{Context, anyhow};
use futures::future::{join_all, select_all};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    Args,
    banner::{Banner, example_request},
    control::Control,
    directory::{self, AUTHORITY, CLIENT_CERTIFICATE, CLIENT_KEY, Directory},
    feed::{self, Feed},
    manifests::Manifests,
    panel::{Panel, Switchboard},
    ports,
    region::{Plan, Region},
    topology::{self, Name},
    traffic::{Matchmaker, Traffic},
};
use crate::{
    cli::{
        output::print,
        runtime::{Signals, single_threaded},
    },
    embedded::{Kind, Store},
    tls::{Authority, client_config},
};

const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(90 * 86_400);
/// A game may be slow to start, or never start; the banner does not wait for it longer than this.
const STOCKING_LIMIT: Duration = Duration::from_secs(20);

/// A region before it starts. Each has threads of its own, whose name says where a log line came from.
struct Site {
    name: Name,
    store: Store,
    threads: Handle,
}

struct Session<'a> {
    args: &'a Args,
    manifests: Manifests,
    directory: Directory,
    feed: Feed,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let feed = Feed::install(args.verbose);
    let manifests = Manifests::read(&args.file)?;
    let (mut sites, mut runtimes) = (Vec::new(), Vec::<Runtime>::new());
    for name in Name::ALL {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name(name.as_str()).enable_all().build()?;
        let store = manifests.stock(name, args.game.feature_gates)?;
        sites.push(Site { name, store, threads: runtime.handle().clone() });
        runtimes.push(runtime);
    }
    manifests.skipped.iter().for_each(|notice| feed::say(None, notice));

    let directory = Directory::claim(directory::locate(args.dir.as_deref())?)?;
    let session = Session { args, manifests, directory, feed };
    let outcome = single_threaded(session.run(&sites));
    // Before the directory goes, so that nothing writes to it afterwards.
    runtimes.into_iter().for_each(|runtime| runtime.shutdown_timeout(Duration::from_secs(1)));
    outcome
}

impl Session<'_> {
    async fn run(&self, sites: &[Site]) -> anyhow::Result<()> {
        let (mut signals, mut hang_up) = (Signals::listen()?, signal(SignalKind::hangup())?);
        let mut regions = Vec::new();
        let outcome = tokio::select! {
            outcome = self.start_and_serve(sites, &mut regions) => outcome,
            () = signals.next() => Ok(()),
            _ = hang_up.recv() => Ok(()),
        };
        self.feed.mute();
        tokio::select! {
            _ = join_all(regions.into_iter().map(Region::stop)) => {}
            // Dropping the regions' tasks kills their games.
            () = signals.next() => {}
        }
        outcome
    }

    async fn start_and_serve(&self, sites: &[Site], regions: &mut Vec<Region>) -> anyhow::Result<()> {
        let control = Control::listen(self.directory.path())?;
        for (site, plan) in sites.iter().zip(self.plan(sites).await?) {
            let started = site.threads.spawn(Region::start(plan)).await?;
            regions.push(started.with_context(|| format!("cannot start region {}", site.name))?);
        }
        let switchboard = Switchboard::of(regions);
        let _matchmakers = self.add_controls(regions, &switchboard)?;
        let obey = |order| switchboard.obey(order);
        let failures = select_all(regions.iter().map(|region| Box::pin(region.context.failed())));
        tokio::select! {
            Err(error) = self.announce(regions) => Err(error),
            error = control.serve(obey, |usage| feed::say(None, usage)) => Err(anyhow!(error).context("cannot take orders")),
            (error, ..) = failures => Err(error),
        }
    }

    /// Gives each status page its buttons, and a matchmaker to send its traffic until the result is dropped.
    fn add_controls(&self, regions: &[Region], switchboard: &Switchboard) -> anyhow::Result<JoinSet<()>> {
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
            region.context.admin.add_controls(Panel { switchboard: switchboard.clone(), traffic });
        }
        Ok(matchmakers)
    }

    /// Gives each region its port, its certificates and its routes to the others.
    async fn plan(&self, sites: &[Site]) -> anyhow::Result<Vec<Plan>> {
        let entrances = ports::for_gateways(self.args.port).await?;
        let addresses =
            sites.iter().zip(&entrances).map(|(site, entrance)| Ok((site.name, entrance.local_addr()?)));
        let gateways = addresses.collect::<anyhow::Result<Vec<_>>>()?;

        let authority = Authority::new("usher dev", CERTIFICATE_LIFETIME)?;
        fs::write(self.directory.path().join(AUTHORITY), &authority.own().certificate)?;
        authority.client("matchmaker", CERTIFICATE_LIFETIME)?.write(self.directory.path(), "client")?;

        let plan = |(site, entrance): (&Site, _)| {
            let directory = self.directory.of_region(site.name);
            authority.server(&["localhost", "127.0.0.1"], CERTIFICATE_LIFETIME)?.write(&directory, "tls")?;
            self.add_routes(site, &gateways, &authority)?;
            Ok(Plan {
                name: site.name,
                store: site.store.clone(),
                entrance,
                directory,
                shared_directory: self.directory.path().to_owned(),
                port_ranges: self.manifests.port_ranges(),
                game: self.args.game.clone(),
            })
        };
        sites.iter().zip(entrances).map(plan).collect()
    }

    /// A namespace that has policies of the user's own is left to them.
    fn add_routes(
        &self,
        site: &Site,
        gateways: &[(Name, SocketAddr)],
        authority: &Authority,
    ) -> anyhow::Result<()> {
        let client = authority.client(site.name.as_str(), CERTIFICATE_LIFETIME)?;
        let own = site.store.list(Kind::GameServerAllocationPolicy);
        for namespace in self.manifests.namespaces() {
            if own.iter().all(|policy| policy["metadata"]["namespace"] != namespace) {
                for object in
                    topology::routes(site.name, namespace, gateways, &client, &authority.own().certificate)
                {
                    site.store.create(object)?;
                }
            }
        }
        Ok(())
    }

    /// Prints the banner once its commands will work, and from then on what happens to each server.
    async fn announce(&self, regions: &[Region]) -> anyhow::Result<()> {
        let limit = Instant::now() + STOCKING_LIMIT;
        let is_up = |region: &Region| region.context.admin.is_ready() && region.is_stocked();
        while !regions.iter().all(is_up) && Instant::now() < limit {
            sleep(Duration::from_millis(25)).await;
        }
        let banner = Banner {
            directory: self.directory.path(),
            is_chosen_directory: self.args.dir.is_some(),
            regions: regions.iter().map(|region| (region.name, region.gateway, region.admin)).collect(),
            fleet: self.manifests.first_fleet(),
            is_example_game: self.args.game.is_example(),
        };
        regions.iter().for_each(|region| self.feed.follow(region.name, &region.store));
        print(banner.render())?;
        for region in regions.iter().filter(|region| !region.is_stocked()) {
            feed::say(
                Some(region.name),
                "has servers that are not Ready yet; has the game called the SDK's Ready?",
            );
        }
        Ok(())
    }
}
