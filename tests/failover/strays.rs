//! Every suspected stray gets its Event, however many there are and however the gateway stops.

use std::{collections::BTreeSet, process::Command, time::Duration};

use futures::future::join_all;
use rig::{
    Calls, Fault, HttpProxy, Kind, Launch, Namespace, Result, Usher, ensure, eventually, fixtures, json, run,
};
use tonic::Status;

use crate::{
    stock_agones::Agones,
    world::{Region, await_arenas, await_metric, front_door_with, policy},
};

rig::on_real!(
    hundreds_are_recorded_once_the_api_server_takes_events_again,
    revocations_and_calls_that_shutdown_cuts_short_are_recorded,
);

async fn with_events_that(ns: &Namespace, fault: Fault) -> Result<(Launch, HttpProxy)> {
    let api = HttpProxy::api_server(ns.plane(), "gateway").await?;
    api.inject(Calls::Path("/events"), fault);
    Ok((Usher::gateway(ns.plane()).flag("--kubeconfig", api.kubeconfig()), api))
}

async fn recorded(ns: &Namespace) -> Result<BTreeSet<String>> {
    let events = ns.list(Kind::EVENT).await?;
    let lists =
        events.iter().filter_map(|event| event["metadata"]["annotations"]["usher.dev/attempts"].as_str());
    Ok(lists.flat_map(|attempts| attempts.split(',')).map(String::from).collect())
}

async fn hundreds_are_recorded_once_the_api_server_takes_events_again(ns: Namespace) -> Result {
    let (agones, address, _serving) =
        Agones::answering(Status::unknown("could not update the selected GameServer"))?;
    let (launch, api) = with_events_that(&ns, Fault::Status(503)).await?;
    let (_door, matchmaker) = front_door_with(launch, &ns, vec![policy("eu", 1, "default", address)]).await?;
    let request = matchmaker.server();
    eventually("more are lost than one Event holds", || async {
        join_all((0..300).map(|_| matchmaker.ask(&request))).await;
        ensure!(agones.attempts().len() >= 600, "it was asked {} times", agones.attempts().len());
        Ok(())
    })
    .await?;

    api.heal();
    let attempts = agones.attempts();
    eventually("each has an Event", || async {
        let missing = attempts.difference(&recorded(&ns).await?).count();
        ensure!(missing == 0, "{missing} have none");
        Ok(())
    })
    .await?;

    let strays = attempts.iter().step_by(100).enumerate().map(|(index, attempt)| {
        let patch =
            json!({"metadata": {"labels": {"usher.dev/attempt": attempt}}, "status": {"state": "Allocated"}});
        fixtures::merged(fixtures::fleet_server("lost", index), &patch)
    });
    let strays = ns.create_all(strays.collect()).await?;
    let (mut command, kubeconfig) = (Command::new(ns.plane().usher()), ns.plane().kubeconfig());
    command.arg("strays").arg("--kubeconfig").arg(kubeconfig).arg("--remote-kubeconfig").arg(kubeconfig);
    let table = run(&mut command, "").await?.success()?;
    assert_eq!(table.matches("lost-").count(), strays.len(), "{table}");
    Ok(())
}

async fn revocations_and_calls_that_shutdown_cuts_short_are_recorded(ns: Namespace) -> Result {
    let eu = Region::start(&ns, "eu", 2).await?;
    let (launch, _api) = with_events_that(&ns, Fault::Delay(Duration::from_millis(200))).await?;
    let (door, matchmaker) =
        front_door_with(launch.flag("--drain-timeout", "1s"), &ns, vec![eu.policy(1)]).await?;
    matchmaker.until_served_by("eu").await?;
    eu.calls.inject(Calls::Path("/Allocate"), Fault::LoseReply);
    eu.calls.inject(Calls::Path("/Revoke"), Fault::Hang);
    let request = matchmaker.server();

    let stopped = async {
        tokio::select! {
            answer = matchmaker.ask(&request) => ensure!(answer.is_err(), "its reply was to be lost"),
            both = await_arenas(&eu.ns, 2) => drop(both?),
        }
        await_metric(&door, "usher_revocations_pending", &[], 1.0).await?;
        door.terminate().await
    };
    let (in_flight, stopped) = tokio::join!(matchmaker.ask(&request), stopped);
    stopped?;

    ensure!(in_flight.is_err(), "its reply was to be lost");
    let attempts = recorded(&ns).await?;
    ensure!(attempts.len() >= 2, "the Events name {attempts:?}:\n{}", door.log());
    Ok(())
}
