//! One replica of three fails, or a proxy denies a call.

use std::time::Duration;

use rig::{Balancer, Calls, Fault, HttpProxy, Namespace, Result, Signal, TcpProxy, ensure, eventually, have};

use crate::world::{FrontDoor, Region};

rig::on_real!(
    behind_haproxy_replicas_share_the_load_and_take_over_from_each_other,
    behind_nginx_a_frozen_replica_does_not_take_its_region_out,
    a_quiet_caller_stays_in_a_far_region_whose_replica_fails,
    a_denied_health_check_is_a_sign_of_life,
    a_few_failed_calls_do_not_take_a_region_out,
);

const NEVER: Duration = Duration::from_secs(600);

async fn behind_haproxy_replicas_share_the_load_and_take_over_from_each_other(ns: Namespace) -> Result {
    if !have(&["haproxy"]) {
        return Ok(());
    }
    let eu = Region::start(&ns, 3, 240).await?;
    let haproxy = Balancer::haproxy(&eu.addresses(), NEVER).await?;
    let door = FrontDoor::start(&ns, &eu, haproxy.address()).await?;

    let stayed = door.load(90).await?;
    let served = eu.served().await?;
    assert!(served.iter().all(|share| (1..=stayed * 7 / 10).contains(share)), "{served:?} of {stayed}");

    for (replica, signal) in eu.replicas.iter().zip([Signal::SIGKILL, Signal::SIGSTOP]) {
        let fail = async {
            door.call(&door.request).await?;
            replica.signal(signal)
        };
        let (stayed, ()) = tokio::try_join!(door.load(40), fail)?;
        assert_eq!(stayed, 40, "calls left the region after {signal}");
    }
    eu.replicas[1].signal(Signal::SIGCONT)?;
    door.books_balance(&[&eu.ns]).await
}

async fn behind_nginx_a_frozen_replica_does_not_take_its_region_out(ns: Namespace) -> Result {
    if !have(&["nginx"]) {
        return Ok(());
    }
    let eu = Region::start(&ns, 3, 150).await?;
    let nginx = Balancer::nginx(&eu.addresses(), &[]).await?;
    let door = FrontDoor::start(&ns, &eu, nginx.address()).await?;
    door.load(12).await?;

    eu.replicas[0].signal(Signal::SIGSTOP)?;
    let stayed = door.load(60).await?;

    assert!(stayed >= 45, "only {stayed} of 60 stayed");
    eu.replicas[0].signal(Signal::SIGCONT)?;
    door.books_balance(&[&eu.ns]).await
}

/// Calls that do not overlap use one connection, so another replica takes a dial.
async fn a_quiet_caller_stays_in_a_far_region_whose_replica_fails(ns: Namespace) -> Result {
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        let (home, eu) = (ns.elsewhere().await?, Region::start(&ns, 2, 10).await?);
        let [failing, other] = [0, 1].map(|index| eu.replicas[index].address());
        let balancer = TcpProxy::start(&[failing])?;
        balancer.delay(Duration::from_millis(150));
        let door = FrontDoor::start(&home, &eu, balancer.address()).await?;

        eu.replicas[0].signal(signal)?;
        // This balancer has yet to notice the dead one, and passes it two connections of three.
        balancer.set_backends(&if signal == Signal::SIGKILL {
            vec![failing, failing, other]
        } else {
            vec![other]
        });
        assert!(door.call(&door.request).await?, "the call left the region after {signal}");
    }
    Ok(())
}

async fn a_denied_health_check_is_a_sign_of_life(ns: Namespace) -> Result {
    if !have(&["nginx"]) {
        return Ok(());
    }
    let eu = Region::start(&ns, 1, 10).await?;
    let calls = HttpProxy::gateway(eu.replicas[0].address()).await?;
    let nginx = Balancer::nginx(&[calls.address()], &["/grpc.health"]).await?;
    let door = FrontDoor::start(&ns, &eu, nginx.address()).await?;

    // Long enough for many checks.
    calls.inject(Calls::Path("/Allocate"), Fault::Delay(Duration::from_secs(2)));
    assert!(door.call(&door.request).await?, "a slow call was abandoned");

    // It is known to be usher, so what it allocates for no one is taken back.
    calls.heal();
    calls.inject(Calls::Path("/Allocate"), Fault::ReplaceSuccess(502));
    assert!(!door.call(&door.request).await?);
    eu.ns.await_servers("Shutdown", 1).await?;
    assert_eq!(calls.count("POST Check"), 0);
    door.books_balance(&[&eu.ns]).await
}

async fn a_few_failed_calls_do_not_take_a_region_out(ns: Namespace) -> Result {
    let eu = Region::start(&ns, 1, 20).await?;
    let calls = HttpProxy::gateway(eu.replicas[0].address()).await?;
    let door = FrontDoor::start(&ns, &eu, calls.address()).await?;

    for _ in 0..3 {
        calls.inject(Calls::Path("/Allocate"), Fault::Status(502));
        assert!(!door.call(&door.request).await?);
        calls.heal();
        assert!(door.call(&door.request).await?, "one failure sent the next call away");
    }

    calls.inject(Calls::Path("/Allocate"), Fault::Status(502));
    eventually("a streak of failures opens the breaker", || async {
        let before = calls.count("POST Allocate");
        door.call(&door.request).await?;
        ensure!(calls.count("POST Allocate") == before, "it is still tried");
        Ok(())
    })
    .await
}
