//! The soak in brief: that it runs, and that each of its checks can fail.

use std::process::Command;

use rig::{Process, Result, Value, scratch_dir};

/// The exit status, and each line of the verdict that has a target, with whether that was met.
async fn soak(flags: &[&str]) -> Result<(Option<i32>, Vec<(String, bool)>)> {
    let (kept, mut command) = (scratch_dir("soak")?, Command::new(env!("CARGO_BIN_EXE_loadtest")));
    let soak = Process::spawn("the soak", command.args(["soak", "--keep"]).arg(&kept).args(flags))?;
    // Its own waits are each bounded, but together they may outlast one of ours.
    let status = rig::eventually_within(rig::PATIENCE * 4, "it ends", || soak.exited()).await?;
    let verdict: Vec<Value> = serde_json::from_slice(&std::fs::read(kept.join("verdict.json"))?)?;
    let judged = |line: &Value| Some((line["work"].as_str()?.to_owned(), line["met"].as_bool()?));
    Ok((status.code(), verdict.iter().filter_map(judged).collect()))
}

#[tokio::test]
async fn sabotage_fails_every_check() -> Result {
    if rig::have(&["etcd", "kube-apiserver", "haproxy"]) {
        let (status, checks) = soak(&["--duration", "20s", "--sabotage"]).await?;
        assert_eq!((status, checks.len()), (Some(1), 8), "{checks:#?}");
        assert!(checks.iter().all(|(_, met)| !met), "{checks:#?}");
    }
    Ok(())
}
