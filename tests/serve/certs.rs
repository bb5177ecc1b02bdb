use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use rig::{Output, Result};

use crate::usher;

async fn certs(directory: &Path, args: &[&str]) -> Result<Output> {
    usher(&[&["certs", "--dir", directory.to_str().unwrap()], args].concat(), &[]).await
}

#[tokio::test]
async fn later_runs_share_the_first_ca_and_openssl_accepts_the_result() -> Result {
    if !rig::have(&["openssl"]) {
        return Ok(());
    }
    let directory = tempfile::tempdir()?;
    certs(directory.path(), &["--server", "gateway.example.com,203.0.113.7"]).await?.success()?;
    certs(directory.path(), &["--client", "lobby"]).await?.success()?;

    let trusted = fs::read_dir(directory.path().join("client-ca"))?.next().unwrap()?.path();
    for (checks, accepted) in [
        (
            "-purpose sslserver -verify_hostname gateway.example.com -verify_ip 203.0.113.7 server/tls.crt",
            true,
        ),
        ("-purpose sslclient clients/lobby/tls.crt", true),
        ("-purpose sslclient server/tls.crt", false),
    ] {
        let mut verify = Command::new("openssl");
        verify
            .current_dir(&directory)
            .args(["verify", "-x509_strict", "-CAfile"])
            .arg(&trusted)
            .args(checks.split(' '));
        let output = rig::run(&mut verify, "").await?;
        assert_eq!(output.status.success(), accepted, "{checks}: {}", output.stderr);
    }
    Ok(())
}

#[tokio::test]
async fn keys_are_private_and_replaced_only_by_force() -> Result {
    let directory = tempfile::tempdir()?;
    let keys =
        ["ca/ca.key", "server/tls.key", "clients/matchmaker/tls.key"].map(|key| directory.path().join(key));
    let contents = || keys.each_ref().map(|key| fs::read(key).unwrap());
    certs(directory.path(), &[]).await?.success()?;
    let first = contents();

    let refused = certs(directory.path(), &["--client", "new,matchmaker"]).await?;
    assert!(refused.stderr.contains("matchmaker/tls.crt exists; pass --force"), "{}", refused.stderr);
    assert!(contents() == first && !directory.path().join("clients/new").exists());

    fs::set_permissions(&keys[1], fs::Permissions::from_mode(0o644))?;
    certs(directory.path(), &["--force"]).await?.success()?;
    let unchanged: Vec<_> = contents().iter().zip(&first).map(|(now, before)| now == before).collect();
    assert_eq!(unchanged, [true, false, false]);
    for key in &keys {
        assert_eq!(fs::metadata(key)?.permissions().mode() & 0o777, 0o600, "{}", key.display());
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_name_is_refused_and_nothing_is_written() -> Result {
    let directory = tempfile::tempdir()?;
    for [flag, name] in [["--client", "../elsewhere"], ["--server", "gateway.example.com:443"]] {
        let output = certs(directory.path(), &[flag, name]).await?;
        assert!(!output.status.success() && output.stderr.contains(name), "{}", output.stderr);
    }
    assert_eq!(fs::read_dir(&directory)?.count(), 0);
    Ok(())
}
