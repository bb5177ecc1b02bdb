//! Lost replies, repeated keys, and gateways that stop or die.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use futures::future::try_join_all;
use rig::{
    Calls, Client, Fault, Kind, Namespace, Protocol, Request, Result, TcpProxy, Usher, ensure, eventually,
};

use crate::world::{
    ARENA, Matchmaker, Region, await_arenas, await_metric, front_door, policy, served_by, stock,
};

rig::on_real!(
    a_server_whose_reply_was_lost_is_reclaimed_and_its_key_is_free_again,
    a_lost_room_is_freed_and_the_shared_server_plays_on,
    one_key_at_three_replicas_takes_one_server,
    a_forward_that_arrives_twice_does_not_give_up_the_server_of_its_first_copy,
    a_marked_retry_at_another_front_door_gets_the_same_server,
    a_marked_retry_asks_a_standby_that_failed_long_ago,
    a_key_outlives_the_gateway_that_took_it,
    replicas_restart_under_load_with_no_failed_call,
);

/// Lets allocations in but no reply out, and nothing else in.
fn lose_replies(region: &Region) {
    region.calls.inject(Calls::All, Fault::Hang);
    region.calls.inject(Calls::Path("/Allocate"), Fault::LoseReply);
}

async fn a_server_whose_reply_was_lost_is_reclaimed_and_its_key_is_free_again(ns: Namespace) -> Result {
    let (eu, us) = Region::pair(&ns).await?;
    let (door, matchmaker) = front_door(&ns, vec![eu.policy(1), us.policy(2)]).await?;
    matchmaker.until_served_by("eu").await?;

    // Until the region has written, probes get through, so that the front door keeps waiting.
    eu.calls.inject(Calls::Path("/Revoke"), Fault::Hang);
    eu.calls.inject(Calls::Path("/Allocate"), Fault::LoseReply);
    let request = matchmaker.server().key("match-1");
    let go_silent = async {
        let stray = await_arenas(&eu.ns, 1).await;
        lose_replies(&eu);
        stray
    };
    let (server, stray) = tokio::join!(matchmaker.ask(&request), go_silent);
    let (server, stray) = (server?, stray?.remove(0));
    assert!(served_by(&server, "us"), "{}", server.name);

    eu.calls.heal();
    eu.ns.await_field(Kind::GAME_SERVER, &stray, "/status/state", "Shutdown").await?;
    await_metric(&door, "usher_revocations_total", &[("cluster", "eu"), ("outcome", "done")], 1.0).await?;

    let again =
        matchmaker.ask_at(&eu.gateway.grpc(), &Request::fleet(eu.ns.name(), ARENA).key("match-1")).await?;
    assert_ne!(again.name, stray);
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}

async fn a_lost_room_is_freed_and_the_shared_server_plays_on(ns: Namespace) -> Result {
    let (eu, us) = Region::pair(&ns).await?;
    let (door, matchmaker) = front_door(&ns, vec![eu.policy(1), us.policy(2)]).await?;
    matchmaker.until_served_by("eu").await?;

    eu.link.drop_replies();
    assert!(served_by(&matchmaker.ask(&matchmaker.room()).await?, "us"));

    eu.link.heal()?;
    await_metric(&door, "usher_revocations_total", &[("cluster", "eu"), ("outcome", "done")], 1.0).await?;
    matchmaker.books_balance(&[&eu.ns, &us.ns]).await
}

async fn a_forward_that_arrives_twice_does_not_give_up_the_server_of_its_first_copy(ns: Namespace) -> Result {
    stock(&ns, "eu", 3).await?;
    let gateway = Usher::gateway(ns.plane()).start().await?;
    let forward = Request::fleet(ns.name(), ARENA).key("match-1").header("usher-attempt", &"a".repeat(32));
    let given = gateway.grpc().allocate(&forward).await?;

    // No game runs, so this copy would see no acknowledgement.
    gateway.grpc().allocate(&forward.header("usher-acknowledge", "100ms")).await.unwrap_err();

    assert_eq!(ns.get(Kind::GAME_SERVER, &given.name).await?["status"]["state"], "Allocated");
    assert_eq!(ns.servers_in("Ready").await?.len(), 2);
    Ok(())
}

async fn one_key_at_three_replicas_takes_one_server(ns: Namespace) -> Result {
    const KEYS: usize = 15;
    stock(&ns, "home", KEYS * 4).await?;
    let launch = Usher::gateway(ns.plane());
    let replicas = try_join_all((0..3).map(|_| launch.start())).await?;
    let clients: Vec<_> = replicas.iter().map(Usher::grpc).collect();
    let matchmaker = Matchmaker::new(replicas[0].grpc(), &ns);

    let mut servers = BTreeSet::new();
    for key in 0..KEYS {
        let request = Request::fleet(ns.name(), ARENA).key(&format!("match-{key}"));
        let answers = try_join_all(clients.iter().map(|client| matchmaker.ask_at(client, &request))).await?;
        let names: BTreeSet<_> = answers.into_iter().map(|server| server.name).collect();
        assert_eq!(names.len(), 1, "one key was given {names:?}");
        servers.extend(names);
    }

    assert_eq!(servers.len(), KEYS, "two keys share a server");
    matchmaker.books_balance(&[&ns]).await
}

