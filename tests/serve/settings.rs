use std::process::{Command, Stdio};

use rig::{ControlPlane, Pki, Result, Store, Usher};

use crate::{USHER, usher};

#[tokio::test]
async fn a_bare_terminal_gets_help() -> Result {
    assert!(usher(&[], &[]).await?.success()?.contains("Usage: usher <COMMAND>"));
    Ok(())
}

#[test]
fn a_reader_that_leaves_causes_no_panic() -> Result {
    for args in [&["crds"][..], &["serve", "--help"]] {
        let (reader, writer) = std::io::pipe()?;
        drop(reader);
        let output = Command::new(USHER).args(args).stdout(writer).stderr(Stdio::piped()).output()?;
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_mistake_is_named_before_any_port_is_bound() -> Result {
    let plane = ControlPlane::start(Store::Embedded, USHER).await?;
    let typo = rig::scratch_file("typo.yaml", "\u{feff}log-levl: debug\r\n")?;
    let launch = Usher::serve(&plane, "gateway,extensions");
    for (launch, expected) in [
        (
            launch.clone().flag("--config", &typo),
            r#"typo.yaml: unknown setting "log-levl"; the nearest is "log-level""#,
        ),
        (
            launch.clone().flag("--extensions-tls-dir", "/missing"),
            "cannot read /missing/tls.crt: No such file",
        ),
        (launch.clone().flag("--client-ca-dir", "/missing"), "cannot read /missing: No such file"),
        (launch.clone().flag("--kubeconfig", "/missing/config"), "/missing/config"),
        (launch.clone().flag("--roles", "gatway"), "a similar value exists: 'gateway'"),
        (launch.clone().flag("--roles", "extensions"), "--listen has no effect unless --roles has gateway"),
        (launch.clone().flag("--sidecar-image", "mine"), "--sidecar-image has no effect unless --roles has"),
        (launch.clone().flag("--http-port", "9000"), "--http-port has no effect with --listen"),
        (launch.clone().flag("--api-server-qps-burst", "9"), "has no effect without --api-server-qps"),
        (launch.clone().env("FEATURE_GATES", "PlayerTracking"), "must be written as Name=true"),
        (launch.clone().env("READINESS_SHUTDOWN_DURATION", "18"), "is not a duration such as"),
    ] {
        let usher = launch.spawn()?;
        assert!(!usher.exited().await?.success());
        let log = usher.logged(expected).await.map(|_| usher.log())?;
        assert!(!log.contains("listening"), "{log}");
    }
    Ok(())
}

#[tokio::test]
async fn a_file_can_hold_every_setting_and_the_environment_overrides_it() -> Result {
    let plane = ControlPlane::start(Store::Embedded, USHER).await?;
    let settings = rig::json!({
        "roles": ["extensions"],
        "kubeconfig": plane.kubeconfig(),
        "admin-listen": "127.0.0.1:0",
        "extensions-listen": "127.0.0.1:0",
        "extensions-tls-dir": Pki::shared().server.dir,
        "log-level": "error",
    });
    let file = rig::scratch_file("usher.yaml", serde_saphyr::to_string(&settings)?)?;
    let usher = Usher::command(USHER)
        .args(["serve"])
        .env("USHER_CONFIG", file)
        .env("LOG_LEVEL", "Info")
        .start()
        .await?;

    let listening: Vec<_> =
        usher.log_records().into_iter().filter(|line| line["message"] == "listening").collect();
    assert_eq!(listening.iter().map(|line| &line["listener"]).collect::<Vec<_>>(), ["admin", "extensions"]);
    assert!(listening.iter().all(|line| line["severity"] == "info" && line["time"].is_string()));
    Ok(())
}

#[tokio::test]
async fn with_no_command_and_agones_environment_it_is_the_gateway() -> Result {
    let plane = ControlPlane::start(Store::Embedded, USHER).await?;
    let variables = "DISABLE_TLS=true DISABLE_MTLS=false HTTP_UNALLOCATED_STATUS_CODE=429 \
        ALLOCATION_BATCH_WAIT_TIME=500ms REMOTE_ALLOCATION_TIMEOUT=10s TOTAL_REMOTE_ALLOCATION_TIMEOUT=30s \
        READINESS_SHUTDOWN_DURATION=0s API_SERVER_QPS=400 API_SERVER_QPS_BURST=500 LOG_LEVEL=info FEATURE_GATES= \
        PROMETHEUS_EXPORTER=true STACKDRIVER_EXPORTER=false STACKDRIVER_LABELS= GCP_PROJECT_ID= POD_NAME=a \
        POD_NAMESPACE=agones-system CONTAINER_NAME=agones-allocator HTTP_PORT=8443 GRPC_PORT=8443 \
        USHER_LISTEN=127.0.0.1:0 USHER_ADMIN_LISTEN=127.0.0.1:0";
    let launch = Usher::command(USHER).env("KUBECONFIG", plane.kubeconfig());
    let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
    let usher = pairs.fold(launch, |launch, (name, value)| launch.env(name, value)).start().await?;

    let reply = rig::http_get(&format!("http://{}/", usher.listener("gateway").await?)).await?;
    assert_eq!(reply.json()?["code"], 5);
    assert!(usher.log().contains(r#""roles":"[Gateway]""#), "{}", usher.log());
    assert!(usher.terminate().await?.success());
    Ok(())
}
