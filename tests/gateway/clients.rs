//! Stock clients, with the self-signed certificates that Agones' guide has users make.

use std::{path::PathBuf, process::Command};

use rig::{Namespace, Result, Usher, Value, json, run, scratch_dir};

use crate::support::*;

rig::on_both!(curl_allocates, grpcurl_allocates_by_reflection, python_grpcio_allocates);

/// `tls.crt` and `tls.key` from `openssl req -x509`, which marks the certificate as a CA.
async fn self_signed() -> Result<PathBuf> {
    let dir = scratch_dir("openssl")?;
    let arguments = "req -x509 -nodes -days 1 -newkey rsa:2048 -keyout tls.key -out tls.crt -subj /CN=studio \
                     -addext subjectAltName=IP:127.0.0.1";
    run(Command::new("openssl").args(arguments.split_whitespace()).current_dir(&dir), "").await?.success()?;
    Ok(dir)
}

/// A gateway over one server, then the files of its certificate, the client's, and the client's key.
async fn set_up(ns: &Namespace) -> Result<(Usher, [String; 3])> {
    let (server, client) = (self_signed().await?, self_signed().await?);
    ns.create_all(servers(1)).await?;
    let gateway = Usher::gateway(ns.plane()).flag("--tls-dir", &server).flag("--client-ca-dir", &client);
    let files = [server.join("tls.crt"), client.join("tls.crt"), client.join("tls.key")];
    Ok((gateway.start().await?, files.map(|file| file.display().to_string())))
}

async fn call(program: &str, [ca, cert, key]: &[String; 3], arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    command.args(["--cacert", ca, "--cert", cert, "--key", key]).args(arguments).env("no_proxy", "*");
    run(&mut command, "").await?.success()
}

async fn curl_allocates(ns: Namespace) -> Result {
    if !rig::have(&["openssl", "curl"]) {
        return Ok(());
    }
    let (gateway, files) = set_up(&ns).await?;
    let (url, body) =
        (format!("https://{}/gameserverallocation", gateway.address()), json!({"namespace": ns.name()}));

    let reply: Value = call("curl", &files, &["-d", &body.to_string(), &url]).await?.parse()?;

    assert_eq!(reply["gameServerName"], FIRST, "{reply}");
    Ok(())
}

async fn grpcurl_allocates_by_reflection(ns: Namespace) -> Result {
    if !rig::have(&["openssl", "grpcurl"]) {
        return Ok(());
    }
    let (gateway, files) = set_up(&ns).await?;
    let (address, body) = (gateway.address().to_string(), json!({"namespace": ns.name()}).to_string());

    let services = call("grpcurl", &files, &[&address, "list"]).await?;
    let health = call("grpcurl", &files, &[&address, "grpc.health.v1.Health/Check"]).await?;
    let reply =
        call("grpcurl", &files, &["-d", &body, &address, "allocation.AllocationService/Allocate"]).await?;

    assert!(services.contains("allocation.AllocationService") && !services.contains("sdk"), "{services}");
    assert_eq!(health.parse::<Value>()?["status"], "SERVING");
    assert_eq!(reply.parse::<Value>()?["gameServerName"], FIRST);
    Ok(())
}

async fn python_grpcio_allocates(ns: Namespace) -> Result {
    if !rig::have(&["openssl", "python3"]) {
        return Ok(());
    }
    let (gateway, files) = set_up(&ns).await?;
    let mut python = Command::new("python3");
    python.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/proto"));
    python.args([
        "../tests/gateway/client.py",
        "allocation/allocation.proto",
        &gateway.address().to_string(),
        ns.name(),
    ]);

    assert_eq!(run(python.args(files), "").await?.success()?.trim(), FIRST);
    Ok(())
}

#[test]
fn the_manuals_retry_configuration_covers_both_allocation_services() -> Result {
    let manual = include_str!("../../docs/matchmaker.md");
    let block = manual
        .split("```")
        .find_map(|block| block.strip_prefix("json").filter(|b| b.contains("methodConfig")));
    let config: Value = block.expect("a service config").parse()?;

    let services =
        rig::json!([{"service": "allocation.AllocationService"}, {"service": "usher.v1.Matchmaking"}]);
    assert_eq!(config["methodConfig"][0]["name"], services);
    Ok(())
}
