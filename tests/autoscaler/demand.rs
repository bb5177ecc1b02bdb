//! Fleets that grow for the requests that arrive, in two regions that are namespaces of one cluster.

use std::time::Duration;

use futures::future::try_join_all;
use rig::{
    Client, Code, Kind, Matches, Namespace, Pki, Request, Result, TcpProxy, Usher, Value, ensure, eventually,
    fixtures, json,
};
use tokio::time::Instant;

use crate::{NEVER, arena, autoscaler, await_event, await_status, buffer, replicas, running};

rig::on_real!(
    the_survivor_of_a_lost_region_grows_until_it_refuses_nothing,
    headroom_and_a_service_level_are_ready_before_the_loss,
    overflow_wakes_a_fleet_at_zero_which_then_returns_there,
    pending_pods_keep_their_demand_and_the_next_cluster_grows_too,
    demand_moves_on_from_a_fleet_whose_servers_crash,
    a_loop_on_a_refusal_grows_a_fleet_only_so_far,
    replays_of_a_key_are_no_demand,
);
rig::on_both!(
    refusals_grow_counter_and_list_policies_in_a_chain_by_what_a_selector_matches,
    a_malformed_annotation_is_reported_and_the_plain_policy_goes_on,
);

const START_UP: Duration = Duration::from_secs(2);
const MATCH: Duration = Duration::from_secs(3);
/// In matches a second.
const RATE: f64 = 3.0;

/// The front door is in `home`, and prefers `far`.
struct Regions {
    home: Namespace,
    far: Namespace,
    door: Usher,
    link: TcpProxy,
}

impl Regions {
    async fn start(home: Namespace) -> Result<Self> {
        let (far, gateway) = (home.plane().namespace().await?, running(&home).await?.usher.address());
        let link = TcpProxy::start(&[gateway])?;
        let to_far = fixtures::remote_policy("far", 1, 100, far.name(), &[link.address()]);
        let here = fixtures::local_policy("home", 2, 100, home.name());
        home.create_all(vec![fixtures::client_secret(Pki::shared()), to_far, here]).await?;
        Ok(Self { door: Usher::gateway(home.plane()).start().await?, home, far, link })
    }

    fn request(&self) -> Request {
        Request::routed(self.home.name(), "arena")
    }

    fn play(&self) -> Matches {
        Matches::start(
            self.door.grpc(),
            self.request(),
            |_| RATE,
            MATCH,
            vec![self.home.clone(), self.far.clone()],
        )
    }

    /// Sends so many requests that wait, and returns the clusters that served them.
    async fn wait_for(&self, count: usize) -> Result<Vec<String>> {
        let (client, request) = (self.door.grpc(), self.request().header("usher-wait", "80s"));
        let servers = try_join_all((0..count).map(|_| client.allocate(&request))).await?;
        Ok(servers.iter().filter_map(|server| server.cluster().map(str::to_owned)).collect())
    }

    async fn await_loss_of_far(&self, absorbed: &str) -> Result {
        eventually(&format!("the loss of far is absorbed: {absorbed}"), || async {
            let regions = self.door.admin("/status.json").await?.json()?["allocation"]["regions"].take();
            let is_far = |it: &&Value| it["namespace"] == self.home.name() && it["cluster"] == "far";
            let far = regions.as_array().into_iter().flatten().find(is_far).cloned().unwrap_or_default();
            ensure!(far["loss"]["absorbed"] == absorbed, "it is {far}");
            Ok(())
        })
        .await
    }
}

/// Starts a Fleet under an autoscaler, and waits until gateways have been told how far it can grow.
async fn scaled(ns: &Namespace, fleet: &Value, seconds: u32, policy: &Value, annotations: Value) -> Result {
    running(ns).await?;
    let annotated = json!({"metadata": {"annotations": annotations}});
    ns.create_all(vec![fleet.clone(), fixtures::merged(autoscaler(seconds, policy), &annotated)]).await?;
    await_growth(ns, json!({})).await
}

async fn await_growth(ns: &Namespace, expected: Value) -> Result {
    eventually("the Fleet says how it can grow", || async {
        let fleet = ns.get(Kind::FLEET, "arena").await?;
        let growth: Value =
            fleet["metadata"]["annotations"]["usher.dev/growth"].as_str().unwrap_or("").parse()?;
        ensure!(fixtures::merged(growth.clone(), &expected) == growth, "it says {growth}, not {expected}");
        Ok(())
    })
    .await
}

