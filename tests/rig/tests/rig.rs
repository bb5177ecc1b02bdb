//! The rig's own behaviour, since every other test trusts it.

use std::{net::SocketAddr, process::Command, time::Duration};

use rig::{
    Api, ApiError, Calls, ControlPlane, Event, Fault, HttpProxy, Kind, Nodes, NodesOptions, Process, Result,
    TcpProxy, Tuning, Value, ensure, eventually, fixtures, json,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::timeout,
};

/// Long enough for something that is not held back to arrive.
const MOMENT: Duration = Duration::from_millis(200);

/// A server that answers every byte with `answer`, and reports the bytes that reach it.
async fn answering(answer: u8) -> Result<(SocketAddr, mpsc::Receiver<u8>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, (heard, hearing)) = (listener.local_addr()?, mpsc::channel(16));
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let heard = heard.clone();
            tokio::spawn(async move {
                while let Ok(byte) = stream.read_u8().await {
                    let _ = (heard.try_send(byte), stream.write_u8(answer).await);
                }
            });
        }
    });
    Ok((address, hearing))
}

async fn ask(address: SocketAddr) -> Result<u8> {
    let mut stream = TcpStream::connect(address).await?;
    stream.write_u8(0).await?;
    Ok(stream.read_u8().await?)
}

#[tokio::test]
async fn the_tcp_proxy_takes_turns_refuses_and_comes_back() -> Result {
    let proxy = TcpProxy::start(&[answering(1).await?.0, answering(2).await?.0])?;
    assert_eq!([ask(proxy.address()).await?, ask(proxy.address()).await?], [1, 2]);

    proxy.refuse().await;
    assert!(TcpStream::connect(proxy.address()).await.is_err());

    proxy.heal()?;
    assert_eq!(ask(proxy.address()).await?, 1);
    assert_eq!(proxy.connections(), 3);
    Ok(())
}

