//! `usher strays`.

use rig::{
    Namespace, Result, Value,
    fixtures::{self, merged},
    json,
};

use crate::running::usher;

rig::on_both!(only_allocated_servers_of_abandoned_attempts_are_listed);

async fn only_allocated_servers_of_abandoned_attempts_are_listed(ns: Namespace) -> Result {
    let (remote, attempts) =
        (ns.elsewhere().await?, [(); 4].map(|()| format!("{:024x}", rand::random::<u64>())));
    let [stray, ended, delivered, only_logged] = &attempts;
    for (index, (attempt, state)) in
        attempts.iter().zip(["Allocated", "Ready", "Allocated", "Allocated"]).enumerate()
    {
        let patch =
            json!({"metadata": {"labels": {"usher.dev/attempt": attempt}}, "status": {"state": state}});
        remote.create(&merged(fixtures::fleet_server("arena", index), &patch)).await?;
    }
    for (attempt, reason) in [(stray, "SuspectedStray"), (ended, "SuspectedStray"), (delivered, "Other")] {
        ns.create(&json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": attempt}, "reason": reason,
            "involvedObject": {"namespace": ns.name()}, "message": format!("look for usher.dev/attempt={attempt}, there"),
        }))
        .await?;
    }
    let [front, stock] = [&ns, &remote].map(|ns| ns.plane().kubeconfig().to_str().unwrap());
    let strays = async |flags: &[&str]| {
        usher([&["strays", "--remote-kubeconfig", stock], flags].concat()).await?.success()
    };

    let table = strays(&["--kubeconfig", front]).await?;
    assert_eq!(table.lines().count(), 2, "{table}");
    assert!(table.contains("arena-00000") && table.contains(stray), "{table}");

    let listed: Value = strays(&["--attempt", only_logged, "-o", "json"]).await?.parse()?;
    let expected = json!({"namespace": remote.name(), "name": "arena-00003", "lastAllocated": "", "attempt": only_logged});
    assert_eq!(listed, json!([expected]));

    assert!(strays(&["--attempt", ended]).await?.starts_with("No strays"));
    assert_eq!(remote.servers_in("Allocated").await?.len(), 3);
    Ok(())
}
