//! Faults of a gateway's own API server. It stays ready, serves from another region, and recovers unaided.

use std::time::Duration;

use rig::{
    Calls, Code, ControlPlane, Fault, HttpProxy, Kind, Namespace, Request, Result, Usher, ensure, eventually,
    fixtures,
};

use crate::world::{ARENA, Matchmaker, Region, front_door_with, stock};

rig::on_real!(
    an_outage_and_restart_are_ridden_out,
    throttled_writes_go_elsewhere,
    writes_that_time_out_go_elsewhere,
    a_write_whose_reply_is_lost_leaves_no_stray,
    a_stalled_watch_is_noticed_and_replaced,
    an_expired_watch_catches_up_on_what_it_missed,
    a_call_with_nowhere_else_to_go_rides_out_a_brief_stall_but_not_a_long_one,
    a_keyed_call_outlasts_a_slow_list,
    a_keyed_call_waits_for_a_watch_that_is_behind_but_moving,
    keyed_calls_that_can_go_elsewhere_do_not_wait_for_it,
);

/// A gateway that prefers its own cluster, `home`, to the region `us`.
struct Home {
    ns: Namespace,
    us: Region,
    api: HttpProxy,
    gateway: Usher,
    matchmaker: Matchmaker,
}

impl Home {
    /// `ns` is where the gateway lives, and `shared` any namespace of the shared control plane.
    async fn start(ns: &Namespace, shared: &Namespace, through_proxy: bool) -> Result<Self> {
        let (us, ()) = tokio::try_join!(Region::start(shared, "us", 10), stock(ns, "home", 10))?;
        let api = HttpProxy::api_server(ns.plane(), "gateway").await?;
        let kubeconfig = if through_proxy { api.kubeconfig() } else { ns.plane().kubeconfig_of("gateway") };
        let launch = Usher::gateway(ns.plane()).flag("--kubeconfig", kubeconfig);
        let policies = vec![fixtures::local_policy("home", 1, 100, ns.name()), us.policy(2)];
        let (gateway, matchmaker) = front_door_with(launch, ns, policies).await?;
        matchmaker.until_served_by("home").await?;
        Ok(Self { ns: ns.clone(), us, api, gateway, matchmaker })
    }

    async fn behind_proxy(ns: &Namespace) -> Result<Self> {
        Self::start(ns, ns, true).await
    }

    /// Its watch is `backlog` events behind. It has a cluster of its own, or other tests' events would queue too.
    async fn lagging(shared: &Namespace, backlog: usize) -> Result<Self> {
        let plane = ControlPlane::start(shared.plane().store(), shared.plane().usher()).await?;
        let home = Self::start(&plane.namespace().await?, shared, true).await?;
        home.api.inject(Calls::Watches, Fault::Drip(Duration::from_millis(250)));
        home.ns.create_all(fixtures::fleet_servers("backlog", backlog)).await?;
        Ok(home)
    }

    async fn serves_from_elsewhere(&self) -> Result {
        for _ in 0..3 {
            self.matchmaker.expect_from("us").await?;
        }
        assert!(self.gateway.admin("/ready").await?.status.is_success(), "it must stay ready to fail over");
        Ok(())
    }

    async fn recovers(&self) -> Result {
        self.api.heal();
        self.matchmaker.until_served_by("home").await?;
        self.matchmaker.books_balance(&[&self.ns, &self.us.ns]).await
    }

    /// Creates a server of a new fleet.
    async fn add_newcomer(&self) -> Result {
        let mut server = fixtures::fleet_server("newcomer", 0);
        server["metadata"]["name"] = format!("home-{ARENA}-newcomer").into();
        self.ns.create(&server).await.map(drop)
    }

    async fn allocates_the_newcomer(&self) -> Result {
        let request = Request::fleet(self.ns.name(), "newcomer");
        eventually("the gateway sees the new server", || async { Ok(self.matchmaker.ask(&request).await?) })
            .await
            .map(drop)
    }
}

async fn an_outage_and_restart_are_ridden_out(shared: Namespace) -> Result {
    let plane = ControlPlane::start(shared.plane().store(), shared.plane().usher()).await?;
    let home = Home::start(&plane.namespace().await?, &shared, false).await?;

    plane.stop_api_server()?;
    home.serves_from_elsewhere().await?;
    for fleet in [ARENA, "no-such-fleet"] {
        let refusal =
            home.matchmaker.ask(&Request::fleet(home.ns.name(), fleet)).await.expect_err("it cannot write");
        assert_eq!(refusal.code, Code::Unavailable, "a broken cluster is not a full one: {refusal}");
    }

    plane.restart_api_server().await?;
    home.add_newcomer().await?;
    home.allocates_the_newcomer().await?;
    home.recovers().await
}

async fn throttled_writes_go_elsewhere(ns: Namespace) -> Result {
    let home = Home::behind_proxy(&ns).await?;
    let (start, before) = (std::time::Instant::now(), home.api.count("PATCH gameservers"));

    home.api.inject(Calls::Writes, Fault::Status(429));
    home.serves_from_elsewhere().await?;

    // Every refusal says "Retry-After: 1". A slower machine only raises the allowance.
    let (writes, seconds) =
        (home.api.count("PATCH gameservers") - before, start.elapsed().as_secs() as usize);
    assert!(writes <= 3 + seconds, "{writes} writes in {seconds} s to an API server that asked for a pause");
    home.recovers().await
}

