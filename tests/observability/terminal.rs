//! `usher status`.

use std::process::Command;

use rig::{
    Calls, Context, ControlPlane, Fault, HttpProxy, Port, Process, Request, Result, Store, Usher, Value,
    ensure, eventually, fixtures, json, run,
};

use crate::support::{Dev, USHER, items, usher};

#[tokio::test]
async fn it_finds_usher_dev_and_names_the_failing_region_first() -> Result {
    let dev = Dev::start().await?;
    let status =
        async || run(Command::new(USHER).arg("status").env("USHER_DEV_DIR", &dev.directory), "").await;
    dev.await_served_by(&["us"]).await?;
    eventually("all is well", || async {
        let text = status().await?.success()?;
        ensure!(text.contains("All is well") && text.contains("default/arena"), "{text}");
        Ok(())
    })
    .await?;

    dev.press("cut/us").await?;
    dev.await_served_by(&["eu", "asia"]).await?;
    let output = status().await?;
    let lines: Vec<_> =
        output.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(output.status.code(), Some(3));
    assert!(lines[2].starts_with("CRITICAL us is failing (for "), "{lines:#?}");
    assert!(lines.iter().any(|line| line.starts_with("us default/us 1 100 failing")), "{lines:#?}");
    assert!(lines.iter().any(|line| line.contains(" us (") && line.contains(") -> ")), "{lines:#?}");

    let json: Value = usher(&["status", &dev.pages[0], "-o", "json"]).await?.stdout.parse()?;
    let regions = &json["allocation"]["regions"];
    let shares: f64 =
        items(regions).map(|region| region["share"].as_f64()).sum::<Option<_>>().context("no share")?;
    assert_eq!((&regions[0]["cluster"], &regions[0]["state"]), (&json!("us"), &json!("failing")));
    assert!((shares - 1.0).abs() < 1e-9, "{regions}");
    Ok(())
}

#[tokio::test]
async fn it_shows_a_drain_and_a_waiting_request_and_counts_neither_as_a_problem() -> Result {
    let dev = Dev::start().await?;
    let kubeconfig = dev.directory.join("us/kubeconfig");
    usher(&["drain", "--kubeconfig", &kubeconfig.to_string_lossy()]).await?.success()?;
    let mut waits =
        dev.allocate(&["--multi-cluster", "--fleet", "none-such", "--wait", "5m", "--timeout", "5m"])?;
    let _waiting = Process::spawn("usher allocate", &mut waits)?;
    eventually("both are shown", || async {
        let text = usher(&["status", &dev.pages[0]]).await?.success()?;
        ensure!(text.contains("NOTICE  us is drained") && text.contains(" 1 waiting"), "{text}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_cluster_that_denies_every_write_is_degraded() -> Result {
    let ns = ControlPlane::start(Store::Embedded, USHER).await?.namespace().await?;
    ns.create_all(fixtures::fleet_servers("arena", 1)).await?;
    ns.create(&fixtures::local_policy("eu", 1, 100, ns.name())).await?;
    let api = HttpProxy::api_server(ns.plane(), "gateway").await?;
    let gateway = Usher::gateway(ns.plane()).flag("--kubeconfig", api.kubeconfig()).start().await?;
    api.inject(Calls::Writes, Fault::Status(403));

    eventually("the policy and the cluster itself are both shown so", || async {
        for request in [Request::routed(ns.name(), "arena"), Request::fleet(ns.name(), "arena")] {
            gateway.grpc().allocate(&request).await.unwrap_err();
        }
        let status = gateway.admin("/status.json").await?.json()?;
        let regions = &status["allocation"]["regions"];
        let is_denied = |region: &&Value| {
            region["state"] == "degraded"
                && region["reason"].as_str().is_some_and(|why| why.contains("(403)"))
        };
        ensure!(items(regions).filter(is_denied).count() == 2, "{regions}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_port_that_is_closed_or_silent_is_named() -> Result {
    let (closed, silent) = (Port::reserve()?, std::net::TcpListener::bind("127.0.0.1:0")?);
    for (address, timeout, said) in
        [(closed.address(), "60s", "refused"), (silent.local_addr()?, "50ms", "no answer within")]
    {
        let output = usher(&["status", &address.to_string(), "--timeout", timeout]).await?;
        assert_eq!(output.status.code(), Some(1));
        assert!(
            output.stderr.contains(&address.to_string()) && output.stderr.contains(said),
            "{}",
            output.stderr
        );
    }
    Ok(())
}
