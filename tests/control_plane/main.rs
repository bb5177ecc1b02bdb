//! Faults of the control plane, as a gateway, the controllers and a sidecar meet them behind a TCP balancer.
//!
//! The time limits leave room for a busy machine, and still rule out waiting for some long time-out. Each test prints
//! the times that it saw.

mod outages;
mod replicas;
mod slowness;
mod world;

const USHER: &str = env!("CARGO_BIN_EXE_usher");

/// Declares tests that each have a turn alone with one cluster.
#[macro_export]
macro_rules! in_turn {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn real() {
                if rig::have(&["etcd", "kube-apiserver"]) {
                    rig::block_on(async {
                        let (ns, _turn) = $crate::world::take_turn().await?;
                        super::$test(ns).await
                    });
                }
            }
        }
    )+};
}
