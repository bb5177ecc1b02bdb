//! The status page. What happens in the browser is in `browser/page.js`.

use std::process::Command;

use rig::{
    Context, Namespace, Pki, Port, Process, Request, Result, Usher, ensure, eventually, find_tool, fixtures,
    have, json,
};

use crate::support::{Dev, items, post};

pub const BROWSER: [&str; 2] = ["chromium", "usher-page-test"];

pub async fn browse(arguments: &[&str]) -> Result {
    let mut command = Command::new("usher-page-test");
    command.args(arguments).env("USHER_CHROMIUM", find_tool("chromium").context("no chromium")?);
    let script = Process::spawn("the browser", &mut command)?;
    // Each of its steps has a time limit of its own.
    while script.exit_status().is_none() {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    ensure!(script.exited().await?.success(), "{}", script.log());
    Ok(())
}

#[tokio::test]
async fn a_failover_can_be_caused_and_followed_by_keyboard_but_not_from_another_site() -> Result {
    let dev = Dev::start().await?;
    let order = format!("{}dev/cut/us", dev.pages[0]);
    for headers in [
        &[][..],
        &[("usher-dev", "1"), ("origin", "http://example.com")],
        &[("usher-dev", "1"), ("origin", "null")],
        &[("usher-dev", "1"), ("origin", "http://example.com"), ("host", "example.com")],
    ] {
        assert_eq!(post(&order, headers).await?.status, 403, "{headers:?}");
    }
    for (order, said) in [("cut/mars", "no region is called"), ("traffic/9999", "from 0 to 50")] {
        let refusal = dev.press(order).await.unwrap_err().to_string();
        assert!(refusal.contains(said), "{refusal}");
    }
    if have(&BROWSER) {
        browse(&["dev", &dev.pages[0]]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_survivor_is_seen_to_grow_for_the_traffic_of_a_lost_region() -> Result {
    let dev = Dev::start().await?;
    dev.await_served_by(&["us"]).await?;
    dev.press("cut/us").await?;
    dev.press("traffic/10").await?;
    let log = dev.logged("requests a second and a start-up of").await?;
    let mut explained = log.lines().filter(|line| line.contains("requests a second and"));
    assert!(explained.any(|line| line.contains(" eu ") || line.contains(" asia ")), "{log}");
    Ok(())
}

async fn names_stay_text_and_nothing_can_be_changed(ns: Namespace) -> Result {
    let (cluster, endpoint, closed) =
        ("<img src=x onerror=alert(1)>", "</script><b>games</b>", Port::reserve()?);
    let policy = fixtures::remote_policy("odd", 1, 100, ns.name(), &[closed.address()]);
    ns.create(&fixtures::merged(policy, &json!({"spec": {"connectionInfo": {"clusterName": cluster}}})))
        .await?;
    ns.create(&fixtures::remote_policy("broken", 1, 100, ns.name(), &[endpoint])).await?;
    ns.create(&fixtures::local_policy("home", 2, 100, ns.name())).await?;
    ns.create(&fixtures::client_secret(Pki::shared())).await?;
    ns.create_all(fixtures::fleet_servers("arena", 3)).await?;
    let gateway = Usher::gateway(ns.plane()).start().await?;
    gateway.grpc().allocate(&Request::routed(ns.name(), "arena")).await?;

    let status = gateway.admin("/status.json").await?.json()?;
    let arena = items(&status["fleets"]).find(|fleet| fleet["namespace"] == ns.name()).context("no Fleet")?;
    assert_eq!((&arena["ready"], &arena["allocated"]), (&json!(2), &json!(1)));
    let page = format!("http://{}/", gateway.listener("admin").await?);
    assert_eq!(post(&format!("{page}dev/cut/us"), &[("usher-dev", "1")]).await?.status, 405);
    if have(&BROWSER) {
        browse(&["serve", &page, &format!("{cluster} is failing"), endpoint]).await?;
    }
    Ok(())
}

async fn a_refusal_that_quotes_an_annotation_is_shown_without_it(ns: Namespace) -> Result {
    const TOKEN: &str = "tok3n4242s3cr3t";
    let rule = json!({"apiGroups": ["agones.dev"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["gameservers"]});
    let quote = "'the ticket is ' + object.metadata.annotations.ticket";
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name()}}},
        "validations": [{"expression": "false", "messageExpression": quote}],
    });
    let binding = json!({"policyName": ns.name(), "validationActions": ["Deny"]});
    for (plural, spec) in
        [("validatingadmissionpolicies", spec), ("validatingadmissionpolicybindings", binding)]
    {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{plural}");
        ns.api().post(&path, &json!({"metadata": {"name": ns.name()}, "spec": spec})).await?;
    }
    ns.create_all(fixtures::fleet_servers("arena", 1)).await?;
    ns.create(&fixtures::local_policy("strict", 1, 100, ns.name())).await?;
    let gateway = Usher::gateway(ns.plane()).start().await?;

    let request = |key: &str| {
        let selectors = [json!({"gameServerState": "READY"}), json!({"gameServerState": "ALLOCATED"})];
        let (routed, metadata) = (json!({"enabled": true}), json!({"annotations": {key: TOKEN}}));
        Request::new(
            &json!({"namespace": ns.name(), "multiClusterSetting": routed, "gameServerSelectors": selectors, "metadata": metadata}),
        )
    };
    eventually("the admission policy is in force", || async {
        let refusal = gateway.grpc().allocate(&request("ticket")).await.err().context("it allocated")?;
        ensure!(refusal.to_string().contains(TOKEN), "{refusal}");
        Ok(())
    })
    .await?;
    gateway.grpc().allocate(&request("not a key")).await.unwrap_err();

    let shown = gateway.admin("/").await?.text();
    assert!(shown.contains("the ticket is ***") && shown.contains("the request is invalid"), "{shown}");
    assert!(!shown.contains(TOKEN), "{shown}");
    Ok(())
}

rig::on_real!(
    names_stay_text_and_nothing_can_be_changed,
    a_refusal_that_quotes_an_annotation_is_shown_without_it
);