async fn a_marked_retry_at_another_front_door_gets_the_same_server(ns: Namespace) -> Result {
    let (eu, us) = Region::pair(&ns).await?;
    let (doomed, first) = front_door(&ns, vec![eu.policy(1), us.policy(2)]).await?;
    let (_other, second) =
        front_door(&ns.plane().namespace().await?, vec![us.policy(1), eu.policy(2)]).await?;
    second.until_served_by("us").await?;

    eu.calls.inject(Calls::Path("/Allocate"), Fault::LoseReply);
    // Should the front door give up just before it dies, its revocation must not free the server.
    eu.calls.inject(Calls::Path("/Revoke"), Fault::Hang);
    us.calls.inject(Calls::Path("/Allocate"), Fault::Hang);
    let request = first.server().key("match-1");
    let kill = async { await_arenas(&eu.ns, 1).await.inspect(|_| doomed.kill()) };
    let (lost, taken) = tokio::join!(first.ask(&request), kill);
    assert!(lost.is_err(), "the front door answered before it died");
    eu.calls.heal();
    us.calls.heal();

    let retried = second.ask(&second.server().key("match-1").retry()).await?;

    assert_eq!([retried.name], taken?.as_slice());
    second.books_balance(&[&eu.ns, &us.ns]).await
}

async fn a_marked_retry_asks_a_standby_that_failed_long_ago(ns: Namespace) -> Result {
    let (eu, us) = Region::pair(&ns).await?;
    let (door, first) = front_door(&ns, vec![eu.policy(1), us.policy(2)]).await?;
    let (_other, second) = front_door(&ns.plane().namespace().await?, vec![us.policy(1)]).await?;
    // A request that `eu` cannot serve meets the outage of `us`, which then gets no trial while `eu` serves.
    us.link.refuse().await;
    assert!(first.ask(&Request::routed(ns.name(), "no-such-fleet")).await.is_err());
    us.link.heal()?;
    await_metric(&door, "usher_cluster_healthy", &[("endpoint", &us.link.address().to_string())], 1.0)
        .await?;
    second.until_served_by("us").await?;

    let given = second.ask(&second.server().key("match-1")).await?;
    let retried = first.ask(&first.server().key("match-1").retry()).await?;

    assert_eq!(retried.name, given.name);
    Ok(())
}

async fn a_key_outlives_the_gateway_that_took_it(ns: Namespace) -> Result {
    stock(&ns, "home", 3).await?;
    let request = Request::fleet(ns.name(), ARENA).key("match-1");
    let gateway = Usher::gateway(ns.plane()).start().await?;
    let matchmaker = Matchmaker::new(gateway.grpc(), &ns);
    let first = matchmaker.ask(&request).await?;

    gateway.kill();
    let successor = Usher::gateway(ns.plane()).start().await?;

    assert_eq!(matchmaker.ask_at(&successor.rest(), &request).await?.name, first.name);
    matchmaker.books_balance(&[&ns]).await
}

/// A rollout of both a front door and the only region behind it. Each successor takes its place behind the
/// load balancer, and then the old replica gets SIGTERM while it holds every caller's connection.
async fn replicas_restart_under_load_with_no_failed_call(ns: Namespace) -> Result {
    let region = ns.elsewhere().await?;
    stock(&region, "eu", 0).await?;
    let remote = Usher::gateway(region.plane()).start().await?;
    let region_balancer = TcpProxy::start(&[remote.address()])?;
    let (door, _) = front_door(&ns, vec![policy("eu", 1, region.name(), region_balancer.address())]).await?;
    let door_balancer = TcpProxy::start(&[door.address()])?;
    let mut replicas = [remote, door];
    let matchmaker = Matchmaker::new(Client::local(Protocol::Grpc, door_balancer.address()), &ns);
    let rest = Client::local(Protocol::Rest, door_balancer.address());

    let (served, done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let call = async |index: usize| {
        while !done.load(Relaxed) {
            let request = matchmaker.room();
            let answer = if index.is_multiple_of(2) {
                matchmaker.ask(&request).await
            } else {
                matchmaker.ask_at(&rest, &request).await
            };
            answer?;
            served.fetch_add(1, Relaxed);
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        rig::Result::<()>::Ok(())
    };
    let more_are_served = async || {
        let enough = served.load(Relaxed) + 12;
        eventually("calls are served", || async {
            ensure!(served.load(Relaxed) >= enough, "too few");
            Ok(())
        })
        .await
    };
    let rollout = async {
        for (index, (plane, balancer)) in
            [(region.plane(), &region_balancer), (ns.plane(), &door_balancer)].into_iter().enumerate()
        {
            more_are_served().await?;
            let old = std::mem::replace(&mut replicas[index], Usher::gateway(plane).start().await?);
            balancer.set_backends(&[replicas[index].address()]);
            ensure!(old.terminate().await?.success(), "the old replica did not exit cleanly");
        }
        more_are_served().await?;
        done.store(true, Relaxed);
        Ok(())
    };
    tokio::try_join!(try_join_all((0..6).map(call)), rollout)?;

    matchmaker.books_balance(&[&region]).await
}