async fn writes_that_time_out_go_elsewhere(ns: Namespace) -> Result {
    let home = Home::behind_proxy(&ns).await?;
    home.api.inject(Calls::Writes, Fault::Hang);
    home.serves_from_elsewhere().await?;
    home.recovers().await
}

async fn a_write_whose_reply_is_lost_leaves_no_stray(ns: Namespace) -> Result {
    let home = Home::behind_proxy(&ns).await?;
    home.api.inject(Calls::Watches, Fault::Hang);
    home.api.inject(Calls::Writes, Fault::LoseReply);

    // The write is stored. The gateway may find that out and answer with it, or go elsewhere and take it back.
    home.matchmaker.ask(&home.matchmaker.server()).await?;

    assert!(ns.servers_in("Ready").await?.len() < 10, "the write should have reached the API server");
    home.recovers().await
}

async fn a_stalled_watch_is_noticed_and_replaced(ns: Namespace) -> Result {
    let home = Home::behind_proxy(&ns).await?;
    let watches = home.api.count("WATCH gameservers");
    home.api.inject(Calls::Watches, Fault::Hang);
    home.add_newcomer().await?;

    // Writes still work, so calls are served here until their echoes are missed.
    home.matchmaker.until_served_by("us").await?;
    eventually("the watch is opened again", || async {
        ensure!(home.api.count("WATCH gameservers") > watches, "not yet");
        Ok(())
    })
    .await?;

    home.api.heal();
    home.allocates_the_newcomer().await?;
    home.recovers().await
}

async fn an_expired_watch_catches_up_on_what_it_missed(ns: Namespace) -> Result {
    let home = Home::behind_proxy(&ns).await?;
    home.api.inject(Calls::Watches, Fault::Hang);
    for name in ns.servers_in("Ready").await? {
        ns.delete(Kind::GAME_SERVER, &name).await?;
    }
    home.add_newcomer().await?;

    home.api.expire_watches();
    home.api.heal();

    home.allocates_the_newcomer().await?;
    let writes = home.api.count("PATCH gameservers");
    home.matchmaker.expect_from("us").await?;
    assert_eq!(home.api.count("PATCH gameservers"), writes, "it tried a server that was deleted in the gap");
    home.recovers().await
}

async fn a_call_with_nowhere_else_to_go_rides_out_a_brief_stall_but_not_a_long_one(ns: Namespace) -> Result {
    let home = Home::behind_proxy(&ns).await?;
    let here = Request::fleet(ns.name(), ARENA);

    home.api.inject(Calls::Writes, Fault::Hang);
    let heal_once_noticed =
        async { home.gateway.logged("refusing to allocate here").await.map(|_| home.api.heal()) };
    let (answer, healed) = tokio::join!(home.matchmaker.ask(&here), heal_once_noticed);
    healed?;
    answer?;

    home.api.inject(Calls::Writes, Fault::Hang);
    home.matchmaker.ask(&here).await.expect_err("no write is answered");
    // Had this one waited too, it would have been served.
    let heal_late = async {
        tokio::time::sleep(Duration::from_secs(5)).await;
        home.api.heal();
        std::future::pending().await
    };
    let answer = tokio::select! { answer = home.matchmaker.ask(&here) => answer, never = heal_late => never };
    assert_eq!(answer.expect_err("the cluster is taken to be down").code, Code::Unavailable);
    home.recovers().await
}

async fn a_keyed_call_outlasts_a_slow_list(ns: Namespace) -> Result {
    let home = Home::behind_proxy(&ns).await?;
    // Longer than a keyed call waits for the watch to show its write.
    home.api.inject(Calls::Path("/v1/gameservers"), Fault::Delay(Duration::from_secs(6)));
    home.api.inject(Calls::Watches, Fault::Delay(Duration::ZERO));
    home.api.expire_watches();
    home.gateway.logged("listing again").await?;

    home.matchmaker.ask(&Request::fleet(ns.name(), ARENA).key("during-the-list")).await?;

    home.recovers().await
}

async fn a_keyed_call_waits_for_a_watch_that_is_behind_but_moving(shared: Namespace) -> Result {
    let home = Home::lagging(&shared, 32).await?;

    home.matchmaker.ask(&Request::fleet(home.ns.name(), ARENA).key("behind")).await?;

    home.recovers().await
}

async fn keyed_calls_that_can_go_elsewhere_do_not_wait_for_it(shared: Namespace) -> Result {
    let home = Home::lagging(&shared, 200).await?;

    // The first call finds out. A pause of the machine can give a later one another reason.
    for call in 0..5 {
        let request = Request::routed(home.ns.name(), ARENA).key(&format!("behind-{call}"));
        assert_eq!(home.matchmaker.ask(&request).await?.cluster(), Some("us"));
    }

    let status = home.gateway.admin("/status.json").await?.text();
    assert!(status.contains("too far behind"), "{status}");
    home.recovers().await
}
