//! Many policies, whose clusters are asked together whether they are full.

use rig::{Calls, Code, Fault, Kind, Namespace, Result, ensure, eventually, json};

use crate::world::{Matchmaker, Region, front_door, policy};

rig::on_real!(
    full_clusters_are_asked_together_and_the_first_with_a_server_serves,
    a_cluster_that_cannot_be_peeked_at_is_called_and_a_drained_one_is_not_full,
);

const EMPTY: u32 = 30;

/// `EMPTY` namespaces of `eu` that have no server, and then the one that is stocked.
async fn long_plan(ns: &Namespace, eu: &Region) -> Result<(rig::Usher, Matchmaker)> {
    let empty =
        (1..=EMPTY).map(|n| policy(&format!("empty-{n}"), n, &format!("empty-{n}"), eu.link.address()));
    front_door(ns, empty.chain([eu.policy(EMPTY + 1)]).collect()).await
}

async fn full_clusters_are_asked_together_and_the_first_with_a_server_serves(ns: Namespace) -> Result {
    let eu = Region::start(&ns, "eu", 1).await?;
    let (_door, matchmaker) = long_plan(&ns, &eu).await?;
    let keyed = matchmaker.server().key("match-1");
    let first = eventually("the last cluster serves", || async { Ok(matchmaker.ask(&keyed).await?) }).await?;

    eventually("only two clusters are called in turn", || async {
        let before = ["POST Allocate", "POST Peek"].map(|call| eu.calls.count(call));
        let refusal = matchmaker.ask(&matchmaker.server()).await.expect_err("the only server is taken");
        assert_eq!(refusal.code, Code::ResourceExhausted, "{refusal}");
        let calls = [eu.calls.count("POST Allocate") - before[0], eu.calls.count("POST Peek") - before[1]];
        ensure!(calls == [2, EMPTY as usize - 1], "allocations and peeks: {calls:?}");
        Ok(())
    })
    .await?;

    assert_eq!(matchmaker.ask(&keyed).await?.name, first.name);
    Ok(())
}

async fn a_cluster_that_cannot_be_peeked_at_is_called_and_a_drained_one_is_not_full(ns: Namespace) -> Result {
    let eu = Region::start(&ns, "eu", 1).await?;
    let (_door, matchmaker) = long_plan(&ns, &eu).await?;

    // As the last release answers.
    eu.calls.inject(Calls::Path("/Peek"), Fault::Status(404));
    matchmaker.expect_from("eu").await?;

    eu.calls.heal();
    let mark = json!({"metadata": {"name": "usher-drain", "labels": {"usher.dev/drain": "true"}}});
    eu.ns.create(&rig::fixtures::merged(rig::fixtures::local_policy("mark", 0, 0, ""), &mark)).await?;
    eventually("the drained cluster is named", || async {
        let refusal = matchmaker.ask(&matchmaker.server()).await.expect_err("the only server is taken");
        ensure!(
            refusal.code == Code::Unavailable && refusal.message.contains("no cluster could"),
            "{refusal}"
        );
        Ok(())
    })
    .await?;
    eu.ns.delete(Kind::POLICY, "usher-drain").await.map(drop)
}