#[tokio::test]
async fn silence_delivers_late_and_a_dropped_reply_never_arrives() -> Result {
    let (server, mut heard) = answering(1).await?;
    let proxy = TcpProxy::start(&[server])?;
    let mut stream = TcpStream::connect(proxy.address()).await?;

    proxy.silence();
    stream.write_u8(7).await?;
    assert!(timeout(MOMENT, heard.recv()).await.is_err());
    proxy.heal()?;
    assert_eq!((heard.recv().await, stream.read_u8().await?), (Some(7), 1));

    proxy.drop_replies();
    stream.write_u8(8).await?;
    assert_eq!(heard.recv().await, Some(8));
    assert!(timeout(MOMENT, stream.read_u8()).await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_process_that_dies_while_awaited_is_reported_with_its_log() -> Result {
    let process = Process::spawn("sh", Command::new("sh").args(["-c", "echo no such flag; exit 3"]))?;
    let error = process.logged("listening").await.expect_err("it never logs that").to_string();
    assert!(error.contains("exit status: 3") && error.contains("no such flag"), "{error}");
    Ok(())
}

fn pod(name: &str, image: &str) -> Value {
    let container =
        json!({"name": "game", "image": image, "ports": [{"containerPort": 7654, "hostPort": 7000}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"restartPolicy": "Never", "containers": [container]}})
}

#[tokio::test]
async fn a_real_control_plane_runs_pods_and_can_be_broken() -> Result {
    if !rig::have(&["etcd", "kube-apiserver"]) {
        return Ok(());
    }
    let plane = ControlPlane::bare("usher", Tuning::Cheap).await?;
    let ns = plane.namespace().await?;
    let _nodes = Nodes::start(plane.api(), NodesOptions::default()).await?;

    ns.create_all(vec![pod("good", fixtures::IMAGE), pod("bad", fixtures::CRASHING_IMAGE)]).await?;
    let good = ns.await_field(Kind::POD, "good", "/status/phase", "Running").await?;
    let bad = ns.await_field(Kind::POD, "bad", "/status/phase", "Failed").await?;
    assert_ne!(good["spec"]["nodeName"], bad["spec"]["nodeName"], "they share a host port");

    let proxy = HttpProxy::api_server(&plane, "controllers").await?;
    let proxied = Api::connect(proxy.kubeconfig()).await?;
    proxy.inject(Calls::Writes, Fault::Status(429));
    let throttled =
        proxied.delete(&Kind::POD.object(ns.name(), "good"), &Value::Null).await.expect_err("429");
    assert_eq!(ApiError::code_of(&throttled), Some(429));
    assert_eq!(proxy.writes(), [("DELETE pods".to_owned(), 1)].into());

    let (listed, mut lists) = mpsc::channel(16);
    let path = Kind::POD.collection(Some(ns.name()));
    tokio::spawn(async move {
        let report = |event| {
            if let Event::Listed(pods) = event {
                let _ = listed.try_send(pods.len());
            }
        };
        proxied.follow(&path, report).await;
    });
    assert_eq!(lists.recv().await, Some(2));
    eventually("the watch opens", || async {
        ensure!(proxy.count("WATCH pods") == 1, "not yet");
        Ok(())
    })
    .await?;
    proxy.expire_watches();
    assert_eq!(lists.recv().await, Some(2));

    plane.restart_api_server().await?;
    ns.delete(Kind::POD, "good").await?;
    eventually("the nodes, watching again, finish the deletion", || async {
        ensure!(ns.list(Kind::POD).await?.len() == 1, "it is still there");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_scheduler_binds_pods_and_the_controller_manager_collects_orphans() -> Result {
    if !rig::have(&["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"]) {
        return Ok(());
    }
    let plane = ControlPlane::bare("usher", Tuning::Cheap).await?;
    tokio::try_join!(plane.start_scheduler(), plane.start_controller_manager())?;
    let _nodes = Nodes::start(plane.api(), NodesOptions { bind: false, ..NodesOptions::default() }).await?;
    let ns = plane.namespace().await?;

    let owner =
        ns.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "owner"}})).await?;
    let reference =
        json!({"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": owner["metadata"]["uid"]});
    ns.create(&fixtures::merged(
        pod("owned", fixtures::IMAGE),
        &json!({"metadata": {"ownerReferences": [reference]}}),
    ))
    .await?;
    ns.await_field(Kind::POD, "owned", "/status/phase", "Running").await?;

    ns.delete(Kind::SECRET, "owner").await?;
    eventually("the Pod follows its owner", || async {
        ensure!(ns.list(Kind::POD).await?.is_empty(), "it is still there");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_call_is_sent_again_after_a_graceful_goaway_and_after_no_other() -> Result {
    const NO_ERROR: u8 = 0;
    const INTERNAL_ERROR: u8 = 2;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let origin = format!("http://{}", listener.local_addr()?).parse()?;
    let client = rig::Client::new(rig::Protocol::Grpc, origin, rig::client_tls("", None)?);
    let turn_away = async |reason| {
        let (mut stream, _) = listener.accept().await?;
        // The request is under way once more than the connection's own frames have come.
        stream.read_exact(&mut [0; 150]).await?;
        let (settings, goaway) = ([0, 0, 0, 4, 0, 0, 0, 0, 0], [0, 0, 8, 7, 0, 0, 0, 0, 0]);
        stream.write_all(&[&settings[..], &goaway, &[0; 7], &[reason]].concat()).await?;
        anyhow::Ok(stream)
    };
    let request = rig::Request::fleet("default", "arena");
    let gateway = async {
        let _open = (turn_away(NO_ERROR).await?, turn_away(INTERNAL_ERROR).await?);
        std::future::pending().await
    };

    tokio::select! {
        outcome = client.allocate(&request) => assert!(outcome.unwrap_err().message.contains("internal error")),
        failure = gateway => return failure,
    }
    Ok(())
}
