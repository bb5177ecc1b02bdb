//! Bad settings stop the process before it touches the cluster.

use rig::{Namespace, Result, Usher};

rig::on_real!(a_bad_flag_is_refused_by_name);

async fn a_bad_flag_is_refused_by_name(ns: Namespace) -> Result {
    for (flags, complaint) in [
        ("--cloud-product=gke-autopilot", "gke-autopilot is not supported"),
        ("--cloud-product=eks", "must be auto or generic"),
        ("--min-port=8001", "--min-port and --max-port: 8001 to 8000"),
        (r#"--additional-port-ranges={"voice":[8000,8100]}"#, r#"range "voice" overlaps range "default""#),
        (r#"--additional-port-ranges={"voice":[9000]}"#, "--additional-port-ranges must look like"),
        ("--sidecar-cpu-request=2 --sidecar-cpu-limit=500m", "--sidecar-cpu-request is above"),
        ("--sidecar-memory-limit=64MB", "--sidecar-memory-limit: must be a quantity"),
        ("--num-workers=0", "--num-workers"),
    ] {
        let usher = Usher::serve(ns.plane(), "controllers").args(flags.split(' ')).spawn()?;
        assert!(!usher.exited().await?.success());
        assert!(usher.log().contains(complaint), "{flags}: {}", usher.log());
    }
    Ok(())
}