async fn await_size(ns: &Namespace, least: u64) -> Result<u64> {
    eventually(&format!("the Fleet has {least} replicas"), || async {
        let size = replicas(ns).await?.as_u64().unwrap_or(0);
        ensure!(size >= least, "it has {size}");
        Ok(size)
    })
    .await
}

fn slow_fleet() -> Value {
    fixtures::slow_fleet("arena", 0, START_UP)
}

fn at_zero() -> Value {
    json!({"usher.dev/scale-to-zero": "true"})
}

/// Waits until so many requests in a row, all sent after `since`, have been served.
async fn await_served(matches: &Matches, since: Instant, count: usize) -> Result {
    eventually(&format!("{count} requests in a row are served"), || async {
        let calls = matches.answered();
        let run = calls.iter().rev().take_while(|call| call.is_served && call.sent >= since).count();
        ensure!(run >= count, "{run} of the last of {} were", calls.len());
        Ok(())
    })
    .await
}

async fn the_survivor_of_a_lost_region_grows_until_it_refuses_nothing(ns: Namespace) -> Result {
    let regions = Regions::start(ns).await?;
    let Regions { home, far, .. } = &regions;
    scaled(far, &fixtures::fleet("arena", 0), NEVER, &buffer(30, 30), json!({})).await?;
    scaled(home, &slow_fleet(), NEVER, &buffer(1, 2000), json!({})).await?;
    tokio::try_join!(far.await_servers("Ready", 30), home.await_servers("Ready", 1))?;
    let matches = regions.play();
    await_served(&matches, Instant::now(), 15).await?;
    regions.await_loss_of_far("afterGrowing").await?;
    assert_eq!(replicas(home).await?, 1);
    assert_eq!(
        home.list(Kind::LEASE).await?.len() + far.list(Kind::LEASE).await?.len(),
        0,
        "nothing is announced"
    );

    regions.link.refuse().await;
    await_served(&matches, Instant::now(), 25).await?;
    await_event(home, "Normal SizedByDemand").await?;
    let (labels, metrics) = ([("namespace", home.name())], running(home).await?.usher.metrics().await?);
    let start_up = metrics.sum("usher_fleet_start_up_seconds", &labels);
    assert!(
        start_up >= START_UP.as_secs_f64() && metrics.sum("usher_fleet_demand_per_second", &labels) > 1.0
    );
    let needed = RATE * (MATCH.as_secs_f64() + start_up + 1.0);
    let size = await_size(home, 2).await?;
    assert!((size as f64) < 2.0 * needed + 10.0, "{size} for a load of {needed}");
    Ok(())
}

async fn headroom_and_a_service_level_are_ready_before_the_loss(ns: Namespace) -> Result {
    let regions = Regions::start(ns).await?;
    let Regions { home, far, .. } = &regions;
    let ready = json!({"usher.dev/service-level": "99.9%", "usher.dev/failover-headroom": "true"});
    scaled(far, &fixtures::fleet("arena", 0), NEVER, &buffer(30, 30), json!({})).await?;
    scaled(home, &slow_fleet(), NEVER, &buffer(1, 2000), ready).await?;
    tokio::try_join!(far.await_servers("Ready", 30), home.await_servers("Ready", 1))?;
    let matches = regions.play();
    eventually("the headroom is Ready", || async {
        ensure!(home.servers_in("Ready").await?.len() >= 15);
        Ok(())
    })
    .await?;
    regions.await_loss_of_far("atOnce").await?;
    await_event(home, "more if far is lost").await?;

    regions.link.refuse().await;
    await_served(&matches, Instant::now(), 12).await?;
    assert!(matches.answered().iter().all(|call| call.is_served));
    Ok(())
}

