//! `usher allocate`.

use std::{net::SocketAddr, process::Command};

use rig::{
    Kind, Namespace, Output, Pki, Result, TcpProxy, Usher, Value,
    fixtures::{self, merged},
    json, run,
};

use crate::running::USHER;

rig::on_both!(flags_select_and_change_a_server, each_outcome_has_its_exit_code);

pub async fn allocate(ns: &Namespace, gateway: SocketAddr, flags: &str, input: &str) -> Result<Output> {
    let Pki { ca, client, .. } = Pki::shared();
    let mut command = Command::new(USHER);
    command
        .args(["allocate", "--endpoint", &gateway.to_string(), "-n", ns.name()])
        .args(flags.split_whitespace());
    command
        .env("USHER_CACERT", &ca.file)
        .env("USHER_CERT", client.certificate_file())
        .env("USHER_KEY", client.key_file());
    run(&mut command, input).await
}

async fn flags_select_and_change_a_server(ns: Namespace) -> Result {
    let mut servers = fixtures::shared_servers("arena", 3, "rooms", 4);
    let party = json!({"lists": {"party": {"capacity": 3, "values": ["ann", "eve\u{1b}[2J"]}}});
    servers[1] =
        merged(servers[1].take(), &json!({"metadata": {"labels": {"mode": "duel"}}, "status": party}));
    ns.create_all(servers).await?;
    let gateway = Usher::gateway(ns.plane()).flag("--cluster-name", "eu").start().await?;
    let flags = "--fleet arena -l mode=duel --state allocated,ready --counter-room rooms=3 --list-room party \
                 --list-contains party=ann --increment rooms=2 --list-add party=bob --list-remove party=ann \
                 --set-label map=docks --set-annotation rules=a=b,c --idempotency-key match-1";

    let text = allocate(&ns, gateway.address(), flags, "").await?.success()?;
    let repeat: Value = allocate(&ns, gateway.address(), &format!("{flags} --retry -o json"), "")
        .await?
        .success()?
        .parse()?;

    let expected = "\
server   arena-00001
address  10.0.0.1:7001 (default)
node     node-0
cluster  eu (local)
counter  rooms: 2 of 4
list     party: 2 of 3 [eve\\u{1b}[2J, bob]
label    agones.dev/fleet=arena
";
    assert!(text.starts_with(expected) && text.contains("label    map=docks"), "{text}");
    assert_eq!(repeat["counters"]["rooms"], json!({"count": "2", "capacity": "4"}));
    assert_eq!(ns.get(Kind::GAME_SERVER, "arena-00001").await?["metadata"]["annotations"]["rules"], "a=b,c");
    Ok(())
}

async fn each_outcome_has_its_exit_code(ns: Namespace) -> Result {
    ns.create_all(fixtures::fleet_servers("arena", 1)).await?;
    let gateway = Usher::gateway(ns.plane()).start().await?;
    let (refusing, silent) = (TcpProxy::start(&[])?, TcpProxy::start(&[gateway.address()])?);
    refusing.refuse().await;
    silent.silence();
    let (live, not_a_key) = (gateway.address(), format!("--key {}", Pki::shared().ca.file.display()));

    for (endpoint, flags, input, code, mention) in [
        (live, &*not_a_key, "", 1, "ca.crt: no PEM private key"),
        (live, "-f -", "gameServerSelector: []", 1, "unknown field gameServerSelector"),
        (live, "-f - --fleet arena", "{}", 2, "cannot be used with"),
        (live, "--set-label a=-", "", 2, "spec.metadata.labels"),
        (live, "--fleet other", "", 3, "no available GameServer"),
        (live, "--fleet other -o json", "", 3, r#""code":8"#),
        (live, "--server-name other.test", "", 4, "other.test"),
        (refusing.address(), "", "", 4, "refused"),
        (silent.address(), "--timeout 100ms", "", 4, "did not answer within 100ms"),
        (live, "--multi-cluster", "", 5, "policy"),
        (live, "-f -", "\u{feff}scheduling: Distributed\r\n", 0, "arena-00000"),
    ] {
        let outcome = allocate(&ns, endpoint, flags, input).await?;
        let said = format!("{}{}", outcome.stdout, outcome.stderr);
        assert!(outcome.status.code() == Some(code) && said.contains(mention), "{flags}: {outcome:?}");
    }
    Ok(())
}
