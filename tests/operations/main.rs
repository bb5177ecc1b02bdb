//! What an operator does: join regions, ask the doctor, replace the CA, upgrade and roll back.
//!
//! All but the upgrade take turns on two real API servers that have usher's chart installed.

mod doctor;
mod join;
mod kubeconfig;
mod load;
mod regions;
mod rotation;
mod upgrade;

const USHER: &str = env!("CARGO_BIN_EXE_usher");

/// Declares tests that take the two [`regions::Regions`].
#[macro_export]
macro_rules! in_two_regions {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn real() {
                if rig::have(&["etcd", "kube-apiserver", "kubectl", "helm"]) {
                    rig::block_on(async { super::$test(&$crate::regions::Regions::take().await?).await });
                }
            }
        }
    )+};
}