async fn overflow_wakes_a_fleet_at_zero_which_then_returns_there(ns: Namespace) -> Result {
    let regions = Regions::start(ns).await?;
    let Regions { home, far, .. } = &regions;
    scaled(far, &fixtures::fleet("arena", 0), NEVER, &buffer(1, 3), json!({})).await?;
    scaled(home, &slow_fleet(), 1, &buffer(1, 2000), at_zero()).await?;
    far.await_servers("Ready", 1).await?;
    assert_eq!(replicas(home).await?, 0);

    let mut served = regions.wait_for(7).await?;
    served.sort();
    assert_eq!(served, ["far", "far", "far", "home", "home", "home", "home"]);
    assert_eq!(replicas(far).await?, 3);

    for name in home.servers_in("Allocated").await? {
        home.patch(Kind::GAME_SERVER, &name, &json!({"status": {"state": "Shutdown"}})).await?;
    }
    home.await_field(Kind::FLEET, "arena", "/status/replicas", 0).await?;
    let (client, request) = (regions.door.grpc(), regions.request());
    let server =
        eventually("a refusal has woken it", || async { Ok(client.allocate(&request).await?) }).await?;
    assert_eq!(server.cluster(), Some("home"));
    Ok(())
}

async fn pending_pods_keep_their_demand_and_the_next_cluster_grows_too(ns: Namespace) -> Result {
    let regions = Regions::start(ns).await?;
    let Regions { home, far, .. } = &regions;
    let pod = json!({"spec": {"nodeSelector": {"example.com/pool": "new"}}});
    let stuck = fixtures::merged(slow_fleet(), &json!({"spec": {"template": {"spec": {"template": pod}}}}));
    scaled(far, &stuck, 1, &buffer(1, 2000), at_zero()).await?;
    scaled(home, &slow_fleet(), 1, &buffer(1, 2000), at_zero()).await?;

    let both_grow = async {
        await_growth(far, json!({"obstacle": "Pending"})).await?;
        await_size(home, 4).await?;
        replicas(far).await
    };
    let (served, size) = tokio::try_join!(regions.wait_for(3), both_grow)?;
    assert_eq!((served, size), (vec!["home".to_owned(); 3], json!(4)));
    await_event(far, "Warning GrowthBlocked demand goes to the next cluster, because its new Pods wait").await
}

async fn demand_moves_on_from_a_fleet_whose_servers_crash(ns: Namespace) -> Result {
    let regions = Regions::start(ns).await?;
    let Regions { home, far, .. } = &regions;
    let pod = json!({"spec": {"containers": [{"name": "game", "image": fixtures::CRASHING_IMAGE}]}});
    let crashing =
        fixtures::merged(slow_fleet(), &json!({"spec": {"template": {"spec": {"template": pod}}}}));
    scaled(far, &crashing, NEVER, &buffer(1, 2000), json!({})).await?;
    scaled(home, &fixtures::fleet("arena", 0), NEVER, &buffer(1, 2000), at_zero()).await?;

    assert_eq!(regions.wait_for(2).await?, ["home"; 2]);
    await_growth(far, json!({"obstacle": "Crashing"})).await
}

async fn replays_of_a_key_are_no_demand(ns: Namespace) -> Result {
    let level = json!({"usher.dev/service-level": "99.9%"});
    scaled(&ns, &fixtures::fleet("arena", 0), 1, &buffer(1, 2000), level).await?;
    ns.await_servers("Ready", 1).await?;
    let (usher, request) = (&running(&ns).await?.usher, Request::fleet(ns.name(), "arena").key("match-1"));
    let client = usher.grpc();
    for _ in 0..150 {
        client.allocate(&request).await?;
    }
    // A rate falls only slowly, so the first that is announced from now on would still show them.
    let announced = async || -> Result<Value> {
        let leases = ns.list(Kind::LEASE).await?;
        let arrivals =
            leases.first().and_then(|it| it["metadata"]["annotations"]["usher.dev/arrivals"].as_str());
        Ok(arrivals.unwrap_or("{}").parse::<Value>()?["arena"]["rate"].take())
    };
    let before = announced().await?;
    let rate = eventually("the arrivals are announced again", || async {
        let rate = announced().await?;
        ensure!(rate != before);
        Ok(rate)
    });
    let rate = rate.await?;
    assert!(rate.as_f64().is_some_and(|rate| rate < 0.1), "{rate}");
    Ok(())
}

/// Sends 100 requests that are refused, each with a new key.
async fn refuse_many(client: &Client, ns: &Namespace, label: &str) {
    let selectors = [json!({"matchLabels": {"agones.dev/fleet": "arena", label: "raid"}})];
    let request = Request::new(&json!({"namespace": ns.name(), "gameServerSelectors": selectors}));
    for _ in 0..100 {
        let key = format!("{:?}", Instant::now());
        assert_eq!(client.allocate(&request.key(&key)).await.unwrap_err().code, Code::ResourceExhausted);
    }
}

