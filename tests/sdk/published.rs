//! The SDKs that Agones publishes, driven by `clients/` through every call that they offer.

use std::process::Command;

use rig::{Namespace, Result, json};

use crate::sidecar::{Sidecar, conformance, stored};

const EVERY_CALL: &str = "ready,allocate,reserve,shutdown,health,gameserver,watch,setlabel,setannotation,\
    setplayercapacity,getplayercapacity,playerconnect,playerdisconnect,isplayerconnected,getplayercount,\
    getconnectedplayers,getcounter,updatecounter,setcountcounter,setcapacitycounter,\
    getlist,updatelist,addlistvalue,removelistvalue";

async fn drive(client: &str, sidecar: &Sidecar) -> Result {
    let mut command = Command::new(client);
    command.env("AGONES_SDK_GRPC_PORT", sidecar.grpc.port().to_string());
    rig::run(&mut command, "").await?.success().map(drop)
}

async fn passes_conformance_and_plays_in_a_cluster(client: &str, ns: &Namespace) -> Result {
    if !rig::have(&[client]) {
        return Ok(());
    }
    let examiner = Sidecar::start(&conformance(EVERY_CALL)).await?;
    drive(client, &examiner).await?;
    assert!(examiner.terminate().await?.success(), "{}", examiner.log());

    drive(client, &Sidecar::beside(ns, &json!({})).await?).await?;
    let status = stored(ns).await?["status"].take();
    assert_eq!(status["state"], "Shutdown");
    assert_eq!(status["players"], json!({"count": 0, "capacity": 4, "ids": []}));
    assert_eq!(status["counters"]["rooms"], json!({"count": 7, "capacity": 7}));
    assert_eq!(status["lists"]["players"], json!({"capacity": 5, "values": ["test0", "test2", "new"]}));
    Ok(())
}

async fn the_rust_sdk_makes_every_call(ns: Namespace) -> Result {
    passes_conformance_and_plays_in_a_cluster("agones-rust-client", &ns).await
}

async fn the_node_sdk_makes_every_call(ns: Namespace) -> Result {
    passes_conformance_and_plays_in_a_cluster("agones-node-client", &ns).await
}

rig::on_both!(the_rust_sdk_makes_every_call, the_node_sdk_makes_every_call);