async fn a_loop_on_a_refusal_grows_a_fleet_only_so_far(ns: Namespace) -> Result {
    let (hopeless, opted_out) = (ns.plane().namespace().await?, ns.plane().namespace().await?);
    let off = json!({"usher.dev/follow-demand": "false"});
    for (ns, annotations) in [(&ns, json!({})), (&hopeless, json!({})), (&opted_out, off)] {
        scaled(ns, &fixtures::fleet("arena", 0), 1, &buffer(2, 2000), annotations).await?;
    }
    let client = running(&ns).await?.usher.grpc();
    // The others are asked first, so they would have grown by the time that this one has, and has settled.
    let rounds = std::cell::Cell::new(0);
    eventually("the Fleet has grown, and been asked some more", || async {
        refuse_many(&client, &hopeless, "mode").await;
        refuse_many(&client, &opted_out, "agones.dev/sdk-mode").await;
        refuse_many(&client, &ns, "agones.dev/sdk-mode").await;
        rounds.set(rounds.get() + usize::from(replicas(&ns).await? != 2));
        ensure!(rounds.get() >= 4);
        Ok(())
    })
    .await?;
    let size = await_size(&ns, 3).await?;
    assert!(size <= 9, "one buffer in each start-up time needs no more than 9, and it has {size}");
    assert_eq!([replicas(&hopeless).await?, replicas(&opted_out).await?], [2, 2]);
    Ok(())
}

async fn refusals_grow_counter_and_list_policies_in_a_chain_by_what_a_selector_matches(
    ns: Namespace,
) -> Result {
    let capacity = |key| json!({"key": key, "bufferSize": 2, "maxCapacity": 12});
    let schedule =
        json!({"type": "Schedule", "schedule": {"policy": {"type": "List", "list": capacity("seats")}}});
    let chain = json!({"type": "Chain", "chain": [fixtures::merged(schedule, &json!({"id": "always"}))]});
    let counter = json!({"type": "Counter", "counter": capacity("rooms")});
    let spec = json!({"counters": {"rooms": {"capacity": 2}}, "lists": {"seats": {"capacity": 2}}});
    let template = json!({"spec": {"template": {"metadata": {"labels": {"mode": "duel"}}, "spec": spec}}});
    let fleet = fixtures::merged(fixtures::fleet("arena", 0), &template);
    let client = running(&ns).await?.usher.grpc();

    for (ns, policy) in [(ns.clone(), counter), (ns.plane().namespace().await?, chain)] {
        scaled(&ns, &fleet, NEVER, &policy, json!({})).await?;
        let free = |state| {
            let room = json!({"rooms": {"minAvailable": 1}});
            json!({"matchLabels": {"mode": "duel"}, "gameServerState": state, "counters": room})
        };
        for seat in 0..12 {
            let request = Request::new(&json!({
                "namespace": ns.name(),
                "gameServerSelectors": [free("ALLOCATED"), free("READY")],
                "counters": {"rooms": {"action": "Increment", "amount": 1}},
                "lists": {"seats": {"addValues": [seat.to_string()]}},
            }));
            eventually(&format!("{seat} has a seat"), || async { Ok(client.allocate(&request).await?) })
                .await?;
        }
        await_growth(&ns, json!({"maxReplicas": 6, "isMeasuring": true})).await?;
        assert_eq!(replicas(&ns).await?, 6, "the maximum wins");
    }
    Ok(())
}

async fn a_malformed_annotation_is_reported_and_the_plain_policy_goes_on(ns: Namespace) -> Result {
    arena(&ns, 0, json!({})).await?;
    let annotated = json!({"metadata": {"annotations": {"usher.dev/service-level": "0.999"}}});
    ns.create(&fixtures::merged(autoscaler(NEVER, &buffer(2, 9)), &annotated)).await?;
    await_event(&ns, "Warning InvalidAnnotation usher.dev/service-level is ignored: must be a percentage")
        .await?;
    await_status(&ns, json!({"ableToScale": true, "desiredReplicas": 2})).await?;
    await_growth(&ns, json!({"maxReplicas": 9, "isMeasuring": false})).await?;

    ns.delete(Kind::AUTOSCALER, "auto").await?;
    ns.await_field(Kind::FLEET, "arena", "/metadata/annotations/usher.dev~1growth", Value::Null)
        .await
        .map(drop)
}
